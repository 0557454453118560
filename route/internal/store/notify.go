package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// Notification is text for the processes of a shared store that listen to its channel.
type Notification struct {
	Channel string
	Payload string // under 8000 bytes
}

// channelName keeps apart the fleets that have a schema each in one database.
func (p *postgres) channelName(channel string) string {
	return fmt.Sprintf("txco_%x", uint64(lockID(p.schemaName+"/"+channel)))
}

// Notify sends all of the notifications, in order and with none between them, or none.
func (s *Store) Notify(ctx context.Context, notifications []Notification) error {
	p := s.dialect.(*postgres)
	var channels, payloads []string
	for _, n := range notifications {
		channels, payloads = append(channels, p.channelName(n.Channel)), append(payloads, n.Payload)
	}
	return s.notify(ctx, channels, payloads)
}

// announceTimeout is short because the other processes poll, and soon find the change anyway.
const announceTimeout = 500 * time.Millisecond

// announce tells the other processes of a change that has been committed.
func (s *Store) announce(ctx context.Context, channel string, payloads ...string) {
	ctx, cancel := context.WithTimeout(ctx, announceTimeout)
	defer cancel()
	channels := slices.Repeat([]string{channel}, len(payloads))
	_ = s.notify(ctx, channels, payloads) // the change stands either way, and explain logs a failure
}

// AnnounceAppends tells the processes of a shared store that the streams with some keys have grown.
// They may not hear of it, and so must look for themselves now and then.
func (s *Store) AnnounceAppends(ctx context.Context, keys []string) {
	s.announce(ctx, appendsTopic, keys...)
}

// HearAppends has each key that a process announces passed to hear, which must not block.
func (s *Store) HearAppends(hear func(key string)) { s.dialect.(*postgres).onAppend.Store(&hear) }

// notify is the only sender of notifications. A transaction that sends any holds the server's
// one notify lock until its commit ends. So this one writes nothing, and waits for no standby.
func (s *Store) notify(ctx context.Context, channels, payloads []string) error {
	return s.transactOn(ctx, s.notifier, &sql.TxOptions{}, func(t *Tx) error {
		return t.exec(ctx, `SELECT set_config('synchronous_commit', 'off', true), COUNT(pg_notify(c, p))
			FROM unnest($1::text[], $2::text[]) AS n (c, p)`, channels, payloads)
	})
}

// NotifyQueueUsage returns how full the server's queue of notifications is, from 0 to 1.
func (s *Store) NotifyQueueUsage(ctx context.Context) (float64, error) {
	used, err := one[cell[float64]](ctx, s.Reader, `SELECT pg_notification_queue_usage()`)
	return used.value, err
}

// dropIfFrozen goes before a LISTEN. The server keeps every notification for a listener
// that has frozen, until it drops that listener.
const dropIfFrozen = `SET tcp_user_timeout = '30s';`

// Subscriber hears notifications on a connection of its own. It is for one goroutine.
type Subscriber struct {
	postgres *postgres
	conn     *pgx.Conn
	channels []string
}

// Subscribe returns a Subscriber that listens to nothing yet. The caller must Close it.
func (s *Store) Subscribe(ctx context.Context) (*Subscriber, error) {
	p := s.dialect.(*postgres)
	conn, err := p.dialer.connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := ask(ctx, conn, dropIfFrozen); err != nil {
		hangUp(conn)
		return nil, err
	}
	return &Subscriber{postgres: p, conn: conn}, nil
}

// Close ends the subscription.
func (s *Subscriber) Close() { hangUp(s.conn) }

// ListenTo makes these the channels that are heard. It fails if the server has fallen silent,
// so it serves as a ping too.
func (s *Subscriber) ListenTo(ctx context.Context, channels []string) error {
	channels = slices.Sorted(slices.Values(channels))
	statements := []string{"-- ping\n"}
	for _, channel := range s.channels {
		if _, kept := slices.BinarySearch(channels, channel); !kept {
			statements = append(statements, "UNLISTEN "+s.postgres.channelName(channel)+";")
		}
	}
	for _, channel := range channels {
		if _, heard := slices.BinarySearch(s.channels, channel); !heard {
			statements = append(statements, "LISTEN "+s.postgres.channelName(channel)+";")
		}
	}
	s.channels = channels
	return ask(ctx, s.conn, strings.Join(statements, ""))
}

// Next waits for a notification, and returns its payload. The end of ctx leaves s usable.
func (s *Subscriber) Next(ctx context.Context) (string, error) {
	n, err := s.conn.WaitForNotification(ctx)
	if n == nil {
		return "", err
	}
	return n.Payload, nil
}

// Drain passes on the payload of every notification that has been sent by now. The server keeps their
// order, so it sends one of its own, and waits for that.
func (s *Subscriber) Drain(ctx context.Context, take func(payload string)) error {
	marker := s.postgres.channelName(rand.Text())
	if err := ask(ctx, s.conn, "SET LOCAL synchronous_commit = off; LISTEN "+marker+"; NOTIFY "+marker); err != nil {
		return err
	}
	for {
		n, err := s.conn.WaitForNotification(ctx)
		if n == nil || n.Channel == marker {
			return err
		}
		take(n.Payload)
	}
}
