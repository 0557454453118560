package kv

import (
	"testing"

	"github.com/txco/txco/route/internal/store"
)

func TestATenantWithManyWritesHasOnlyItsPartOfACommit(t *testing.T) {
	var q queue
	q.init()
	add := func(tenant string, bytes int) func() {
		return q.add(&write{keys: []store.Key{{Tenant: tenant}}, bytes: bytes})
	}
	for range 1000 {
		add("large", MaxValueBytes)
		add("many", 1)
	}
	add("gone", 1)()
	add("quiet", 1)
	counts := map[string]int{}
	for _, w := range q.take() {
		counts[w.keys[0].Tenant]++
	}
	if counts["quiet"] != 1 || counts["gone"] != 0 || counts["large"] != 4 || counts["many"] > maxBatch/3 || !q.behind("large") || q.behind("quiet") {
		t.Errorf("the commit has %v", counts)
	}
}
