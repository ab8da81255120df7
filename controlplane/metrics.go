package controlplane

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/exitreport"
)

// metrics keep the totals of drains, since a pod's last one is over before it is scraped again.
type metrics struct {
	registry   *prometheus.Registry
	drains     *prometheus.HistogramVec
	unfinished prometheus.Counter
	unrouted   prometheus.Histogram
}

func newMetrics(r *replica) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	gauge := func(name, help string, read func() int) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(read()) })
	}
	gauge("lameduck_callers", "Envoys that take endpoints from this replica.", func() int {
		connected, _ := r.cache.Callers()
		return connected
	})
	gauge("lameduck_callers_behind", "Callers that have not acknowledged their latest endpoints.", func() int {
		_, behind := r.cache.Callers()
		return len(behind)
	})
	gauge("lameduck_source_problem", "1 while the services file is bad or a watch is stale.", func() int {
		if r.synced.Load() && r.platform.Problem() != "" {
			return 1
		}
		return 0
	})
	m := &metrics{
		registry: registry,
		drains: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "lameduck_drain_seconds", Help: "Time from the hook to the release. Each replica hears of every drain.", Buckets: exitreport.DrainBuckets(),
		}, []string{"reason"}),
		unfinished: with.NewCounter(prometheus.CounterOpts{
			Name: "lameduck_unfinished_requests_total", Help: "Requests that were still in flight at a release.",
		}),
		unrouted: with.NewHistogram(prometheus.HistogramOpts{
			Name: "lameduck_unrouted_seconds", Help: "Time from a pod's leaving to this replica's last acknowledgement.",
			Buckets: prometheus.ExponentialBuckets(0.001, 3, 11),
		}),
	}
	// A series that first appears at 1 shows no increase, and the first drain would be missed.
	for _, reason := range reasons() {
		m.drains.WithLabelValues(string(reason))
	}
	return m
}

func reasons() []drain.Cause {
	return []drain.Cause{drain.Settle, drain.Guard, drain.QuietPeriod, drain.Deadline}
}

func (m *metrics) observeExit(exit exitreport.Exit) {
	reason := drain.Cause(exit.Reason)
	// A label must not be whatever a pod says.
	if !slices.Contains(reasons(), reason) {
		reason = "other"
	}
	m.drains.WithLabelValues(string(reason)).Observe(exit.Release)
	if exit.Unfinished != nil && *exit.Unfinished > 0 {
		m.unfinished.Add(float64(*exit.Unfinished))
	}
}
