package store

import (
	"context"
	"time"
)

// A fleet's node holds the sinks that it delivers for, as long as it renews its lease. Leases go by
// PostgreSQL's clock, so the nodes' need not agree.

// maxClaims is how many sinks a node takes at once, which leaves some for the others.
const maxClaims = 2000

// RenewLease keeps a holder's sinks for a while longer, and gives it those that nobody has.
func (s *Store) RenewLease(ctx context.Context, holder string, lease time.Duration) error {
	if count, err := s.number(ctx, `SELECT COUNT(*) FROM (SELECT 1 FROM sinks LIMIT 1) one`); err != nil || count == 0 {
		return err
	}
	const now = `CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)`
	return s.transact(ctx, func(t *Tx) error {
		err := t.exec(ctx, `INSERT INTO leases VALUES ($1, `+now+` + $2) ON CONFLICT (holder) DO UPDATE SET expires = excluded.expires`, holder, lease.Milliseconds())
		if err != nil {
			return err
		}
		err = t.exec(ctx, `DELETE FROM leases WHERE holder IN (SELECT holder FROM leases WHERE expires < `+now+` FOR UPDATE SKIP LOCKED)`)
		if err != nil {
			return err
		}
		return t.exec(ctx, `UPDATE sinks SET holder = $1 WHERE id IN (
			SELECT id FROM sinks WHERE holder NOT IN (SELECT holder FROM leases WHERE expires >= `+now+`) LIMIT $2 FOR UPDATE SKIP LOCKED)`, holder, maxClaims)
	})
}

// EndLease lets other nodes take a holder's sinks at once.
func (s *Store) EndLease(ctx context.Context, holder string) error {
	return s.transact(ctx, func(t *Tx) error { return t.exec(ctx, `DELETE FROM leases WHERE holder = $1`, holder) })
}
