// Package memory fits a daemon to the memory that its process may use.
package memory

import (
	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/txco/txco/route/held"
)

// maxDefault is the most that a daemon holds for its clients unless it is told otherwise.
const maxDefault = 1 << 30

// Pool sets the collector's limit just below the cgroup's, unless GOMEMLIMIT is set, and
// returns a Pool of bytes. For 0 that is a quarter of the cgroup's or the machine's memory.
func Pool(bytes int) *held.Pool {
	_, _ = memlimit.Set() // fails where there are no cgroups, and so no limit
	if bytes > 0 {
		return held.NewPool(bytes)
	}
	most := uint64(maxDefault)
	for _, limit := range []memlimit.Provider{memlimit.FromCgroup, memlimit.FromSystem} {
		if total, err := limit(); err == nil && total > 0 {
			most = min(most, total/4)
		}
	}
	return held.NewPool(int(most))
}
