package usage

import (
	"maps"
	"sync"
	"sync/atomic"
)

// maxCountedStacks is how many stacks of one tenant are counted apart. Any more share the empty name.
const maxCountedStacks = 10_000

// Traffic is what a stack's connections have done on this node. Unlike Counters, it is never drained.
type Traffic struct {
	Messages, BytesIn, BytesOut atomic.Int64
	Conns                       atomic.Int64 // open now
}

// TenantTraffic is the Traffic of each of a tenant's stacks that has had a connection. The zero value is empty.
type TenantTraffic struct {
	mu     sync.Mutex
	stacks map[string]*Traffic
}

// Of returns what a stack's connections count towards.
func (t *TenantTraffic) Of(stack string) *Traffic {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stacks == nil {
		t.stacks = map[string]*Traffic{}
	}
	if t.stacks[stack] == nil && len(t.stacks) >= maxCountedStacks {
		stack = ""
	}
	if t.stacks[stack] == nil {
		t.stacks[stack] = new(Traffic)
	}
	return t.stacks[stack]
}

// Stacks returns them all, by name.
func (t *TenantTraffic) Stacks() map[string]*Traffic {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.stacks)
}
