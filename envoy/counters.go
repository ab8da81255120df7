package envoy

import (
	"slices"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	metricsv3 "github.com/envoyproxy/go-control-plane/envoy/config/metrics/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	logdatav3 "github.com/envoyproxy/go-control-plane/envoy/data/accesslog/v3"
	statslogv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stats/v3"
	rbacfilterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/rbac/v3"
	tcpproxyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

const (
	ownStats     = "own"
	inboundStats = "inbound"
	tcpStats     = "tcp"
	// All Services share these names, so that the number of stats does not grow with them.
	callsStats    = "calls"
	podsStats     = "pods"
	fallbackStats = "fallback"
)

// The stats that the sidecar reads. Envoy keeps them itself, so they work without the filter.
const (
	// StatRequests and StatStreams are gauges of the requests and the streams in flight.
	StatRequests = ownStats + ".requests"
	StatStreams  = ownStats + ".streams"
	// StatArrivals counts exchanges that are not probes.
	StatArrivals = ownStats + ".arrivals"
	// StatOutside counts exchanges from outside callers, load balancers' probes included.
	StatOutside = ownStats + ".outside"
	// StatProbes is a gauge of the probes in flight. StatExchanges is a gauge of every kind of exchange, also of
	// those whose headers are still arriving.
	StatProbes    = ownStats + ".probes"
	StatExchanges = "http." + inboundStats + ".downstream_rq_active"
	// StatTCPStarted and StatTCPEnded count the TCP connections that have sent something.
	StatTCPStarted = "tcp_started.rbac.shadow_allowed"
	StatTCPEnded   = ownStats + ".tcp_ended"

	// StatUnsentHTTP and StatUnsentTCP are the bytes for clients that the kernel has not taken yet.
	StatUnsentHTTP = "http." + inboundStats + ".downstream_cx_tx_bytes_buffered"
	StatUnsentTCP  = "tcp." + tcpStats + ".downstream_cx_tx_bytes_buffered"

	// StatWarming counts the clusters that still wait for their endpoints.
	StatWarming = "cluster_manager.warming_clusters"

	// These describe the pod's own calls to Services.
	StatRetries         = "cluster." + callsStats + ".upstream_rq_retry"
	StatTooLargeToRetry = "cluster." + callsStats + ".retry_or_shadow_abandoned"
	StatEjections       = "cluster." + podsStats + ".outlier_detection.ejections_enforced_total"
	StatEjected         = "cluster." + podsStats + ".outlier_detection.ejections_active"
	StatFallbacks       = "cluster." + fallbackStats + ".upstream_rq_total"
)

// statsConfig keeps only what is read, as each other stat costs memory and CPU.
func statsConfig() *metricsv3.StatsConfig {
	kept := []*matcherv3.StringMatcher{startsWith(ownStats + "."), startsWith("wasmcustom.")}
	for _, name := range []string{
		StatExchanges, StatTCPStarted, StatUnsentHTTP, StatUnsentTCP, StatWarming,
		StatRetries, StatTooLargeToRetry, StatEjections, StatEjected, StatFallbacks,
	} {
		kept = append(kept, exactly(name))
	}
	return &metricsv3.StatsConfig{
		UseAllDefaultTags: wrapperspb.Bool(false),
		StatsMatcher: &metricsv3.StatsMatcher{StatsMatcher: &metricsv3.StatsMatcher_InclusionList{
			InclusionList: &matcherv3.ListStringMatcher{Patterns: kept},
		}},
	}
}

// httpCounters are access logs that write nothing and only count. Their filters must classify a request as
// traffic.Rules.Classify does.
func (c Config) httpCounters() []*accesslogv3.AccessLog {
	rules := c.Settings.Rules
	probe := []*routev3.HeaderMatcher{headerMatches(":path", startsWith(traffic.HealthPath))}
	if len(rules.ProbeAgents) > 0 {
		probe = append(probe, headerMatches("user-agent", startsWith(rules.ProbeAgents...)))
	}
	stream := []*routev3.HeaderMatcher{
		hasHeader("upgrade"),
		headerMatches(":path", exactly("")), // only CONNECT has no path
		headerMatches("accept", exactly(traffic.EventStream)),
	}
	if len(rules.StreamPaths) > 0 {
		stream = append(stream, headerMatches(":path", startsWith(rules.StreamPaths...)))
	}
	// Kubelet and Prometheus are no outside callers. Any other probe shows that a load balancer knows the pod.
	inside := []*routev3.HeaderMatcher{
		hasHeader(traffic.MarkHeader),
		headerMatches("user-agent", startsWith("kube-probe/", "Prometheus/")),
	}
	atStart := []*accesslogv3.AccessLogFilter{onLogType(logdatav3.AccessLogType_DownstreamStart)}
	isRequest := noneOf(slices.Concat(stream, probe))
	isStream := append([]*accesslogv3.AccessLogFilter{anyOf(stream)}, noneOf(probe)...)
	return append([]*accesslogv3.AccessLog{
		gauge(StatRequests, allOf(isRequest...)),
		gauge(StatStreams, allOf(isStream...)),
		gauge(StatProbes, anyOf(probe)),
		counter(StatArrivals, allOf(slices.Concat(atStart, noneOf(probe))...)),
		counter(StatOutside, allOf(slices.Concat(atStart, noneOf(inside))...)),
	}, httpTraces(isRequest, isStream, noneOf(inside))...)
}

// countedTCP returns filters that proxy a connection and count it from its first byte, since one that sends nothing
// is a health check. An RBAC shadow rule is the only thing in Envoy that counts that moment.
func countedTCP(proxy *tcpproxyv3.TcpProxy) []*listenerv3.Filter {
	const rbac = "envoy.filters.network.rbac"
	sentData := onMetadata(rbac, "shadow_engine_result")
	ended := counter(StatTCPEnded, allOf(onLogType(logdatav3.AccessLogType_TcpConnectionEnd), sentData))
	proxy.AccessLog = append(tcpTraces(sentData), ended)
	proxy.AccessLogOptions = &tcpproxyv3.TcpProxy_TcpAccessLogOptions{
		AccessLogFlushInterval: durationpb.New(TraceEvery),
	}
	started := &rbacfilterv3.RBAC{StatPrefix: "tcp_started", ShadowRules: &rbacv3.RBAC{Action: rbacv3.RBAC_DENY}}
	return []*listenerv3.Filter{networkFilter(rbac, started), tcpFilter(proxy)}
}

func ownStat(name string) *statslogv3.Config_Stat {
	return &statslogv3.Config_Stat{Name: name[len(ownStats)+1:]}
}

// gauge counts the exchanges that pass the filter, from their start to their end.
func gauge(name string, filter *accesslogv3.AccessLogFilter) *accesslogv3.AccessLog {
	return statsLog(filter, &statslogv3.Config{Gauges: []*statslogv3.Config_Gauge{{
		Stat:       ownStat(name),
		ValueFixed: wrapperspb.UInt64(1),
		AddSubtract: &statslogv3.Config_Gauge_PairedAddSubtract{
			AddLogType: logdatav3.AccessLogType_DownstreamStart,
			SubLogType: logdatav3.AccessLogType_DownstreamEnd,
		},
	}}})
}

// counter counts the log entries that pass the filter.
func counter(name string, filter *accesslogv3.AccessLogFilter) *accesslogv3.AccessLog {
	return statsLog(filter, &statslogv3.Config{
		Counters: []*statslogv3.Config_Counter{{Stat: ownStat(name), ValueFixed: wrapperspb.UInt64(1)}},
	})
}

func statsLog(filter *accesslogv3.AccessLogFilter, config *statslogv3.Config) *accesslogv3.AccessLog {
	config.StatsScope = &typev3.Scope{Prefix: ownStats}
	return &accesslogv3.AccessLog{
		Name:       "envoy.access_loggers.stats",
		Filter:     filter,
		ConfigType: &accesslogv3.AccessLog_TypedConfig{TypedConfig: Pack(config)},
	}
}
