package errlog

import "maps"

// maxCountedStacks is how many stacks of one tenant are counted apart. Any more share the empty name.
const maxCountedStacks = 10_000

// stackTotals counts a tenant's errors by stack.
type stackTotals map[string]int64

func (t stackTotals) add(stack string) {
	if len(t) >= maxCountedStacks && t[stack] == 0 {
		stack = ""
	}
	t[stack]++
}

// StackTotals returns, by tenant and stack, how many errors there have ever been. With a tenant,
// it returns that one's alone.
func (l *Log) StackTotals(tenant string) map[string]map[string]int64 {
	totals := map[string]map[string]int64{}
	l.each(func(slug string, t *tenantLog) {
		if tenant == "" || tenant == slug {
			totals[slug] = maps.Clone(t.stacks)
		}
	})
	return totals
}
