package ops

import "net/http"

// Redial gives every tenant a new pool of connections. An old pool's are closed
// as they fall idle.
func (o *Ops) Redial() {
	for tenant, t := range o.transports.Range {
		o.transports.Delete(tenant)
		t.(*http.Transport).CloseIdleConnections()
	}
}
