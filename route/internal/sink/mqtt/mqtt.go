// Package mqtt delivers a sink's records to an MQTT broker, a message for each, at QoS 1.
//
// It speaks MQTT 5 where it can, because only that has a way to refuse a message: in 3.1.1 a broker
// acknowledges what its ACL or its size limit makes it drop. It has a publisher of its own, because
// Paho's client for MQTT 5 cannot pipeline in order.
package mqtt

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"net"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/txco/txco/route/internal/sink"
	"github.com/txco/txco/route/internal/sink/broker"
)

type destination struct {
	config sink.Config
	topic  topic

	session *session // nil until it is needed
	// brokerRefused says that the latest Refusal came from the broker, and not from a topic.
	brokerRefused atomic.Bool
}

// Open returns a Destination for an mqtt:// or mqtts:// URL.
func Open(c sink.Config) (sink.Destination, error) {
	if strings.Trim(c.Target.Path, "/") != "" || c.Target.RawQuery != "" {
		return nil, errors.New(`an MQTT URL ends with its host and port; give the topic as topic = "…"`)
	}
	if password, _ := c.Target.User.Password(); max(len(password), len(c.Target.User.Username())) > math.MaxUint16 {
		return nil, errors.New("MQTT allows 65,535 bytes in a user or a password; use a shorter one")
	}
	return &destination{config: c, topic: parseTopic(c.Topic)}, nil
}

func (d *destination) Prepare(batch *sink.Batch) (sink.Send, error) {
	messages := make([]message, len(batch.Records))
	for i, record := range batch.Records {
		topic, err := d.topic.of(record)
		if err != nil {
			d.brokerRefused.Store(false)
			return nil, err
		}
		messages[i] = message{topic: topic, payload: record.Value, retain: d.config.Retain}
	}
	if batch.Trial && !d.brokerRefused.Load() {
		// That this record has a topic is the answer, so it need not be published out of order.
		return func(context.Context) error { return nil }, nil
	}
	return func(ctx context.Context) error { return d.send(ctx, messages) }, nil
}

func (d *destination) send(ctx context.Context, messages []message) error {
	if d.session != nil {
		// A connection that ended while it was idle is no failure to report.
		if err := d.publish(ctx, messages); !errors.Is(err, errLost) {
			return err
		}
	}
	if err := d.connect(ctx); err != nil {
		return err
	}
	err := d.publish(ctx, messages)
	if errors.Is(err, errLost) {
		return fmt.Errorf("%w; if that goes on, look in its log for a limit on size or a denied topic", err)
	}
	return err
}

func (d *destination) publish(ctx context.Context, messages []message) error {
	err := d.session.exchange(ctx, func() error { return d.session.publish(messages) })
	if err != nil {
		d.Close()
	}
	if r, ok := errors.AsType[reason](err); ok && r.blamesContent() {
		err = sink.Refuse("%v", err)
	}
	if _, ok := errors.AsType[*sink.Refusal](err); ok {
		d.brokerRefused.Store(true)
	}
	return err
}

func (d *destination) connect(ctx context.Context) error {
	err := d.connectAs(ctx, version5)
	r, answered := errors.AsType[reason](err)
	// Some older brokers hang up on a version that they do not know.
	if hungUp := !answered && errors.Is(err, errLost); !hungUp && !r.rejectsVersion() {
		return err
	}
	if err := d.connectAs(ctx, version311); err != nil {
		return err
	}
	d.config.Warn("the broker speaks only MQTT 3.1.1, in which it may acknowledge a message that its ACL or size limit drops; enable MQTT 5, or check that messages arrive")
	return nil
}

func (d *destination) connectAs(ctx context.Context, v version) error {
	target, port := d.config.Target, "1883"
	secure := target.Scheme == "mqtts"
	if secure {
		port = "8883"
	}
	conn, err := broker.Dial(ctx, &d.config, net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), port)), secure)
	if err != nil {
		return err
	}
	d.session, err = startSession(ctx, conn, v, v.connectPacket(clientID(d.config.ID), target.User))
	return err
}

var notInClientID = regexp.MustCompile(`[^A-Za-z0-9_]+`)

// clientID names the sink, and ends at random, since a broker disconnects whoever else has the same id.
func clientID(sinkID string) string {
	return fmt.Sprintf("txco-%.48s-%.10s", notInClientID.ReplaceAllString(sinkID, "-"), rand.Text())
}

func (d *destination) Close() {
	if d.session != nil {
		d.session.close()
		d.session = nil
	}
}
