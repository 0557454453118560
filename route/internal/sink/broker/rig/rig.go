// Package rig drives a Destination as a sink does, for the tests of the brokers' packages.
package rig

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/txco/txco/route/internal/sink"
	"github.com/txco/txco/route/internal/stream"
)

// Rig is a sink whose Config a test may change until it first delivers.
type Rig struct {
	sink.Config
	Warnings []string

	t           *testing.T
	open        sink.Open
	destination sink.Destination
	position    int64
}

// New returns a Rig for a URL, which it gives a password if it has a user.
func New(t *testing.T, open sink.Open, target, password, topic string) *Rig {
	t.Helper()
	parsed, err := url.Parse(target)
	if err != nil {
		t.Fatal(err)
	}
	if parsed.User != nil {
		parsed.User = url.UserPassword(parsed.User.Username(), password)
	}
	r := &Rig{t: t, open: open}
	r.ID, r.Target, r.Topic, r.Timeout, r.TLS = "acme/gps/_tcp/live", parsed, topic, 20*time.Second, &tls.Config{}
	r.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	r.Warn = func(cause string) { r.Warnings = append(r.Warnings, cause) }
	t.Cleanup(r.close)
	return r
}

func (r *Rig) close() {
	if r.destination != nil {
		r.destination.Close()
		r.destination = nil
	}
}

// Try makes one try at a batch of the next records.
func (r *Rig) Try(trial bool, values ...string) (err error) {
	batch := &sink.Batch{Epoch: "epoch", Trial: trial}
	for i, v := range values {
		batch.Records = append(batch.Records, stream.Record{Position: r.position + int64(i) + 1, Time: time.Now(), Value: []byte(v)})
	}
	if r.destination == nil {
		if r.destination, err = r.open(r.Config); err != nil {
			return err
		}
	}
	send, err := r.destination.Prepare(batch)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.t.Context(), r.Timeout)
	defer cancel()
	if err = send(ctx); err == nil {
		r.position = batch.Last().Position
	} else if !refused(err) {
		r.close()
	}
	return err
}

func refused(err error) bool {
	_, ok := errors.AsType[*sink.Refusal](err)
	return ok
}

// Delivers expects a batch to succeed.
func (r *Rig) Delivers(values ...string) {
	r.t.Helper()
	if err := r.Try(false, values...); err != nil {
		r.t.Fatal(err)
	}
}

// Fails expects an error that has some text, and is no Refusal.
func (r *Rig) Fails(text string, values ...string) {
	r.t.Helper()
	if err := r.Try(false, values...); err == nil || refused(err) || !strings.Contains(err.Error(), text) {
		r.t.Fatalf("got %T %[1]v; want a failure with %q", err, text)
	}
}

// Refuses expects a Refusal that has some text.
func (r *Rig) Refuses(text string, values ...string) {
	r.t.Helper()
	if err := r.Try(false, values...); !refused(err) || !strings.Contains(err.Error(), text) {
		r.t.Fatalf("got %T %[1]v; want a Refusal with %q", err, text)
	}
}

// Certificate returns one for 127.0.0.1, and a pool that trusts it.
func Certificate() (tls.Certificate, *x509.CertPool) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	pool := x509.NewCertPool()
	pool.AddCert(server.Certificate())
	return server.TLS.Certificates[0], pool
}
