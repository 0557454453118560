package route

import (
	"fmt"
	"maps"
)

// Reloader changes the Options of a Router while it serves. It is safe for concurrent use.
type Reloader struct{ router *Router }

// NewReloader returns the Reloader of r.
func NewReloader(r *Router) *Reloader { return &Reloader{r} }

// SetListeners replaces Options.Listeners, or changes nothing if a route is invalid.
// Open connections keep the route that they have.
func (l *Reloader) SetListeners(routes map[string]Target) error {
	for name, target := range routes {
		if err := target.Validate(); err != nil {
			return fmt.Errorf("the route of listener %q: %w", name, err)
		}
	}
	l.router.listeners.Store(new(maps.Clone(routes)))
	return nil
}

// RedialOps makes HTTP ops leave the connections that they keep, so that a change
// to Options.Egress holds for every later request. Those under way finish.
func (l *Reloader) RedialOps() { l.router.ops.Redial() }
