package store

import (
	"context"
	"database/sql/driver"
	"time"

	"github.com/txco/txco/route/internal/txcl"
)

// Sink is a declared sink, and how far it has come.
type Sink struct {
	ID            int64
	Tenant, Stack string
	Declared      Declaration
	// Until is 0 while its stack declares it. After that it stays, up to this position.
	Until  int64
	Paused bool
	// Skipped is when it was last told to skip.
	Skipped time.Time
	// Revision changes with anything here that its deliverer does not set, and with its tenant's secrets.
	Revision int64
	Progress

	// Rejected counts the records that it has set aside, and Retrying those that are to be sent again.
	Rejected, Retrying int64
	// Last is the position of its stream's last record, and Trimmed that before the first.
	Last, Trimmed int64
	// Oldest is the time of the first record that it lacks.
	Oldest    time.Time
	Suspended bool // whether its tenant is
}

// Progress is what a sink's deliverer keeps up to date.
type Progress struct {
	// Pass is empty until the sink goes back. Then it tells apart what is sent again.
	Pass string
	// Position is that of the last record that it is done with. Sending is where the batch after that
	// ends, if one may have been sent.
	Position, Sending int64
	Error             string
}

// Stream names the sink's stream.
func (s *Sink) Stream() StreamName { return StreamName{s.Tenant, s.Declared.Stream} }

// Pending returns how many of its stream's records the sink has yet to deliver.
func (s *Sink) Pending() int64 {
	last := s.Last
	if s.Until > 0 {
		last = min(last, s.Until)
	}
	return max(last-max(s.Position, s.Trimmed), 0)
}

// Declaration is stored as JSON.
type Declaration struct{ txcl.Sink }

// Equal reports whether the other would be stored the same.
func (d Declaration) Equal(other txcl.Sink) bool {
	mine, _ := d.Value() // which cannot fail
	theirs, _ := Declaration{other}.Value()
	return mine == theirs
}

// Value implements driver.Valuer.
func (d Declaration) Value() (driver.Value, error) { return jsonValue(d) }

// Scan implements sql.Scanner.
func (d *Declaration) Scan(column any) error { return scanJSON(column, d) }

func (s *Sink) columns() []any {
	return []any{
		&s.ID, &s.Tenant, &s.Stack, &s.Declared, &s.Until, &s.Paused, millis{&s.Skipped}, &s.Revision,
		&s.Pass, &s.Position, &s.Sending, &s.Error, &s.Rejected, &s.Retrying, &s.Last, &s.Trimmed, millis{&s.Oldest}, &s.Suspended,
	}
}

const selectSinks = `SELECT k.id, k.tenant, k.stack, k.declared, k.until, k.paused, k.skipped, k.revision,
		k.pass, k.position, k.sending, k.error, k.rejected, k.retrying, COALESCE(` + lastPosition + `, 0), COALESCE(s.trimmed, 0),
		(SELECT time FROM segments WHERE stream = s.id AND last > k.position ORDER BY last LIMIT 1), t.suspended
	FROM sinks k JOIN tenants t ON t.slug = k.tenant LEFT JOIN streams s ON s.tenant = k.tenant AND s.name = k.stream `

// Sinks returns a tenant's sinks, or with no tenant everyone's.
func (r Reader) Sinks(ctx context.Context, tenant string) ([]Sink, error) {
	const order = `ORDER BY k.tenant, k.stack, k.name, k.stream`
	if tenant == "" {
		return list[Sink](ctx, r, selectSinks+order)
	}
	return list[Sink](ctx, r, selectSinks+`WHERE k.tenant = $1 `+order, tenant)
}

// Sink returns one sink.
func (r Reader) Sink(ctx context.Context, id int64) (Sink, error) {
	return one[Sink](ctx, r, selectSinks+`WHERE k.id = $1`, id)
}

// LockSinks returns a tenant's sinks. Neither they nor its streams change until the transaction
// ends. Every transaction locks streams before sinks, the one by name and the other by id.
func (t *Tx) LockSinks(ctx context.Context, tenant string) ([]Sink, error) {
	if lock := t.dialect.locking("FOR UPDATE"); lock != "" {
		if err := t.execAll(ctx, []string{
			`SELECT FROM streams WHERE tenant = $1 ORDER BY name` + lock,
			`SELECT FROM sinks WHERE tenant = $1 ORDER BY id` + lock,
		}, tenant); err != nil {
			return nil, err
		}
	}
	return list[Sink](ctx, t.Reader, selectSinks+`WHERE k.tenant = $1 ORDER BY k.stack, k.name, k.stream`, tenant)
}

// AddSink adds a sink, which begins with its stream's oldest record.
func (t *Tx) AddSink(ctx context.Context, tenant, stack string, declared txcl.Sink) error {
	return t.exec(ctx, `INSERT INTO sinks (id, tenant, stack, name, stream, declared, revision, position)
		VALUES ($1, $2, $3, $4, $5, $6, $7, COALESCE((SELECT trimmed FROM streams WHERE tenant = $2 AND name = $5), 0))`,
		randomID(), tenant, stack, declared.Name, declared.Stream, Declaration{declared}, t.revision)
}

// SaveSink changes a locked sink, whose deliverer then starts again.
func (t *Tx) SaveSink(ctx context.Context, s Sink) error {
	return t.exec(ctx, `UPDATE sinks SET declared = $1, until = $2, paused = $3, skipped = $4, revision = $5, pass = $6, position = $7, sending = $8, error = $9
		WHERE id = $10`, s.Declared, s.Until, s.Paused, s.Skipped.UnixMilli(), t.revision, s.Pass, s.Position, s.Sending, s.Error, s.ID)
}

// RemoveSink deletes a sink, with the records that it has set aside.
func (t *Tx) RemoveSink(ctx context.Context, id int64) error {
	return t.exec(ctx, `DELETE FROM sinks WHERE id = $1`, id)
}

// RestartSinks has the deliverers of a tenant's sinks start again.
func (t *Tx) RestartSinks(ctx context.Context, tenant string) error {
	return t.exec(ctx, `UPDATE sinks SET revision = $1 WHERE id IN (SELECT id FROM sinks WHERE tenant = $2 ORDER BY id`+t.dialect.locking("FOR UPDATE")+`)`, t.revision, tenant)
}

const saveProgress = `UPDATE sinks SET pass = $1, position = $2, sending = $3, error = $4
	WHERE id = $5 AND holder = $6 AND pass = $7 AND position = $8 RETURNING revision`

// SaveProgress moves a sink on, and returns its Revision. That is 0, and nothing is changed, if the
// sink is not where its deliverer left it, or another node has it now.
func (t *Tx) SaveProgress(ctx context.Context, id int64, holder string, from, to Progress) (revision int64, _ error) {
	return t.number(ctx, saveProgress, to.Pass, to.Position, to.Sending, to.Error, id, holder, from.Pass, from.Position)
}

// RetireSink deletes a sink that is no longer declared, if it has nothing left.
func (t *Tx) RetireSink(ctx context.Context, id int64) error {
	return t.exec(ctx, `DELETE FROM sinks WHERE id = $1 AND until > 0 AND position >= until AND rejected = 0`, id)
}

// Duty is a sink that a node is to deliver for.
type Duty struct{ ID, Revision int64 }

func (d *Duty) columns() []any { return []any{&d.ID, &d.Revision} }

// Duties returns the sinks of a holder that are not at rest.
func (r Reader) Duties(ctx context.Context, holder string) ([]Duty, error) {
	return list[Duty](ctx, r, `SELECT k.id, k.revision FROM sinks k JOIN tenants t ON t.slug = k.tenant
		WHERE k.holder = $1 AND NOT k.paused AND NOT t.suspended`, holder)
}
