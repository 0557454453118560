package store

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
)

// historyLength is how many revisions a process may miss and still catch up by
// reading only what has changed.
const historyLength = 10000

var errIncomplete = fmt.Errorf("%w: its tables lack rows or foreign keys; let the restore finish, or restore it whole from a backup", ErrUnavailable)

// Position is one state of the routing. The zero Position comes before the first.
type Position struct {
	Revision int64
	// stamp tells apart two states that got the same revision, as they do when a
	// database is restored, or fails over to a replica that was behind.
	stamp int64
}

func (p *Position) columns() []any { return []any{&p.Revision, &p.stamp} }

// Update makes a change to the routing state, all of it or none. Changes happen
// one at a time, whichever process makes them.
func (s *Store) Update(ctx context.Context, change func(*Tx) error) error {
	err := s.transact(ctx, revising(ctx, change))
	if err == nil && s.Shared() {
		s.announce(ctx, topic, "")
	}
	return err
}

// revising returns work that takes the next revision, and then makes a change.
func revising(ctx context.Context, change func(*Tx) error) func(*Tx) error {
	return func(t *Tx) error {
		if err := t.advance(ctx); err != nil {
			return err
		}
		return change(t)
	}
}

// UpdateAtLength is Update for a change that rewrites whole tables, with no limit on its time.
func (s *Store) UpdateAtLength(ctx context.Context, change func(*Tx) error) error {
	return s.Update(ctx, func(t *Tx) error {
		if err := t.dialect.unhurry(ctx, t); err != nil {
			return err
		}
		return change(t)
	})
}

// UpdateUrgently is Update for a change that ends an abuse or frees room. If SQLite's
// disk is full, it draws on the reserve.
func (s *Store) UpdateUrgently(ctx context.Context, change func(*Tx) error) error {
	return s.urgently(ctx, s.Update(ctx, change), revising(ctx, change))
}

// urgently follows a first try at some work. For as long as SQLite's disk is full, it tries again
// with a piece of the reserve.
func (s *Store) urgently(ctx context.Context, err error, work func(*Tx) error) error {
	h := s.health()
	if h == nil {
		return err
	}
	for tries := 0; tries < reservePieces && errors.Is(err, errFull); tries++ {
		err = s.transact(ctx, func(t *Tx) error {
			h.reserve.spend() // while no other write can take the room
			return work(t)
		})
	}
	return err
}

// advance takes the next revision, and with it the lock on the routing state.
func (t *Tx) advance(ctx context.Context) (err error) {
	t.revision, err = t.number(ctx, `UPDATE routing SET revision = revision + 1 RETURNING revision`)
	if err != nil {
		return err
	} else if t.revision == 0 {
		return errIncomplete
	}
	if err := t.exec(ctx, `INSERT INTO history VALUES ($1, $2)`, t.revision, rand.Int64()); err != nil {
		return err
	}
	forget := []string{`DELETE FROM history WHERE revision < $1`, `DELETE FROM removals WHERE revision < $1`, `DELETE FROM hostnames WHERE revision = CAST($1 AS BIGINT) - 1 AND removed`}
	return t.execAll(ctx, forget, t.revision-historyLength)
}

// Changes is the routing state that has changed since some Position.
type Changes struct {
	Position Position
	// Whole says that this is everything, and replaces what the caller has.
	Whole     bool
	Removals  []Removal // which come before the rest
	Tenants   []Tenant
	Stacks    []Deployment
	Hostnames []Hostname // in the order that they changed, removed ones included
}

// Changes returns what has changed since a Position, or everything if that
// Position is not in the database's past.
func (s *Store) Changes(ctx context.Context, since Position) (c Changes, err error) {
	r := Reader{q: s.routing, dialect: s.dialect}
	// The position comes first: a change that slips in after it is read twice, not missed.
	ends, err := s.ends(ctx, r, since)
	if err != nil {
		return c, err
	} else if len(ends) == 0 {
		return c, errIncomplete
	}
	c.Position = ends[len(ends)-1]
	if c.Position == since {
		return c, nil
	}
	if err := r.dialect.checkRestored(ctx, r); err != nil {
		return c, err
	}
	c.Whole = ends[0] != since
	if c.Whole {
		since = Position{}
	} else {
		c.Removals, err = list[Removal](ctx, r, `SELECT kind, tenant, name FROM removals WHERE revision > $1 AND revision <= $2`, since.Revision, c.Position.Revision)
		if err != nil {
			return c, err
		}
	}
	c.Stacks, err = r.deployments(ctx, since.Revision)
	if err != nil {
		return c, err
	}
	c.Hostnames, err = list[Hostname](ctx, r, selectHostnames+`WHERE revision > $1 ORDER BY revision`, since.Revision)
	if err != nil {
		return c, err
	}
	c.Tenants, err = list[Tenant](ctx, r, selectTenants+`WHERE revision > $1`, since.Revision)
	return c, err
}

// ends returns the Positions of since's revision and of the newest one.
func (s *Store) ends(ctx context.Context, r Reader, since Position) ([]Position, error) {
	const query = `SELECT revision, stamp FROM history WHERE revision IN ($1, (SELECT revision FROM routing)) ORDER BY revision`
	// One connection can fall silent while the monitor's is well. Giving up on it
	// closes it, and a new one gets the time to dial past dead hosts.
	if s.Shared() && s.routing.Stats().Idle > 0 {
		brief, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()
		if ends, err := list[Position](brief, r, query, since.Revision); brief.Err() == nil {
			return ends, err
		}
	}
	return list[Position](ctx, r, query, since.Revision)
}
