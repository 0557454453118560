package store

import (
	"context"
	"fmt"
)

// migrations[n] takes the schema from version n to n+1. One that has been
// released never changes: add another.
var migrations = []string{`
CREATE TABLE routing (
	revision BIGINT NOT NULL
);
INSERT INTO routing VALUES (1);

CREATE TABLE tenants (
	slug      TEXT PRIMARY KEY,
	suspended BOOLEAN NOT NULL DEFAULT FALSE,
	status    INTEGER NOT NULL DEFAULT 0,
	reason    TEXT NOT NULL DEFAULT '',
	rate      DOUBLE PRECISION NOT NULL DEFAULT 0,
	burst     BIGINT NOT NULL DEFAULT 0,
	max_conns BIGINT NOT NULL DEFAULT 0,
	revision  BIGINT NOT NULL
);
CREATE INDEX tenants_by_revision ON tenants (revision);
INSERT INTO tenants (slug, revision) VALUES ('default', 1);

-- The boot stack has the tenant ''.
CREATE TABLE versions (
	tenant  TEXT NOT NULL,
	stack   TEXT NOT NULL,
	number  INTEGER NOT NULL,
	digest  TEXT NOT NULL,
	rules   INTEGER NOT NULL,
	created BIGINT NOT NULL,
	files   TEXT NOT NULL,
	PRIMARY KEY (tenant, stack, number)
);

CREATE TABLE stacks (
	tenant   TEXT NOT NULL,
	name     TEXT NOT NULL,
	version  INTEGER NOT NULL,
	active   BOOLEAN NOT NULL,
	updated  BIGINT NOT NULL,
	revision BIGINT NOT NULL,
	PRIMARY KEY (tenant, name),
	FOREIGN KEY (tenant, name, version) REFERENCES versions (tenant, stack, number)
);
CREATE INDEX stacks_by_revision ON stacks (revision);

-- A removed name keeps its row, so that the removal has a revision.
CREATE TABLE hostnames (
	name     TEXT NOT NULL,
	tenant   TEXT NOT NULL REFERENCES tenants (slug),
	stack    TEXT NOT NULL,
	verified BOOLEAN NOT NULL,
	token    TEXT NOT NULL,
	removed  BOOLEAN NOT NULL,
	revision BIGINT NOT NULL,
	PRIMARY KEY (name, tenant)
);
CREATE UNIQUE INDEX hostnames_verified_once ON hostnames (name) WHERE verified;
CREATE INDEX hostnames_by_revision ON hostnames (revision);
`, `
CREATE TABLE kv (
	tenant    TEXT NOT NULL,
	namespace BYTEA NOT NULL,
	name      BYTEA NOT NULL,
	value     TEXT NOT NULL,
	expires   BIGINT NOT NULL,
	PRIMARY KEY (tenant, namespace, name)
);
CREATE INDEX kv_by_expiry ON kv (expires) WHERE expires > 0;

CREATE TABLE kv_sizes (
	tenant TEXT PRIMARY KEY,
	bytes  BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE secrets (
	tenant  TEXT NOT NULL,
	stack   TEXT NOT NULL,
	name    TEXT NOT NULL,
	sealed  BYTEA NOT NULL,
	updated BIGINT NOT NULL,
	PRIMARY KEY (tenant, stack, name)
);
`, `
CREATE TABLE tokens (
	id      TEXT PRIMARY KEY,
	tenant  TEXT NOT NULL REFERENCES tenants (slug),
	hash    BYTEA NOT NULL,
	created BIGINT NOT NULL
);
`, `
CREATE TABLE history (
	revision BIGINT PRIMARY KEY,
	stamp    BIGINT NOT NULL
);
INSERT INTO history SELECT revision, 0 FROM routing;

CREATE TABLE files (
	name    TEXT PRIMARY KEY,
	sealed  BYTEA NOT NULL,
	updated BIGINT NOT NULL
);
`, `
CREATE TABLE usage_totals (
	tenant      TEXT NOT NULL,
	hour        BIGINT NOT NULL,
	stack       TEXT NOT NULL,
	runs        BIGINT NOT NULL,
	fuel        BIGINT NOT NULL,
	denied      BIGINT NOT NULL,
	denied_fuel BIGINT NOT NULL,
	bytes_in    BIGINT NOT NULL,
	bytes_out   BIGINT NOT NULL,
	connections BIGINT NOT NULL,
	cpu_us      BIGINT NOT NULL,
	PRIMARY KEY (tenant, hour, stack)
);
CREATE INDEX usage_by_hour ON usage_totals (hour);

-- The latest batch of totals that each process has added.
CREATE TABLE usage_writers (
	id      TEXT PRIMARY KEY,
	batch   BIGINT NOT NULL,
	updated BIGINT NOT NULL
);

ALTER TABLE tenants ADD COLUMN conn_rate DOUBLE PRECISION NOT NULL DEFAULT 0;

ALTER TABLE tokens ADD COLUMN label TEXT NOT NULL DEFAULT '';
ALTER TABLE tokens ADD COLUMN expose TEXT NOT NULL DEFAULT '';
ALTER TABLE tokens ADD COLUMN expires BIGINT NOT NULL DEFAULT 0;

-- What has been deleted, for as long as history remembers the revision.
CREATE TABLE removals (
	revision BIGINT NOT NULL,
	kind     TEXT NOT NULL,
	tenant   TEXT NOT NULL,
	name     TEXT NOT NULL,
	PRIMARY KEY (revision, kind, tenant, name)
);
`, `
-- A single node's writes to kv that may not be in that table yet: a row for each tenant in a commit.
CREATE TABLE journal (
	id     INTEGER PRIMARY KEY,
	tenant TEXT NOT NULL,
	writes BYTEA NOT NULL
);

-- What a fleet has yet to add to kv_sizes. A commit picks one of several rows, so that nodes seldom wait for each other.
CREATE TABLE kv_growth (
	tenant TEXT NOT NULL REFERENCES kv_sizes (tenant) ON DELETE CASCADE,
	shard  INTEGER NOT NULL,
	bytes  BIGINT NOT NULL,
	PRIMARY KEY (tenant, shard)
);

-- A stream that has been deleted has no tenant, and stays until its segments have been trimmed.
-- Only its last segment says where it ends, so that an append has no row to rewrite.
CREATE TABLE streams (
	id      BIGINT PRIMARY KEY,
	tenant  TEXT REFERENCES tenants (slug) ON DELETE SET NULL,
	name    TEXT NOT NULL,
	epoch   TEXT NOT NULL,
	home    BIGINT NOT NULL, -- which copy of the store the epoch is for
	trimmed BIGINT NOT NULL DEFAULT 0,
	freed   BIGINT NOT NULL DEFAULT 0, -- the bytes up to trimmed
	trimmed_time BIGINT NOT NULL DEFAULT 0,
	former_epoch TEXT NOT NULL DEFAULT '', -- before it was restored
	former_last  BIGINT NOT NULL DEFAULT 0,
	UNIQUE (tenant, name)
);

CREATE TABLE segments (
	stream  BIGINT NOT NULL,
	last    BIGINT NOT NULL,
	count   BIGINT NOT NULL,
	time    BIGINT NOT NULL,
	written BIGINT NOT NULL, -- the bytes up to last
	records BYTEA NOT NULL,
	PRIMARY KEY (stream, last)
);

CREATE TABLE sinks (
	id             BIGINT PRIMARY KEY,
	tenant         TEXT NOT NULL REFERENCES tenants (slug) ON DELETE CASCADE,
	stack          TEXT NOT NULL,
	name           TEXT NOT NULL,
	stream         TEXT NOT NULL,
	revision       BIGINT NOT NULL,
	until          BIGINT NOT NULL DEFAULT 0,
	paused         BOOLEAN NOT NULL DEFAULT FALSE,
	skipped        BIGINT NOT NULL DEFAULT 0,
	holder         TEXT NOT NULL DEFAULT '', -- in a fleet, the node that delivers
	pass           TEXT NOT NULL DEFAULT '',
	position       BIGINT NOT NULL,
	sending        BIGINT NOT NULL DEFAULT 0,
	rejected       BIGINT NOT NULL DEFAULT 0,
	retrying       BIGINT NOT NULL DEFAULT 0,
	rejected_bytes BIGINT NOT NULL DEFAULT 0,
	error          TEXT NOT NULL DEFAULT '',
	declared       TEXT NOT NULL,
	UNIQUE (tenant, stream, stack, name)
);

ALTER TABLE versions ADD COLUMN sinks INTEGER NOT NULL DEFAULT 0;

CREATE TABLE rejected (
	sink     BIGINT NOT NULL REFERENCES sinks (id) ON DELETE CASCADE,
	position BIGINT NOT NULL,
	time     BIGINT NOT NULL,
	pass     TEXT NOT NULL,
	answer   TEXT NOT NULL,
	value    BYTEA NOT NULL,
	PRIMARY KEY (sink, position)
);

CREATE TABLE leases (
	holder  TEXT PRIMARY KEY,
	expires BIGINT NOT NULL
);
`}

// firstRevision is that of a new store.
const firstRevision = 1

// schemaVersion returns the version of the schema, unless it is above known.
func (t *Tx) schemaVersion(ctx context.Context, known int) (int64, error) {
	version, err := t.number(ctx, `SELECT COALESCE(MAX(version), 0) FROM migrations`)
	if version > int64(known) {
		err = fmt.Errorf("the store's schema is version %d, and this txco knows up to %d: upgrade txco", version, known)
	}
	return version, err
}

// migrate brings the schema up to date in one transaction.
func (s *Store) migrate(ctx context.Context, steps []string) error {
	return s.transact(ctx, func(t *Tx) error {
		if err := t.dialect.lockSchema(ctx, t); err != nil {
			return err
		}
		if err := t.exec(ctx, `CREATE TABLE IF NOT EXISTS migrations (version INTEGER PRIMARY KEY)`); err != nil {
			return err
		}
		version, err := t.schemaVersion(ctx, len(steps))
		if err != nil {
			return err
		}
		for _, step := range steps[version:] {
			version++
			if err := t.exec(ctx, t.dialect.schema(step)); err != nil {
				return fmt.Errorf("migrate to schema version %d: %w", version, err)
			}
			if err := t.exec(ctx, `INSERT INTO migrations VALUES ($1)`, version); err != nil {
				return err
			}
		}
		return nil
	})
}
