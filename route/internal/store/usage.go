package store

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// UsageKey names one stack's hour, by the Unix time at which that begins.
type UsageKey struct {
	Tenant, Stack string
	Hour          int64
}

// Usage is what was used. Runs and Fuel are the sums of the usage lines, and Denied and DeniedFuel
// the part of them whose status is "denied". CPUMicros is the time spent computing, and not waiting.
type Usage struct {
	Runs        int64 `json:"runs"`
	Fuel        int64 `json:"fuel"`
	Denied      int64 `json:"denied"`
	DeniedFuel  int64 `json:"denied_fuel"`
	BytesIn     int64 `json:"bytes_in"`
	BytesOut    int64 `json:"bytes_out"`
	Connections int64 `json:"connections"`
	CPUMicros   int64 `json:"cpu_us"`
}

// Plus returns the sum of two.
func (u Usage) Plus(v Usage) Usage {
	return Usage{
		u.Runs + v.Runs, u.Fuel + v.Fuel, u.Denied + v.Denied, u.DeniedFuel + v.DeniedFuel,
		u.BytesIn + v.BytesIn, u.BytesOut + v.BytesOut, u.Connections + v.Connections, u.CPUMicros + v.CPUMicros,
	}
}

// UsageRow is one stack's usage in one hour.
type UsageRow struct {
	UsageKey
	Usage
}

func (r *UsageRow) columns() []any {
	return []any{&r.Tenant, &r.Hour, &r.Stack, &r.Runs, &r.Fuel, &r.Denied, &r.DeniedFuel, &r.BytesIn, &r.BytesOut, &r.Connections, &r.CPUMicros}
}

// UsageBatch is rows to add. Sequence rises from one batch of a Writer to its next.
type UsageBatch struct {
	Writer   string
	Sequence int64
	Rows     []UsageRow
}

const (
	// writerMemory is how long a writer may take to send a batch again.
	writerMemory = 90 * 24 * time.Hour
	rowsAtOnce   = 40
)

// AddUsage adds a batch to the totals, unless it has been added already. So one whose
// commit failed with no word of the outcome may be sent again.
func (s *Store) AddUsage(ctx context.Context, batch UsageBatch) error {
	return s.transact(ctx, func(t *Tx) error {
		now := time.Now()
		fresh, err := t.number(ctx, `INSERT INTO usage_writers VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE
			SET batch = excluded.batch, updated = excluded.updated WHERE usage_writers.batch < excluded.batch RETURNING 1`,
			batch.Writer, batch.Sequence, now.Unix())
		if err != nil || fresh == 0 {
			return err
		}
		for rows := range slices.Chunk(batch.Rows, rowsAtOnce) {
			if err := t.addUsage(ctx, rows); err != nil {
				return err
			}
		}
		if batch.Sequence > 0 {
			return nil
		}
		return t.exec(ctx, `DELETE FROM usage_writers WHERE updated < $1`, now.Add(-writerMemory).Unix())
	})
}

func (t *Tx) addUsage(ctx context.Context, rows []UsageRow) error {
	v := t.values()
	for _, r := range rows {
		v.add(r.Tenant, r.Hour, r.Stack, r.Runs, r.Fuel, r.Denied, r.DeniedFuel, r.BytesIn, r.BytesOut, r.Connections, r.CPUMicros)
	}
	return t.execValues(ctx, `INSERT INTO usage_totals AS old %s ON CONFLICT (tenant, hour, stack) DO UPDATE SET
		runs = old.runs + excluded.runs, fuel = old.fuel + excluded.fuel,
		denied = old.denied + excluded.denied, denied_fuel = old.denied_fuel + excluded.denied_fuel,
		bytes_in = old.bytes_in + excluded.bytes_in, bytes_out = old.bytes_out + excluded.bytes_out,
		connections = old.connections + excluded.connections, cpu_us = old.cpu_us + excluded.cpu_us`, v)
}

// RetireUsage files the totals under a slug as SLUG~REVISION, which no tenant can be named.
func (t *Tx) RetireUsage(ctx context.Context, slug string) error {
	return t.exec(ctx, `UPDATE usage_totals SET tenant = $2 WHERE tenant = $1`, slug, fmt.Sprintf("%s~%d", slug, t.revision))
}

// Usage returns up to limit rows of one tenant, or with "" of all, for the hours that
// begin at since or later and before until.
func (r Reader) Usage(ctx context.Context, tenant string, since, until int64, limit int) ([]UsageRow, error) {
	const within = ` hour >= $1 AND hour < $2 ORDER BY hour, tenant, stack LIMIT $3`
	if tenant == "" {
		return list[UsageRow](ctx, r, `SELECT * FROM usage_totals WHERE`+within, since, until, limit)
	}
	return list[UsageRow](ctx, r, `SELECT * FROM usage_totals WHERE tenant = $4 AND`+within, since, until, limit, tenant)
}
