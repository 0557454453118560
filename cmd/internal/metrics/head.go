package metrics

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/txco/txco/listener"
	"github.com/txco/txco/route/errlog"
)

const (
	// maxTenants is how many tenants get series of their own. The rest share
	// otherTenants, which is no tenant's slug.
	maxTenants   = 500
	otherTenants = "(other)"
)

var (
	statuses = [...]string{"ok", "error", "denied", "timeout", "exhausted"}
	// Why a connection may be turned away before it has a tenant, and after.
	nodeRefusals   = []string{"draining", "too_many_connections", "too_many_from_ip", "unrouted", "untrusted", "handshake"}
	tenantRefusals = []string{"too_many_connections", "suspended", "rate_limited", "out_of_memory", "unauthorized"}
)

// Head counts what the listeners do.
type Head struct {
	listeners []string

	open                                         *prometheus.GaugeVec
	routed, closed, refused, events, bytes, fuel *prometheus.CounterVec

	mu      sync.Mutex      // taken as a connection is routed and as it closes
	tenants map[string]bool // the first maxTenants to get a connection
	zeroed  map[string]bool // the values of the label tenant that startAtZeroLocked has seen
	work    map[labels]*work
}

type labels struct{ listener, tenant string }

// work is the series of one tenant on one listener. They are looked up once, so
// that an event costs only atomic additions.
type work struct {
	labels
	open                  prometheus.Gauge
	routed, in, out, fuel prometheus.Counter
	events                [len(statuses)]prometheus.Counter
	runTime               histogram
}

// Head adds the metrics of the named listeners and of their tenants' errors, and
// returns the observer that feeds them.
func (r *Registry) Head(listeners []string, errs *errlog.Log) *Head {
	h := &Head{
		listeners: listeners,
		open:      r.gauges("txco_connections_open", "Routed connections that are open.", "listener", "tenant"),
		routed:    r.counters("txco_connections_total", "Connections routed.", "listener", "tenant"),
		closed:    r.counters("txco_connections_closed_total", "Connections closed, routed or not, by the reason on the close line.", "listener", "tenant", "reason"),
		refused:   r.counters("txco_refusals_total", "Connections that were turned away.", "listener", "tenant", "reason"),
		events:    r.counters("txco_events_total", "Runs, by the status on the usage line.", "listener", "tenant", "status"),
		bytes:     r.counters("txco_bytes_total", "Bytes of routed connections, after decryption.", "listener", "tenant", "direction"),
		fuel:      r.counters("txco_fuel_total", "Fuel billed on usage lines.", "listener", "tenant"),
		tenants:   map[string]bool{},
		zeroed:    map[string]bool{},
		work:      map[labels]*work{},
	}
	h.startAtZeroLocked("")
	r.all.MustRegister(prometheus.CollectorFunc(h.collectRunTimes))
	desc := prometheus.NewDesc("txco_errors_total", "What txco errors shows, repeats included.", []string{"tenant", "kind"}, nil)
	r.all.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for tenant, totals := range h.byLabel(errs.Totals()) {
			for _, kind := range errlog.Kinds() {
				out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(totals[kind]), tenant, string(kind))
			}
		}
	}))
	kept := prometheus.GaugeOpts{Name: "txco_errors_kept_bytes", Help: "The memory that keeps errors by connection."}
	r.factory.NewGaugeFunc(kept, func() float64 { return float64(errs.ConnBytes()) })
	return h
}

// AddTenant starts at 0 the series of a tenant that alerts watch. A series that appears
// with its first event hides that event from rate().
func (h *Head) AddTenant(tenant string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.zeroed) > maxTenants { // one of them is "", for connections with no tenant
		tenant = otherTenants
	}
	h.startAtZeroLocked(tenant)
}

// startAtZeroLocked creates the series of a tenant's refusals and events, or for "" those of the node's refusals.
func (h *Head) startAtZeroLocked(tenant string) {
	if h.zeroed[tenant] {
		return
	}
	h.zeroed[tenant] = true
	for _, name := range h.listeners {
		if tenant == "" {
			for _, reason := range nodeRefusals {
				h.refused.WithLabelValues(name, tenant, reason)
			}
			continue
		}
		for _, reason := range tenantRefusals {
			h.refused.WithLabelValues(name, tenant, reason)
		}
		for _, status := range statuses {
			h.events.WithLabelValues(name, tenant, status)
		}
	}
}

// byLabel regroups tenants' counts of errors by the label tenant. A tenant with no errors gets an
// empty entry, so that its series start at 0, and those with no series are summed under otherTenants.
func (h *Head) byLabel(totals map[string]map[errlog.Kind]int64) map[string]map[errlog.Kind]int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	grouped := map[string]map[errlog.Kind]int64{otherTenants: {}}
	for tenant := range h.zeroed {
		grouped[tenant] = map[errlog.Kind]int64{}
	}
	for tenant, counts := range totals {
		if !h.zeroed[tenant] {
			tenant = otherTenants
		}
		for kind, n := range counts {
			grouped[tenant][kind] += n
		}
	}
	if !h.zeroed[otherTenants] {
		delete(grouped, otherTenants)
	}
	return grouped
}

// Routed counts a connection that has found its stack.
func (h *Head) Routed(name, tenant string) listener.WorkObserver {
	w := h.workOf(name, tenant)
	w.routed.Inc()
	w.open.Inc()
	return w
}

// Closed counts a connection that has ended.
func (h *Head) Closed(c listener.Closing) {
	if c.Tenant != "" {
		w := h.workOf(c.Listener, c.Tenant)
		w.open.Dec()
		c.Tenant = w.tenant
	}
	h.closed.WithLabelValues(c.Listener, c.Tenant, c.Reason).Inc()
	if reason := refusal(c); reason != "" {
		h.refused.WithLabelValues(c.Listener, c.Tenant, reason).Inc()
	}
}

// refusal returns why a connection was turned away, or "" if it was not.
func refusal(c listener.Closing) string {
	switch c.Reason {
	case "unrouted", "untrusted", "handshake":
		return c.Reason
	case "denied":
		if c.Denial.Suspended {
			return "suspended"
		}
		switch c.Denial.Reason {
		case "draining", "rate_limited", "unauthorized":
			return c.Denial.Reason
		case "too many connections":
			return "too_many_connections"
		case "too many connections from your address":
			return "too_many_from_ip"
		case "out of memory":
			return "out_of_memory"
		}
		return "handler"
	}
	return ""
}

// workOf returns the series of a tenant on the named listener, and creates them if need be.
func (h *Head) workOf(name, tenant string) *work {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.tenants) < maxTenants {
		h.tenants[tenant] = true
	} else if !h.tenants[tenant] {
		tenant = otherTenants
	}
	key := labels{name, tenant}
	if w := h.work[key]; w != nil {
		return w
	}
	h.startAtZeroLocked(tenant)
	w := &work{
		labels: key,
		open:   h.open.WithLabelValues(name, tenant),
		routed: h.routed.WithLabelValues(name, tenant),
		in:     h.bytes.WithLabelValues(name, tenant, "in"),
		out:    h.bytes.WithLabelValues(name, tenant, "out"),
		fuel:   h.fuel.WithLabelValues(name, tenant),
	}
	for i, status := range statuses {
		w.events[i] = h.events.WithLabelValues(name, tenant, status)
	}
	h.work[key] = w
	return w
}

var runTimes = prometheus.NewDesc("txco_run_duration_seconds", "How long runs took.", []string{"listener", "tenant"}, nil)

func (h *Head) collectRunTimes(out chan<- prometheus.Metric) {
	h.mu.Lock()
	all := slices.Collect(maps.Values(h.work))
	h.mu.Unlock()
	for _, w := range all {
		out <- w.runTime.metric(runTimes, w.listener, w.tenant)
	}
}

func (w *work) Ran(count int, status string, fuel int64, took time.Duration) {
	if i := slices.Index(statuses[:], status); i >= 0 {
		w.events[i].Add(float64(count))
	}
	w.fuel.Add(float64(int64(count) * fuel))
	w.runTime.observe(count, took)
}

func (w *work) Moved(in, out int64) {
	w.in.Add(float64(in))
	w.out.Add(float64(out))
}
