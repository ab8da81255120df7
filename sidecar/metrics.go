package sidecar

import (
	"context"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/exitreport"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy"
)

// metrics are read at each scrape, but for those of drains that have ended.
type metrics struct {
	sidecar    *sidecar
	drains     *prometheus.HistogramVec
	unfinished prometheus.Counter
}

func newMetrics(s *sidecar) *metrics {
	return &metrics{
		sidecar: s,
		drains: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "lameduck_drain_seconds", Help: "Time from the hook to the release.", Buckets: exitreport.DrainBuckets(),
		}, []string{"reason"}),
		unfinished: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "lameduck_unfinished_requests_total", Help: "Requests that were still in flight at a release.",
		}),
	}
}

func (m *metrics) observeExit(exit *exitreport.Exit) {
	m.drains.WithLabelValues(exit.Reason).Observe(exit.Release)
	if exit.Unfinished != nil {
		m.unfinished.Add(float64(*exit.Unfinished))
	}
}

func (m *metrics) handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.drains, m.unfinished, m)
	// A compressor costs more memory than the rest of the scrape.
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true})
}

// Describe says nothing, because a count that cannot be read is left out of a scrape.
func (*metrics) Describe(chan<- *prometheus.Desc) {}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	s := m.sidecar
	emit := func(kind prometheus.ValueType, name, help string, value int64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("lameduck_"+name, help, nil, labels), kind, float64(value))
	}
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	oneIf := map[bool]int64{true: 1}

	if c := s.count(context.Background(), readPatience); c.Counted {
		emit(gauge, "requests_in_flight", "Requests that would hold a drain.", c.Requests, nil)
		emit(gauge, "streams_in_flight", "Open WebSockets, event streams and TCP sessions.", c.Streams, nil)
		emit(gauge, "ejected_endpoints", "Endpoints that this caller has ejected now.", c.stats[envoy.StatEjected], nil)
		emit(counter, "retries_total", "Undelivered requests that were sent again.", c.stats[envoy.StatRetries], nil)
		emit(counter, "too_large_to_retry_total", "Requests whose body was too large to keep for a retry.", c.stats[envoy.StatTooLargeToRetry], nil)
		emit(counter, "ejections_total", "Times that this caller ejected an endpoint.", c.stats[envoy.StatEjections], nil)
		emit(counter, "fallbacks_total", "Attempts that went by the ClusterIP, or without one to an ejected pod.", c.stats[envoy.StatFallbacks], nil)
	}
	state, view := s.proxy.State(), s.link.View()
	emit(counter, "gate_turnbacks_total", "Mesh requests that the gate turned back.", state.TurnedBack, nil)
	emit(counter, "envoy_restarts_total", "Times that Envoy was started again.", max(state.Life-1, 0), nil)
	emit(gauge, "draining", "1 from the hook on.", oneIf[s.drains.snapshot() != nil], nil)
	emit(gauge, "unreachable_replicas", "Control-plane replicas that do not answer.", int64(len(view.Unreachable)), nil)
	if mesh := s.proxy.Current().Mesh; mesh != nil {
		emit(gauge, "certificate_expiry_timestamp_seconds", "When the pod's certificate expires, or 0 with none.", s.expiry.Load(), nil)
		emit(gauge, "certificate_overdue", "1 when the certificate has less than 40% of its life left and cannot be renewed.", oneIf[mesh.Overdue], nil)
		emit(gauge, "strict", "1 while the pod takes only mutual TLS.", oneIf[s.isStrict()], nil)
	}
	for _, word := range []proxy.FilterState{proxy.FilterLoading, proxy.FilterOn, proxy.FilterOff, proxy.FilterFailed} {
		emit(gauge, "filter_state", "1 for the filter's present state.", oneIf[word == state.Filter], prometheus.Labels{"state": string(word)})
	}
}
