package envoy

// This file names the stats that the sidecar reads. Envoy keeps them itself, so they work without the filter.

import (
	metricsv3 "github.com/envoyproxy/go-control-plane/envoy/config/metrics/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lameduck-mesh/lameduck/envoy/internal/pb"
)

// Class is a kind of exchange that a drain counts separately. The routes send each class to its own copy of the app's
// cluster, and that cluster's stats count it.
type Class string

// The classes. All of a pod's ports share their stats.
const (
	Requests Class = "requests"
	Streams  Class = "streams"
	Probes   Class = "probes"
	// Latecomers are outside requests that came after the drain's cut-off.
	Latecomers Class = "latecomers"
	// HandedOff are outside requests that went to a peer.
	HandedOff Class = "peers"
)

// Classes lists the classes that go to the app, which are all but HandedOff.
func Classes() []Class { return []Class{Requests, Streams, Probes, Latecomers} }

// Active names the gauge of the exchanges that are in flight at the app.
func (c Class) Active() string { return "cluster." + string(c) + ".upstream_rq_active" }

// Pending names the gauge of the exchanges that wait for a connection to the app.
func (c Class) Pending() string { return "cluster." + string(c) + ".upstream_rq_pending_active" }

// Total names the counter of the exchanges that were sent to the app, retries included.
func (c Class) Total() string { return "cluster." + string(c) + ".upstream_rq_total" }

// Retried names the counter of the retries, such as of HTTP/2 streams that the app refused.
func (c Class) Retried() string { return "cluster." + string(c) + ".upstream_rq_retry" }

// The names under which Envoy keeps stats.
const (
	ownStats      = "own"
	InboundStats  = "inbound"
	OutboundStats = "outbound"
	TCPStats      = "tcp"
	GateCluster   = "gate"
	AppHost       = "app"
	InsideStats   = "inside"
	ChecksStats   = "checks"
	KeptStats     = "kept"
	OutsideStats  = "outside"
	MeshStats     = "mesh"
	// CallsStats and FallbackStats are shared by all Services, so that the number of stats does not grow with them.
	CallsStats    = "calls"
	FallbackStats = "fallback"
)

// The other stats.
const (
	// StatExchanges is a gauge of every class of exchange, also of those whose headers are still arriving.
	StatExchanges = "http." + InboundStats + ".downstream_rq_active"
	// StatHTTP2 is a gauge of the clients' HTTP/2 connections.
	StatHTTP2 = "http." + InboundStats + ".downstream_cx_http2_active"
	// StatConnections is a gauge of all inbound HTTP connections. The next two are of the app's outbound calls.
	StatConnections     = "http." + InboundStats + ".downstream_cx_active"
	StatCallConnections = "http." + OutboundStats + ".downstream_cx_active"
	StatCalls           = "http." + OutboundStats + ".downstream_rq_active"
	// StatClusters is a gauge of the clusters.
	StatClusters = "cluster_manager.active_clusters"
	// StatOutside counts exchanges from outside callers, and StatOutsideChecks their health checks.
	StatOutside       = "vhost." + AppHost + ".vcluster." + OutsideStats + ".upstream_rq_total"
	StatOutsideChecks = "vhost." + AppHost + ".vcluster." + ChecksStats + ".upstream_rq_total"
	// StatOutsideKept counts the outside requests that cannot be handed off. StatOutside leaves those out.
	StatOutsideKept = "vhost." + AppHost + ".vcluster." + KeptStats + ".upstream_rq_total"
	// StatMesh counts the exchanges from mesh callers.
	StatMesh = "vhost." + AppHost + ".vcluster." + MeshStats + ".upstream_rq_total"
	// StatFailed counts the exchanges, other than probes, that ended in a server's error.
	StatFailed = ownStats + ".failed"
	// StatCut counts the exchanges that the app ended before the response was complete.
	StatCut = ownStats + ".cut"
	// StatTurnedBack counts the requests that the gate's route turned back. The filter counts its own turn-backs.
	StatTurnedBack = "cluster." + GateCluster + ".upstream_cx_none_healthy"

	// StatTCPStarted and StatTCPEnded count the TCP connections that have sent something.
	StatTCPStarted = "tcp_started.rbac.shadow_allowed"
	StatTCPEnded   = ownStats + ".tcp_ended"
	// StatTCPToApp and StatTCPFromApp count the bytes on those connections.
	StatTCPToApp   = "cluster." + TCPStats + ".upstream_cx_tx_bytes_total"
	StatTCPFromApp = "cluster." + TCPStats + ".upstream_cx_rx_bytes_total"

	// StatUnsentHTTP and StatUnsentTCP are the bytes for clients that the kernel has not taken yet.
	StatUnsentHTTP = "http." + InboundStats + ".downstream_cx_tx_bytes_buffered"
	StatUnsentTCP  = "tcp." + TCPStats + ".downstream_cx_tx_bytes_buffered"

	// StatWarming counts the clusters that still wait for their endpoints.
	StatWarming = "cluster_manager.warming_clusters"
	// StatWarmingListeners counts the listeners that still wait for their routes.
	StatWarmingListeners = "listener_manager.total_listeners_warming"

	// These describe the pod's own calls to Services.
	StatRetries         = "cluster." + CallsStats + ".upstream_rq_retry"
	StatTooLargeToRetry = "cluster." + CallsStats + ".retry_or_shadow_abandoned"
	StatEjections       = "cluster." + CallsStats + ".outlier_detection.ejections_enforced_total"
	StatEjected         = "cluster." + CallsStats + ".outlier_detection.ejections_active"
	StatFallbacks       = "cluster." + FallbackStats + ".upstream_rq_total"
)

// CountStats is a regular expression for reading the counters and gauges without the request metrics.
const CountStats = "^(cluster|http|listener_manager|lost|own|plaintext|tcp|vhost|wasm)"

// statsConfig makes Envoy keep only the stats that the sidecar reads, since each stat costs memory and CPU.
func statsConfig() *metricsv3.StatsConfig {
	names := []string{
		StatExchanges, StatHTTP2, StatOutside, StatOutsideChecks, StatOutsideKept, StatMesh,
		StatConnections, StatCallConnections, StatCalls, StatClusters,
		StatTurnedBack, StatTCPStarted, StatTCPToApp, StatTCPFromApp,
		StatUnsentHTTP, StatUnsentTCP, StatWarming, StatWarmingListeners,
		StatRetries, StatTooLargeToRetry, StatEjections, StatEjected, StatFallbacks,
	}
	for _, class := range append(Classes(), HandedOff) {
		names = append(names, class.Active(), class.Pending(), class.Total(), class.Retried())
	}
	for _, calls := range []Class{CallsStats, FallbackStats} {
		names = append(names, calls.Active(), calls.Pending())
	}
	kept := []*matcherv3.StringMatcher{
		pb.StartsWith(ownStats + "."),
		pb.StartsWith(PlaintextStats + "."),
		pb.StartsWith(LossStats + "."),
		pb.StartsWith("wasmcustom."),
		pb.StartsWith(MetricsScope + "."),
	}
	for _, name := range names {
		kept = append(kept, pb.Exactly(name))
	}
	return &metricsv3.StatsConfig{
		UseAllDefaultTags:       wrapperspb.Bool(false),
		HistogramBucketSettings: []*metricsv3.HistogramBucketSettings{metricsBuckets()},
		StatsMatcher: &metricsv3.StatsMatcher{StatsMatcher: &metricsv3.StatsMatcher_InclusionList{
			InclusionList: &matcherv3.ListStringMatcher{Patterns: kept},
		}},
	}
}

// metricsBuckets are Prometheus' usual ones, in milliseconds.
func metricsBuckets() *metricsv3.HistogramBucketSettings {
	return &metricsv3.HistogramBucketSettings{
		Match:   pb.StartsWith(MetricsScope + "."),
		Buckets: []float64{1, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000},
		// This is the initial size of a histogram, which grows as needed. The default is 100 for each thread.
		Bins: pb.U32(8),
	}
}

// The request metrics are histograms of durations, one for each kind of answer.
const (
	// MetricsScope starts the histograms' names.
	MetricsScope = "metrics"
	// ServedMetric names the histograms of requests to the pod.
	ServedMetric = "served"
	// CallMetric names the histograms of the pod's calls.
	CallMetric = "calls"
	// MetricsTag is the histograms' only tag. Its words are the port or the Service, the HTTP status, and the gRPC
	// status. ServedMetric has a fourth, which is set if the request was turned back. A word that is not set is empty.
	MetricsTag = "kind"
)
