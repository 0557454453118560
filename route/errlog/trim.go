package errlog

const (
	// maxNodeBytes is what all tenants' connTables are brought back to, whenever they have grown by trimEvery.
	maxNodeBytes = 32 << 20
	trimEvery    = 4 << 20
)

func (t *tenantLog) connBytesLocked() int { return t.errors.conns.bytes + t.notices.conns.bytes }

// ConnBytes returns about how much memory is taken by the errors that are kept for each connection.
func (l *Log) ConnBytes() (bytes int) {
	l.each(func(_ string, t *tenantLog) { bytes += t.connBytesLocked() })
	return bytes
}

// noteGrowth bounds the node as a whole. It takes only from tables that have more than an equal share.
func (l *Log) noteGrowth(bytes int) {
	if bytes <= 0 || l.grown.Add(int64(bytes)) < trimEvery {
		return
	}
	l.grown.Store(0)
	var total, tables int
	l.eachConnTable(func(t *connTable) {
		total += t.bytes
		tables++
	})
	if total > maxNodeBytes {
		l.eachConnTable(func(t *connTable) { t.shrinkTo(maxNodeBytes / tables) })
	}
}

// eachConnTable calls visit for every connTable that is not empty, under its tenant's lock.
func (l *Log) eachConnTable(visit func(*connTable)) {
	l.each(func(_ string, t *tenantLog) {
		for _, conns := range []*connTable{t.errors.conns, t.notices.conns} {
			if conns.bytes > 0 {
				visit(conns)
			}
		}
	})
}
