package envoy

import (
	"net/netip"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	httpauthv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	tcpauthv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/ext_authz/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/lameduck-mesh/lameduck/internal/filter/traffic"
	"github.com/lameduck-mesh/lameduck/internal/wire"
)

const (
	// destinationHeader holds the address that the app dialled, which picks the route whatever Host says.
	destinationHeader = "x-lameduck-destination"
	// byClusterIP carries calls to Services that this Envoy does not hold.
	byClusterIP    = "cluster-ip"
	byClusterIPTCP = "cluster-ip-tcp"
	lookupFilter   = "lookup"

	// LookupTimeout bounds the sidecar's look-up of a Service at its first call.
	LookupTimeout = 500 * time.Millisecond
)

// addOutbound takes the app's calls to ClusterIPs. Its filter chains never
// change, since that would close their connections; only the matchers do.
//
// A call to a Service that Envoy does not hold goes by the ClusterIP, after
// telling the sidecar, which fetches the Service for the calls that follow. That
// needs neither the control plane nor Envoy's main thread.
func (p Proxy) addOutbound(r *Resources, services []service) {
	const name, innerName = "outbound", "outbound-sniff"
	chains := []*listenerv3.FilterChain{httpChain(p.outboundManager(name)), knownTCP(), unknownTCP()}

	addresses := onEachFamily(p.Capture, netip.MustParseAddr("127.0.0.1"), netip.IPv6Loopback(), wire.OutboundPort)
	outer := listener(name, addresses[0], addresses[1:]...)
	outer.ListenerFilters = []*listenerv3.ListenerFilter{originalDestination()}
	outer.FilterChains = append([]*listenerv3.FilterChain{toSniffer(innerName)}, chains...)
	outer.FilterChainMatcher = byDeclaredProtocol(p.PortTable, services)

	inner, toInner := sniffer(innerName)
	inner.FilterChains, inner.FilterChainMatcher = chains, bySniffedProtocol(services)
	// The pod's own drain must not tell the app's outbound connections to close.
	outer.DrainType, inner.DrainType = listenerv3.Listener_MODIFY_ONLY, listenerv3.Listener_MODIFY_ONLY

	http, tcp := originalDestinationCluster(byClusterIP), originalDestinationCluster(byClusterIPTCP)
	http.AltStatName, tcp.AltStatName = fallbackStats, "passthrough"
	options := upstreamHTTP(closeFirst)
	// Here the look-up sets the mark, which the router's own filter would take off.
	options.HttpFilters = []*hcmv3.HttpFilter{upstreamCodec()}
	p.tuneForCalls(http, wire.HTTP, options)
	tcp.ConnectTimeout = http.GetConnectTimeout()

	r.Listeners = append(r.Listeners, outer, inner)
	r.Clusters = append(r.Clusters, toInner, http, tcp)
	r.Routes = append(r.Routes, p.outboundRoutes(name, services))
}

func (p Proxy) outboundManager(routes string) *hcmv3.HttpConnectionManager {
	manager := connectionManager("outbound", routes,
		removeHeader(traffic.MarkHeader), mutate(setHeader(destinationHeader, "%DOWNSTREAM_LOCAL_ADDRESS%")))
	// The pod that is called adds our address.
	manager.SkipXffAppend = true
	// The default of 1 s would cut the end of an answer that the app is slow to read.
	manager.DelayedCloseTimeout = durationpb.New(time.Hour)
	lookup := httpFilter(lookupFilter, &httpauthv3.ExtAuthz{
		Services:            &httpauthv3.ExtAuthz_GrpcService{GrpcService: lookupService()},
		TransportApiVersion: corev3.ApiVersion_V3,
		FailureModeAllow:    true,
		// The sidecar needs only the destination, and should not see the app's secrets.
		AllowedHeaders: &matcherv3.ListStringMatcher{Patterns: []*matcherv3.StringMatcher{exactly(destinationHeader)}},
	})
	lookup.Disabled = true
	manager.HttpFilters = []*hcmv3.HttpFilter{lookup, p.markingRouter()}
	return manager
}

func lookupService() *corev3.GrpcService {
	return &corev3.GrpcService{
		TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{EnvoyGrpc: &corev3.GrpcService_EnvoyGrpc{ClusterName: sidecarCluster}},
		Timeout:         durationpb.New(2 * LookupTimeout),
	}
}

func (p Proxy) outboundRoutes(name string, services []service) *routev3.RouteConfiguration {
	unknown := virtualHost("|unknown", []string{"*"}, p.call(byClusterIP))
	unknown.TypedPerFilterConfig = map[string]*anypb.Any{lookupFilter: Pack(&routev3.FilterConfig{Config: &anypb.Any{}})}
	hosts := []*routev3.VirtualHost{unknown}
	for _, s := range services {
		hosts = append(hosts, virtualHost(s.called, []string{s.called}, p.call(s.called)))
	}
	routes := routeTable(name, hosts...)
	routes.VhostHeader = destinationHeader
	return routes
}

// knownTCP sends a connection to the cluster that is named after its destination.
func knownTCP() *listenerv3.FilterChain {
	return &listenerv3.FilterChain{Name: knownTCPChain, Filters: []*listenerv3.Filter{
		setFilterState(filterState("envoy.tcp_proxy.cluster", "%DOWNSTREAM_LOCAL_ADDRESS%"+tcpSuffix)), redialling(),
	}}
}

func unknownTCP() *listenerv3.FilterChain {
	return &listenerv3.FilterChain{Name: unknownTCPChain, Filters: []*listenerv3.Filter{
		networkFilter("envoy.filters.network.ext_authz", &tcpauthv3.ExtAuthz{
			StatPrefix: lookupFilter, GrpcService: lookupService(), TransportApiVersion: corev3.ApiVersion_V3, FailureModeAllow: true,
		}),
		redialling(),
	}}
}

func redialling() *listenerv3.Filter {
	proxy := tcpProxy(byClusterIPTCP)
	proxy.MaxConnectAttempts = u32(attempts)
	proxy.BackoffOptions = &corev3.BackoffStrategy{BaseInterval: durationpb.New(firstBackOff), MaxInterval: durationpb.New(longestBackOff)}
	return tcpFilter(proxy)
}

// ClusterIPMark is the mark for a call that goes by a ClusterIP.
func ClusterIPMark(secret string) *corev3.HeaderValueOption {
	return setHeader(traffic.MarkHeader, traffic.AnyPod+" "+secret)
}
