// Package kafka delivers a sink's records to a Kafka topic, in order for each key.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/txco/txco/route/internal/sink"
	"github.com/txco/txco/route/internal/sink/broker"
	"github.com/txco/txco/route/internal/stream"
)

type destination struct {
	config  sink.Config
	client  *kgo.Client
	failure connectFailure
	// knowsTopic says that the client has learned the topic's partitions.
	knowsTopic bool
}

// Open returns a Destination for a kafka:// or kafkas:// URL.
func Open(c sink.Config) (sink.Destination, error) {
	cluster, err := parseURL(c.Target)
	if err != nil {
		return nil, err
	}
	d := &destination{config: c}
	d.client, err = newClient(&d.config, cluster, &d.failure)
	if err != nil {
		return nil, fmt.Errorf("check the brokers in the URL: %w", err)
	}
	return d, nil
}

func (d *destination) Prepare(batch *sink.Batch) (sink.Send, error) {
	records, epoch := make([]*kgo.Record, len(batch.Records)), []byte(batch.Epoch)
	for i, record := range batch.Records {
		key, err := d.keyOf(record)
		if err != nil {
			return nil, err
		}
		records[i] = &kgo.Record{Key: key, Value: record.Value, Timestamp: record.Time, Headers: []kgo.RecordHeader{
			{Key: "txco-epoch", Value: epoch},
			{Key: "txco-position", Value: strconv.AppendInt(nil, record.Position, 10)},
		}}
	}
	return func(ctx context.Context) error { return d.explain(d.send(ctx, records)) }, nil
}

// keyOf returns the text at the sink's key, or nil if there is none.
func (d *destination) keyOf(record stream.Record) ([]byte, error) {
	if len(d.config.Key) == 0 {
		return nil, nil
	}
	whole, err := broker.Parse(record)
	if err != nil {
		return nil, err
	}
	key := whole.At(d.config.Key)
	if key.IsNull() {
		return nil, nil
	}
	return key.AppendText([]byte{}), nil
}

func (d *destination) send(ctx context.Context, records []*kgo.Record) error {
	d.failure.Store(nil)
	if !d.knowsTopic {
		// Records that wait for the topic's partitions leave piecemeal, and later ones could pass one that fails.
		if err := d.produce(ctx, records[:1]); err != nil {
			return err
		}
		d.knowsTopic, records = true, records[1:]
	}
	return d.produce(ctx, records)
}

// produce returns when ctx ends, even with records in flight. Close then abandons those.
func (d *destination) produce(ctx context.Context, records []*kgo.Record) error {
	outcomes := make(chan error, len(records))
	for _, record := range records {
		d.client.Produce(ctx, record, func(_ *kgo.Record, err error) { outcomes <- err })
	}
	if err := d.client.Flush(ctx); err != nil {
		return err
	}
	for range records {
		if err := <-outcomes; err != nil {
			return err
		}
	}
	return nil
}

// explain adds the fix to an error, or makes a Refusal of it.
func (d *destination) explain(err error) error {
	unexplained := errors.Is(err, kgo.ErrRecordRetries) || errors.Is(err, context.DeadlineExceeded)
	if cause := d.failure.Load(); cause != nil && unexplained {
		err = *cause
	}
	topic := d.config.Topic
	_, hungUp := errors.AsType[*kgo.ErrFirstReadEOF](err)
	switch {
	case errors.Is(err, kerr.MessageTooLarge), errors.Is(err, kerr.RecordListTooLarge):
		return sink.Refuse("the record is too large for the topic %q; raise its max.message.bytes (%v)", topic, err)
	case errors.Is(err, kerr.InvalidRecord):
		return sink.Refuse("the topic %q does not accept the record; if it is compacted, each record needs a key (%v)", topic, err)
	case errors.Is(err, kerr.InvalidTimestamp):
		return sink.Refuse("the topic %q does not accept the record's time; raise its message.timestamp.before.max.ms, or check the clocks (%v)", topic, err)
	case errors.Is(err, kerr.UnknownTopicOrPartition), errors.Is(err, kerr.UnknownTopicID):
		return fmt.Errorf("the topic %q does not exist; create it, as with kafka-topics.sh --create --topic %[1]s (%w)", topic, err)
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return fmt.Errorf("the user may not write to the topic %q; allow that in the cluster's ACLs (%w)", topic, err)
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return fmt.Errorf("the broker refused the login; check the URL's user, the secret in secrets.password, and the mechanism in the URL's ?sasl= (%w)", err)
	case errors.Is(err, kerr.UnsupportedSaslMechanism), errors.Is(err, kerr.IllegalSaslState):
		return fmt.Errorf("the broker does not offer this way to log in; set the URL's ?sasl= to plain, scram-sha-256 or scram-sha-512, or remove its user (%w)", err)
	case errors.Is(err, kerr.NotEnoughReplicas), errors.Is(err, kerr.NotEnoughReplicasAfterAppend):
		return fmt.Errorf("the topic %q has fewer replicas in sync than its min.insync.replicas; bring its brokers back (%w)", topic, err)
	case errors.Is(err, kgo.ErrRecordRetries):
		return fmt.Errorf("the leader of a partition keeps failing; see the brokers' logs (%w)", err)
	case hungUp, errors.Is(err, io.EOF):
		return fmt.Errorf("the broker hung up; if that goes on, check the URL's user, its ?sasl=, the secret in secrets.password, and whether it needs kafkas:// (%w)", err)
	}
	return err
}

func (d *destination) Close() { d.client.Close() }
