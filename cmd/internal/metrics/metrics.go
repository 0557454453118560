// Package metrics counts what a daemon does, and serves /metrics and /healthz.
// No label takes its value from a client.
package metrics

import (
	"crypto/tls"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/txco/txco/tlsmgr"
)

const (
	// maxCertificates bounds the series of expiry, since tenants can add names.
	maxCertificates = 1000
	maxScrapes      = 8 // at once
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

// Store reports how far behind its store a node may be.
func (r *Registry) Store(staleness func() time.Duration) {
	r.factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "txco_store_staleness_seconds", Help: "Time since the node was known to have every change of its fleet."},
		func() float64 { return staleness().Seconds() })
}

// Handler serves /metrics and /healthz. It may be called once.
func (r *Registry) Handler(draining func() bool) http.Handler {
	r.factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "txco_draining", Help: "1 while new connections are turned away."}, func() float64 {
		if draining() {
			return 1
		}
		return 0
	})
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(r.all, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	// For any method: HAProxy checks with OPTIONS.
	mux.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) {
		if draining() {
			http.Error(w, "draining", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	return mux
}
