package metrics

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/txco/txco/channel"
)

var hostBytes = prometheus.NewDesc("txco_ahp_bytes_total", "Bytes of data through channels; in is from clients.", []string{"direction"}, nil)

// The reasons that a channel.HostObserver is given.
var (
	refusalReasons = []string{"token", "origin", "busy", "handshake"}
	channelReasons = []string{
		"eof", "denied", "unreachable", "limit", "reset", "unsubscribed", "aborted",
		"protocol", "subscribe_timeout", "linger", "disconnected", "shutdown", "revoked",
	}
)

// host counts what an AHP host does.
type host struct {
	clients, channels prometheus.Gauge
	connected         prometheus.Counter
	refused, closed   *prometheus.CounterVec

	// A channel's bytes are read at each scrape, so the data path never takes mu.
	mu      sync.Mutex
	live    map[*meter]struct{}
	in, out int64 // of the channels that have closed
}

// meter returns the bytes that a channel has carried so far.
type meter func() (in, out int64)

// Host adds the metrics of an AHP host, and returns the observer that feeds them.
func (r *Registry) Host() channel.HostObserver {
	h := &host{
		clients:   r.gauges("txco_ahp_clients_open", "Clients that are connected.").WithLabelValues(),
		channels:  r.gauges("txco_ahp_channels_open", "Channels that are open.").WithLabelValues(),
		connected: r.counters("txco_ahp_clients_total", "Clients admitted.").WithLabelValues(),
		refused:   r.counters("txco_ahp_refusals_total", "Clients that were turned away.", "reason"),
		closed:    r.counters("txco_ahp_channels_closed_total", "Channels closed or refused, by the reason in the log.", "reason"),
		live:      map[*meter]struct{}{},
	}
	// A series that appears with its first event hides that event from rate().
	for _, reason := range refusalReasons {
		h.refused.WithLabelValues(reason)
	}
	for _, reason := range channelReasons {
		h.closed.WithLabelValues(reason)
	}
	r.all.MustRegister(prometheus.CollectorFunc(h.collectBytes))
	return h
}

func (h *host) Refused(reason string) { h.refused.WithLabelValues(reason).Inc() }

func (h *host) Connected() (disconnected func()) {
	h.connected.Inc()
	h.clients.Inc()
	return h.clients.Dec
}

func (h *host) Opened(bytes func() (in, out int64)) (closed func(reason string)) {
	m := meter(bytes)
	h.channels.Inc()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.live[&m] = struct{}{}
	return func(reason string) {
		h.channels.Dec()
		h.closed.WithLabelValues(reason).Inc()
		h.mu.Lock()
		defer h.mu.Unlock()
		in, out := m()
		h.in, h.out = h.in+in, h.out+out
		delete(h.live, &m)
	}
}

func (h *host) collectBytes(metrics chan<- prometheus.Metric) {
	h.mu.Lock()
	in, out := h.in, h.out
	for m := range h.live {
		moreIn, moreOut := (*m)()
		in, out = in+moreIn, out+moreOut
	}
	h.mu.Unlock()
	metrics <- prometheus.MustNewConstMetric(hostBytes, prometheus.CounterValue, float64(in), "in")
	metrics <- prometheus.MustNewConstMetric(hostBytes, prometheus.CounterValue, float64(out), "out")
}
