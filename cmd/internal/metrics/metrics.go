// Package metrics counts what a daemon does, and serves /metrics and /healthz.
// No label takes its value from an anonymous client.
package metrics

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/tlsmgr"
)

const (
	// maxCertificates bounds the series of expiry, since tenants can add names.
	maxCertificates = 1000
	maxScrapes      = 8 // at once
	// queryTimeout is how long a scrape waits for the store.
	queryTimeout = time.Second
)

// Registry is one daemon's metrics.
type Registry struct {
	all     *prometheus.Registry
	factory promauto.Factory
}

// New returns a Registry that has the metrics of the process itself.
func New(version string) *Registry {
	all := prometheus.NewRegistry()
	all.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	r := &Registry{all, promauto.With(all)}
	r.gauges("txco_build_info", "Always 1; the label has the version.", "version").WithLabelValues(version).Set(1)
	return r
}

func (r *Registry) counters(name, help string, labels ...string) *prometheus.CounterVec {
	return r.factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
}

func (r *Registry) gauges(name, help string, labels ...string) *prometheus.GaugeVec {
	return r.factory.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
}

// Certificates reports when certificates expire. Either argument may be nil.
func (r *Registry) Certificates(manager *tlsmgr.Manager, selfSigned *tls.Certificate) {
	desc := prometheus.NewDesc("txco_certificate_expiry_timestamp_seconds", "When the certificate served for a name expires.", []string{"name", "source"}, nil)
	r.all.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		var all []tlsmgr.Expiry
		if manager != nil {
			all = manager.Expiries()
		}
		if selfSigned != nil {
			all = append(all, tlsmgr.Expiry{Name: "localhost", Source: "self-signed", NotAfter: selfSigned.Leaf.NotAfter})
		}
		slices.SortFunc(all, func(a, b tlsmgr.Expiry) int { return a.NotAfter.Compare(b.NotAfter) })
		for _, e := range all[:min(len(all), maxCertificates)] {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(e.NotAfter.Unix()), e.Name, e.Source)
		}
	}))
}

// Fleet reports how well a node keeps up with the rest of its fleet.
func (r *Registry) Fleet(node *control.Node) {
	r.factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "txco_store_staleness_seconds", Help: "Time since the node was known to have every change of its fleet."},
		func() float64 { return node.Store.Staleness().Seconds() })
	r.factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "txco_store_notify_queue_ratio", Help: "How full PostgreSQL's queue of notifications is. At 1, no message crosses the fleet."},
		func() float64 {
			ctx, cancel := context.WithTimeout(context.Background(), queryTimeout)
			defer cancel()
			used, err := node.Store.NotifyQueueUsage(ctx)
			if err != nil {
				return math.NaN()
			}
			return used
		})
	r.factory.NewCounterFunc(prometheus.CounterOpts{Name: "txco_fleet_messages_unsent_total", Help: "Messages that reached only this node's connections, because PostgreSQL did not take them."},
		func() float64 { return float64(node.Topics.Unsent()) })
}

// Memory reports what is held for clients. The pool may be nil.
func (r *Registry) Memory(pool *held.Pool) {
	if pool == nil {
		return
	}
	gauge := func(name, help string, read func(held.Stats) int) {
		r.factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(read(pool.Stats())) })
	}
	gauge("txco_held_bytes", "Memory held for clients.", func(s held.Stats) int { return s.Used })
	gauge("txco_held_bytes_limit", "The bound on the memory held for clients.", func(s held.Stats) int { return s.Limit })
	gauge("txco_held_waiters", "Messages and runs that are waiting for memory.", func(s held.Stats) int { return s.Waiting })
}

// KVCache reports the part of the held memory that is kv's cache.
func (r *Registry) KVCache(bytes func() int) {
	r.factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "txco_kv_cache_bytes", Help: "The part of the held memory that caches kv."}, func() float64 { return float64(bytes()) })
}

// Reloads reports how the last reload went.
func (r *Registry) Reloads(succeeded func() bool) {
	r.flag("txco_last_reload_successful", "0 if the last reload left a setting as it was because its file is broken.", succeeded)
}

// DroppedLogLines reports how many log lines never reached stderr.
func (r *Registry) DroppedLogLines(count func() uint64) {
	r.factory.NewCounterFunc(prometheus.CounterOpts{Name: "txco_log_lines_dropped_total", Help: "Log lines dropped because stderr did not take them. Usage lines are not among them."},
		func() float64 { return float64(count()) })
}

// flag adds a gauge that is 1 or 0.
func (r *Registry) flag(name, help string, isSet func() bool) {
	r.factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return bit(isSet()) })
}

func bit(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

// Health returns an error with a line for draining and for each check that fails, or nil.
func Health(draining bool, checks ...func() error) (err error) {
	if draining {
		err = errors.New("draining")
	}
	for _, check := range checks {
		err = errors.Join(err, check())
	}
	return err
}

// Handler serves /metrics, /healthz and /livez. /healthz fails when Health does, and /livez only by
// not answering. The checks must not block. Handler registers metrics, so it may be called only once.
func (r *Registry) Handler(draining func() bool, checks ...func() error) http.Handler {
	r.flag("txco_draining", "1 while new connections are turned away.", draining)
	r.flag("txco_healthy", "0 while /healthz fails for a cause other than draining.", func() bool { return Health(false, checks...) == nil })

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(r.all, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	// For any method: HAProxy checks with OPTIONS.
	mux.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) {
		if err := Health(draining(), checks...); err != nil {
			http.Error(w, plain.Text(err.Error()), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.HandleFunc("/livez", func(w http.ResponseWriter, _ *http.Request) {
		draining() // takes the lock that every accept does, so a daemon that is stuck gives no answer
		_, _ = io.WriteString(w, "ok\n")
	})
	return mux
}
