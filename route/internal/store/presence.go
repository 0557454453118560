package store

import "context"

// Each process of a shared store holds a shared advisory lock while it is connected, so that
// they can be counted. The lock's keys are presenceClass and the oid of the fleet's schema.
const (
	presenceClass = `1954046831` // "txco" in ASCII
	fromOwnSchema = ` FROM pg_namespace WHERE nspname = current_schema()`
	showPresence  = `SELECT pg_advisory_lock_shared(` + presenceClass + `, oid::int)` + fromOwnSchema + `;`
)

// CountOtherNodes returns how many processes besides this one are connected to a shared store.
func (r Reader) CountOtherNodes(ctx context.Context) (int64, error) {
	return r.number(ctx, `SELECT COUNT(*) - 1 FROM pg_locks
		WHERE locktype = 'advisory' AND objsubid = 2 AND classid = `+presenceClass+` AND objid = (SELECT oid`+fromOwnSchema+`)
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`)
}
