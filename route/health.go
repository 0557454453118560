package route

// Health returns why the store cannot keep what it is given, or nil. It is cheap,
// and its text names no path. A fleet's node is healthy while PostgreSQL is down,
// or a load balancer would leave out every node at once: see Staleness.
func (r *Router) Health() error { return r.store.Health() }
