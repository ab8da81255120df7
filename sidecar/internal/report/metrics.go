package report

import (
	"context"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/loss"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/inflight"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/outbound/bodies"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/outbound/waitroom"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy/wasm"
)

// DrainMetrics count the drains that have been released.
type DrainMetrics struct {
	seconds    *prometheus.HistogramVec
	unfinished prometheus.Counter
}

// NewDrainMetrics returns metrics that have counted no drain.
func NewDrainMetrics() *DrainMetrics {
	return &DrainMetrics{
		seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "lameduck_drain_seconds",
			Help:    "Time from the hook to the release.",
			Buckets: statusapi.DrainBuckets(),
		}, []string{"reason"}),
		unfinished: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "lameduck_unfinished_requests_total",
			Help: "Requests that were still in flight at a release.",
		}),
	}
}

// Observe counts one release.
func (m *DrainMetrics) Observe(exit statusapi.Exit) {
	m.seconds.WithLabelValues(exit.Reason).Observe(exit.Release)
	if exit.Unfinished != nil {
		m.unfinished.Add(float64(*exit.Unfinished))
	}
}

// Metrics returns the handler of /metrics, which also serves any other collectors given.
func (r *Reporter) Metrics(drains *DrainMetrics, others ...prometheus.Collector) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(drains.seconds, drains.unfinished, collector{r})
	registry.MustRegister(others...)
	// A compressor costs more memory than the rest of the scrape.
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true})
}

// collector reads the pod at each scrape.
type collector struct{ *Reporter }

// Describe sends nothing, which makes the collector unchecked. A scrape leaves out the metrics that cannot be read.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	out := emitter(metrics)
	counts := c.InFlight.Count(context.Background(), inflight.CountTimeout)
	if counts.Known {
		out.calls(counts)
		out.counter("lameduck_gate_turnbacks_total", "Mesh requests that the gate turned back.",
			c.Filter.TurnedBack()+counts.Stats[envoy.StatTurnedBack])
	}
	if counts.Known && !c.Lifecycle().Config.Uncaptured {
		counts.Streams += int64(len(c.Untouched().Open))
		out.inFlight(counts)
	}
	out.losses(c.Losses())
	out.waits(c.Waits())
	out.counter("lameduck_replays_total",
		"Requests that were sent once more because their pod died before it answered.", c.Replays())
	out.bodies(c.Bodies.Stats())
	out.counter("lameduck_envoy_restarts_total", "Times that Envoy was started again.", max(c.Envoy().Starts-1, 0))
	out.gauge("lameduck_shedding", "1 while new requests are refused for lack of memory.", oneIf(c.Shedding()))
	out.gauge("lameduck_draining", "1 from the hook on.", oneIf(c.Lifecycle().Drain.Number != 0))
	out.gauge("lameduck_unreachable_replicas", "Control-plane replicas that do not answer.",
		int64(len(c.Replicas().Unreachable)))

	if applied := c.Applied(); applied.Pod.Spec != nil {
		identity := applied.UsableIdentity()
		out.gauge(
			"lameduck_certificate_expiry_timestamp_seconds",
			"When the pod's certificate expires, or 0 with none.",
			max(identity.Expiry.Unix(), 0),
		)
		out.gauge("lameduck_certificate_overdue",
			"1 when the certificate has less than 40% of its life left and cannot be renewed.", oneIf(identity.Overdue))
		out.gauge("lameduck_bypassed", "1 while the mesh is off for the pod.", oneIf(c.Bypassed()))
		out.gauge("lameduck_strict", "1 while the pod takes only mutual TLS.", oneIf(applied.Strict()))
	}

	filter := prometheus.NewDesc("lameduck_filter_state", "1 for the filter's present state.", []string{"state"}, nil)
	present := c.Filter.Status()
	for _, status := range []wasm.Status{wasm.Loading, wasm.On, wasm.Off, wasm.Failed} {
		value := float64(oneIf(status == present))
		out <- prometheus.MustNewConstMetric(filter, prometheus.GaugeValue, value, string(status))
	}
}

type emitter chan<- prometheus.Metric

func (out emitter) inFlight(counts inflight.Counts) {
	out.gauge("lameduck_requests_in_flight", "Requests that would hold a drain.", counts.Requests)
	out.gauge("lameduck_streams_in_flight", "Open WebSockets, event streams and TCP sessions.", counts.Streams)
}

func (out emitter) calls(counts inflight.Counts) {
	stats := counts.Stats
	out.gauge("lameduck_ejected_endpoints", "Endpoints that this caller has ejected now.", stats[envoy.StatEjected])
	out.counter("lameduck_retries_total", "Undelivered requests that were sent again.", stats[envoy.StatRetries])
	out.counter("lameduck_too_large_to_retry_total", "Requests whose body was too large to keep for a retry.",
		stats[envoy.StatTooLargeToRetry])
	out.counter("lameduck_hand_offs_total", "Outside requests that were sent to a peer.", counts.Outside().HandedOff)
	out.counter("lameduck_ejections_total", "Times that this caller ejected an endpoint.", stats[envoy.StatEjections])
	out.counter("lameduck_fallbacks_total", "Attempts that went by the ClusterIP.", stats[envoy.StatFallbacks])
}

func (out emitter) waits(waiting int64, outcomes map[waitroom.Outcome]int64) {
	out.gauge("lameduck_waiting_requests", "This pod's calls that are waiting for a pod.", waiting)
	const help = "Calls that found no pod, by what became of them."
	waits := prometheus.NewDesc("lameduck_pod_waits_total", help, []string{"outcome"}, nil)
	for outcome, count := range outcomes {
		out <- prometheus.MustNewConstMetric(waits, prometheus.CounterValue, float64(count), string(outcome))
	}
}

func (out emitter) losses(totals map[loss.Kind]int64) {
	const help = "Requests that lameduck failed: this pod's calls to a Service, or with none its own outside callers'."
	failures := prometheus.NewDesc("lameduck_failures_total", help, []string{"target", "cause"}, nil)
	for kind, total := range totals {
		out <- prometheus.MustNewConstMetric(failures, prometheus.CounterValue, float64(total),
			kind.Service, string(kind.Cause))
	}
}

func (out emitter) bodies(stats bodies.Stats) {
	out.gauge("lameduck_retry_memory_bytes", "Memory that is reserved for large request bodies.", stats.Reserved)
	out.counter("lameduck_retry_memory_refusals_total",
		"Large request bodies that got too little memory.", stats.Refused)
	out.counter("lameduck_retry_memory_failures_total",
		"Requests whose body got too little memory, and that then got a 503 or no answer.", stats.Failed)
}

func (out emitter) gauge(name, help string, value int64) {
	out.emit(prometheus.GaugeValue, name, help, value)
}

func (out emitter) counter(name, help string, value int64) {
	out.emit(prometheus.CounterValue, name, help, value)
}

func (out emitter) emit(kind prometheus.ValueType, name, help string, value int64) {
	out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), kind, float64(value))
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
