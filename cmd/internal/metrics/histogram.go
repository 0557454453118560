package metrics

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// A run takes a microsecond if it only computes, and seconds if it waits on an op.
var runBuckets = [...]float64{.00001, .0001, .001, .005, .025, .1, .25, 1, 2.5, 10}

// histogram counts durations in runBuckets. Unlike Prometheus's own, it adds many equal durations in one step.
type histogram struct {
	counts [len(runBuckets) + 1]atomic.Uint64
	sum    atomic.Int64 // in nanoseconds
}

func (h *histogram) observe(count int, took time.Duration) {
	bucket, _ := slices.BinarySearch(runBuckets[:], took.Seconds())
	h.counts[bucket].Add(uint64(count))
	h.sum.Add(int64(count) * int64(took))
}

func (h *histogram) metric(desc *prometheus.Desc, labels ...string) prometheus.Metric {
	var total uint64
	buckets := make(map[float64]uint64, len(runBuckets))
	for i, bound := range runBuckets {
		total += h.counts[i].Load()
		buckets[bound] = total
	}
	total += h.counts[len(runBuckets)].Load()
	return prometheus.MustNewConstHistogram(desc, total, time.Duration(h.sum.Load()).Seconds(), buckets, labels...)
}
