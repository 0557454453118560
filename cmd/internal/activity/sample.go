// Package activity turns a daemon's counters into rates, and shows them as txco top.
package activity

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/listener"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/errlog"
)

// sinksTimeout bounds the wait for the sinks. They come from the store, which may hang while the node goes on.
const sinksTimeout = 2 * time.Second

// Rates are what happened each second, on average, during a Sample.
type Rates struct {
	Messages float64 `json:"messages_per_second"`
	BytesIn  float64 `json:"bytes_in_per_second"`
	BytesOut float64 `json:"bytes_out_per_second"`
}

// Load is the work of a stack, a tenant or a node.
type Load struct {
	Tenant string `json:"tenant,omitempty"`
	Stack  string `json:"stack,omitempty"`
	Conns  int    `json:"conns"`
	Rates
	Errors float64 `json:"errors_per_second"`
}

func (l *Load) add(other Load) {
	l.Conns += other.Conns
	l.Messages += other.Messages
	l.BytesIn += other.BytesIn
	l.BytesOut += other.BytesOut
	l.Errors += other.Errors
}

// Conn is an open connection and its rates.
type Conn struct {
	listener.ConnInfo
	Rates
}

// Sample is what a node did in the Seconds before Time.
type Sample struct {
	Time    time.Time      `json:"time"`
	Seconds float64        `json:"seconds"`
	Total   Load           `json:"total"`
	Tenants []Load         `json:"tenants"`
	Stacks  []Load         `json:"stacks"`
	Conns   []Conn         `json:"conns"`
	Sinks   []control.Sink `json:"sinks"` // the furthest behind first
	// SinksError is why Sinks could not be read.
	SinksError string         `json:"sinks_error,omitempty"`
	Errors     []errlog.Entry `json:"errors"` // the latest first
}

// reading is the counters at one moment.
type reading struct {
	admin.Activity
	conns []listener.ConnInfo
}

// A Sampler takes Samples, each of which begins where the last one ended.
type Sampler struct {
	Client   *admin.Client
	Interval time.Duration
	last     reading
}

// Start reads the counters that the first Sample begins with.
func (s *Sampler) Start(ctx context.Context) (err error) {
	s.last, err = s.read(ctx)
	return err
}

// Next waits for an Interval and returns a Sample. If the counters have started again, it waits for another.
func (s *Sampler) Next(ctx context.Context) (*Sample, error) {
	for {
		select {
		case <-time.After(s.Interval):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		now, err := s.read(ctx)
		if err != nil {
			return nil, err
		}
		before := s.last
		s.last = now
		if now.Started.Equal(before.Started) && now.Time.After(before.Time) {
			sample := between(before, now)
			return sample, s.addTrouble(ctx, sample)
		}
	}
}

func (s *Sampler) read(ctx context.Context) (r reading, err error) {
	r.Activity, err = s.Client.Activity(ctx)
	if err != nil {
		return r, err
	}
	r.conns, err = s.Client.Conns(ctx, "")
	return r, err
}

// addTrouble adds the errors and the sinks.
func (s *Sampler) addTrouble(ctx context.Context, sample *Sample) (err error) {
	sample.Errors, err = s.Client.Errors(ctx)
	if err != nil {
		return err
	}
	slices.Reverse(sample.Errors)

	ctx, cancel := context.WithTimeout(ctx, sinksTimeout)
	defer cancel()
	sinks, err := s.Client.For(s.last.Tenant).Sinks(ctx)
	if err != nil {
		sample.SinksError = err.Error()
	}
	sample.Sinks = append([]control.Sink{}, sinks...)
	slices.SortStableFunc(sample.Sinks, func(a, b control.Sink) int { return cmp.Compare(b.Pending, a.Pending) })
	return nil
}

// between returns the rates between two readings. Whatever is new in the second has counted up from 0.
func between(before, now reading) *Sample {
	s := &Sample{Time: now.Time, Seconds: now.Time.Sub(before.Time).Seconds(), Tenants: []Load{}, Stacks: []Load{}, Conns: []Conn{}}
	rate := func(from, to int64) float64 { return float64(max(to-from, 0)) / s.Seconds }

	stacks := map[[2]string]admin.StackActivity{}
	for _, a := range before.Stacks {
		stacks[[2]string{a.Tenant, a.Stack}] = a
	}
	for _, to := range now.Stacks { // in the order of their tenants
		from := stacks[[2]string{to.Tenant, to.Stack}]
		load := Load{
			Tenant: to.Tenant, Stack: to.Stack, Conns: to.Conns, Errors: rate(from.Errors, to.Errors),
			Rates: Rates{rate(from.Messages, to.Messages), rate(from.BytesIn, to.BytesIn), rate(from.BytesOut, to.BytesOut)},
		}
		s.Stacks = append(s.Stacks, load)
		s.Total.add(load)
		if to.Tenant == "" {
			continue
		}
		if len(s.Tenants) == 0 || s.Tenants[len(s.Tenants)-1].Tenant != to.Tenant {
			s.Tenants = append(s.Tenants, Load{Tenant: to.Tenant})
		}
		s.Tenants[len(s.Tenants)-1].add(load)
	}

	conns := make(map[string]*listener.ConnInfo, len(before.conns))
	for i := range before.conns {
		conns[before.conns[i].ID] = &before.conns[i]
	}
	for _, to := range now.conns {
		from := cmp.Or(conns[to.ID], &listener.ConnInfo{})
		s.Conns = append(s.Conns, Conn{to, Rates{rate(from.Messages, to.Messages), rate(from.BytesIn, to.BytesIn), rate(from.BytesOut, to.BytesOut)}})
	}
	return s
}

// Order says what makes one row busier than another.
type Order string

// The orders.
const (
	ByMessages Order = "messages"
	ByBytes    Order = "bytes"
)

func (o Order) compare(a, b Rates) int {
	messages, bytes := cmp.Compare(b.Messages, a.Messages), cmp.Compare(b.BytesIn+b.BytesOut, a.BytesIn+a.BytesOut)
	if o == ByBytes {
		return cmp.Or(bytes, messages)
	}
	return cmp.Or(messages, bytes)
}

// Sort puts the busiest tenants, stacks and connections first.
func (s *Sample) Sort(o Order) {
	for _, loads := range [][]Load{s.Tenants, s.Stacks} {
		slices.SortStableFunc(loads, func(a, b Load) int { return cmp.Or(o.compare(a.Rates, b.Rates), cmp.Compare(b.Conns, a.Conns)) })
	}
	slices.SortStableFunc(s.Conns, func(a, b Conn) int { return o.compare(a.Rates, b.Rates) })
}
