package route

import (
	"fmt"
	"maps"
)

// ListenerRoute returns where a listener leads, or the zero Target.
func (r *Router) ListenerRoute(name string) Target { return (*r.listeners.Load())[name] }

// SetListeners replaces Options.Listeners, or changes nothing if a route is invalid.
// Open connections keep the route that they have.
func (r *Router) SetListeners(routes map[string]Target) error {
	for name, target := range routes {
		if err := target.Validate(); err != nil {
			return fmt.Errorf("the route of listener %q: %w", name, err)
		}
	}
	r.listeners.Store(new(maps.Clone(routes)))
	return nil
}

// RedialOps makes HTTP ops leave the connections that they keep, so that a change
// to Options.Egress holds for every later request. Those under way finish.
func (r *Router) RedialOps() { r.ops.Redial() }
