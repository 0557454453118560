package store

import (
	"context"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"time"

	"github.com/txco/txco/route/internal/txcl"
)

// Stack says which version of a stack is current. The admin API shows it as it is.
type Stack struct {
	Tenant  string    `json:"tenant"` // empty for the boot stack
	Name    string    `json:"name"`
	Version int       `json:"version"`
	Active  bool      `json:"active"`
	Rules   int       `json:"rules"`           // of that version; SaveStack ignores it
	Sinks   int       `json:"sinks,omitempty"` // likewise
	Updated time.Time `json:"updated"`
	Digest  string    `json:"-"` // of that version too
}

func (s *Stack) columns() []any {
	return []any{&s.Tenant, &s.Name, &s.Version, &s.Active, millis{&s.Updated}, &s.Digest, &s.Rules, &s.Sinks}
}

const (
	stackColumns = `SELECT s.tenant, s.name, s.version, s.active, s.updated, v.digest, v.rules, v.sinks`
	fromStacks   = ` FROM stacks s JOIN versions v ON v.tenant = s.tenant AND v.stack = s.name AND v.number = s.version `
)

// Stack returns one stack.
func (r Reader) Stack(ctx context.Context, tenant, name string) (Stack, error) {
	return one[Stack](ctx, r, stackColumns+fromStacks+`WHERE s.tenant = $1 AND s.name = $2`, tenant, name)
}

// Stacks returns a tenant's stacks, or with no tenant everyone's.
func (r Reader) Stacks(ctx context.Context, tenant string) ([]Stack, error) {
	return list[Stack](ctx, r, stackColumns+fromStacks+`WHERE $1 IN ('', s.tenant) ORDER BY s.tenant, s.name`, tenant)
}

// SaveStack creates or replaces a stack.
func (t *Tx) SaveStack(ctx context.Context, s Stack) error {
	return t.exec(ctx, `INSERT INTO stacks VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (tenant, name) DO UPDATE SET version = $3, active = $4, updated = $5, revision = $6`,
		s.Tenant, s.Name, s.Version, s.Active, s.Updated.UnixMilli(), t.revision)
}

// Deployment is a stack with the files of its current version.
type Deployment struct {
	Stack
	Files Files
}

func (d *Deployment) columns() []any { return append(d.Stack.columns(), &d.Files) }

func (r Reader) deployments(ctx context.Context, since int64) ([]Deployment, error) {
	return list[Deployment](ctx, r, stackColumns+`, v.files`+fromStacks+`WHERE s.revision > $1`, since)
}

// Files are rule files, byte for byte as they were pushed. They are stored as one JSON array.
type Files []txcl.File

// Value implements driver.Valuer.
func (f Files) Value() (driver.Value, error) { return jsonValue(f) }

// Scan implements sql.Scanner.
func (f *Files) Scan(column any) error { return scanJSON(column, f) }

func jsonValue[T any](v T) (driver.Value, error) {
	text, err := json.Marshal(v)
	return string(text), err
}

func scanJSON[T any](column any, into *T) error {
	text, ok := column.(string)
	if !ok {
		return fmt.Errorf("a %T is stored as %T, not text", *into, column)
	}
	return json.Unmarshal([]byte(text), into)
}

// Version is one push of a stack. It never changes, apart from Current. The admin API shows it as it is.
type Version struct {
	Number  int       `json:"number"`
	Digest  string    `json:"digest"`
	Rules   int       `json:"rules"`
	Sinks   int       `json:"sinks,omitempty"`
	Created time.Time `json:"created"`
	Current bool      `json:"current"` // not stored
	Bytes   int64     `json:"-"`       // the size of its files as they are stored; AddVersion ignores it
}

func (v *Version) columns() []any {
	return []any{&v.Number, &v.Digest, &v.Rules, &v.Sinks, millis{&v.Created}, &v.Bytes}
}

const selectVersions = `SELECT number, digest, rules, sinks, created, octet_length(files) FROM versions WHERE tenant = $1 AND stack = $2 `

// Versions returns a stack's versions, oldest first.
func (r Reader) Versions(ctx context.Context, tenant, stack string) ([]Version, error) {
	return list[Version](ctx, r, selectVersions+`ORDER BY number`, tenant, stack)
}

// Version returns one version of a stack.
func (r Reader) Version(ctx context.Context, tenant, stack string, number int) (Version, error) {
	return one[Version](ctx, r, selectVersions+`AND number = CAST($3 AS BIGINT)`, tenant, stack, number)
}

// LatestVersion returns the version that was pushed last.
func (r Reader) LatestVersion(ctx context.Context, tenant, stack string) (Version, error) {
	return one[Version](ctx, r, selectVersions+`ORDER BY number DESC LIMIT 1`, tenant, stack)
}

// Files returns the files of one version.
func (r Reader) Files(ctx context.Context, tenant, stack string, number int) (Files, error) {
	v, err := one[cell[Files]](ctx, r, `SELECT files FROM versions WHERE tenant = $1 AND stack = $2 AND number = $3`, tenant, stack, number)
	return v.value, err
}

// AddVersion stores a new version of a stack.
func (t *Tx) AddVersion(ctx context.Context, tenant, stack string, v Version, files Files) error {
	return t.exec(ctx, `INSERT INTO versions VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
		tenant, stack, v.Number, v.Digest, v.Rules, v.Created.UnixMilli(), files, v.Sinks)
}

// VersionBytes returns about how much a tenant's versions take: the size of their files,
// which are stored in base64, and an allowance for each.
func (r Reader) VersionBytes(ctx context.Context, tenant string) (int64, error) {
	return r.number(ctx, `SELECT CAST(COALESCE(SUM(octet_length(files) / 4 * 3 + 512), 0) AS BIGINT) FROM versions WHERE tenant = $1`, tenant)
}

// PruneVersions deletes a stack's versions, except for the current one and the newest keep.
// It returns how many it deleted.
func (t *Tx) PruneVersions(ctx context.Context, s Stack, keep int) (int, error) {
	const others = ` FROM versions WHERE tenant = $1 AND stack = $2 `
	gone, err := list[Version](ctx, t.Reader, `DELETE`+others+`AND number <> $3
		AND number NOT IN (SELECT number`+others+`ORDER BY number DESC LIMIT $4) RETURNING number, digest, rules, sinks, created, 0`,
		s.Tenant, s.Name, s.Version, keep)
	return len(gone), err
}
