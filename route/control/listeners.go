package control

import (
	"fmt"
	"maps"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/internal/table"
)

// Listeners says, by listener name, where the connections go that no hostname routes.
type Listeners struct{ table *table.Live }

// Set replaces Options.Listeners, or changes nothing if a route is invalid.
// Open connections keep the route that they have.
func (l Listeners) Set(routes map[string]route.Target) error {
	for name, target := range routes {
		if err := target.Validate(); err != nil {
			return fmt.Errorf("the route of listener %q: %w", name, invalid(err))
		}
	}
	l.table.Amend(func(t *table.Table) { t.Listeners = maps.Clone(routes) })
	return nil
}

// Route returns where a listener leads, or the zero Target.
func (l Listeners) Route(name string) route.Target { return l.table.Load().Listeners[name] }
