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

	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// SniffTimeout is how long a client of an undeclared port has to speak before its connection is taken for TCP.
const SniffTimeout = time.Second

const httpInspector = "envoy.filters.listener.http_inspector"

// sniff makes the listener tell HTTP from other traffic by a connection's first bytes.
func sniff(l *listenerv3.Listener, declared routing.Protocol) {
	l.ListenerFilters = append(l.ListenerFilters, listenerFilter(httpInspector, &inspectorv3.HttpInspector{}))
	awaitFirstBytes(l, declared)
}

// awaitFirstBytes says how long the listener's inspectors wait.
func awaitFirstBytes(l *listenerv3.Listener, declared routing.Protocol) {
	if declared == routing.HTTP {
		// The client speaks first, whenever it likes.
		l.ListenerFiltersTimeout = never()
		return
	}
	// Go on after the timeout: the client of a server that speaks first sends nothing.
	l.ListenerFiltersTimeout = durationpb.New(SniffTimeout)
	l.ContinueOnListenerFiltersTimeout = true
}

// sniffedHTTP lists the application protocols that the HTTP inspector reports.
func sniffedHTTP() []string { return []string{"http/1.0", "http/1.1", "h2c"} }

// sniffer is a listener inside Envoy, with a cluster of the same name that leads to it.
// A listener sniffs all of its connections or none, so those that need it take this second step.
func sniffer(name string) (*listenerv3.Listener, *clusterv3.Cluster) {
	l := internalListener(name)
	l.ListenerFilters = []*listenerv3.ListenerFilter{originalDestination()}
	sniff(l, routing.Sniff)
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
