package envoy

// This file tells HTTP from other traffic.

import (
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	filterstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/set_filter_state/v3"
	inspectorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/http_inspector/v3"
	internalupstreamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/internal_upstream/v3"
	"google.golang.org/protobuf/types/known/durationpb"
)

// SniffTimeout is how long a client of an undeclared port has to speak before its connection is taken for TCP.
const SniffTimeout = time.Second

// inspect adds listener filters that wait for a connection's first bytes.
func inspect(l *listenerv3.Listener, inspectors ...*listenerv3.ListenerFilter) {
	l.ListenerFilters = append(l.ListenerFilters, inspectors...)
	// Go on after the timeout: the client of a server that speaks first sends nothing.
	l.ListenerFiltersTimeout = durationpb.New(SniffTimeout)
	l.ContinueOnListenerFiltersTimeout = true
}

func httpInspector() *listenerv3.ListenerFilter {
	return listenerFilter("envoy.filters.listener.http_inspector", &inspectorv3.HttpInspector{})
}

// sniffedHTTP lists the application protocols that the HTTP inspector reports.
func sniffedHTTP() []string { return []string{"http/1.0", "http/1.1", "h2c"} }

// sniffer is a listener inside Envoy, for its caller to give inspectors, with a cluster of the same name that leads to
// it. A listener sniffs all of its connections or none, so those that need it take this second step.
func sniffer(name string) (*listenerv3.Listener, *clusterv3.Cluster) {
	l := internalListener(name)
	l.ListenerFilters = []*listenerv3.ListenerFilter{originalDestination()}
	cluster := staticCluster(name, endpoint(internalAddress(name)))
	cluster.TransportSocket = transportSocket("envoy.transport_sockets.internal_upstream",
		&internalupstreamv3.InternalUpstreamTransport{TransportSocket: plainSocket()})
	return l, cluster
}

// toSniffer is a filter chain that hands a connection to a sniffer, with its original local and remote addresses.
func toSniffer(name string) *listenerv3.FilterChain {
	local := filterState("envoy.filters.listener.original_dst.local_ip", "%DOWNSTREAM_LOCAL_ADDRESS%")
	remote := filterState("envoy.filters.listener.original_dst.remote_ip", "%DOWNSTREAM_REMOTE_ADDRESS%")
	local.SharedWithUpstream = filterstatev3.FilterStateValue_ONCE
	remote.SharedWithUpstream = filterstatev3.FilterStateValue_ONCE
	return &listenerv3.FilterChain{
		Name:    "sniff",
		Filters: []*listenerv3.Filter{setFilterState(local, remote), tcpFilter(tcpProxy(name))},
	}
}
