package outbound

import (
	"net/netip"
	"strconv"

	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	networkv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/envoy/internal/hop"
	"github.com/lameduck-mesh/lameduck/envoy/internal/pb"
	"github.com/lameduck-mesh/lameduck/internal/loss"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

const (
	// passThrough names the cluster for connections to an HTTP port that turn out not to be HTTP.
	passThrough = "pass-through"
)

// addOutbound adds the listener for the app's captured calls. Its filter chains never change, since that would close
// their connections; only the matcher does.
func (c builder) addOutbound(r *envoy.Resources, services []service) {
	const name = "outbound"
	addresses := pb.OnEachFamily(
		c.Capture,
		netip.MustParseAddr("127.0.0.1"),
		netip.IPv6Loopback(),
		podspec.OutboundPort,
	)
	l := pb.Listener(name, addresses[0], addresses[1:]...)
	l.TcpKeepalive = pb.ClientKeepAlive()
	// The pod's own drain must not tell the app's outbound connections to close.
	l.DrainType = listenerv3.Listener_MODIFY_ONLY
	l.ListenerFilters = []*listenerv3.ListenerFilter{pb.OriginalDestination()}
	hop.Inspect(l, hop.HTTPInspectors()...)

	http := pb.HTTPChain(c.outboundManager(name))
	tcp, tcpInTLS := passOn(passThrough), passOn(passThrough+envoy.TLSSuffix)
	l.FilterChains = []*listenerv3.FilterChain{http, tcp, tcpInTLS}
	notHTTP := byStrictness(c.PortTables, tcpInTLS.GetName(), tcp.GetName())
	l.FilterChainMatcher = hop.ByHTTPVersion(pb.UseChain(http.GetName()), pb.UseChain(http.GetName()), notHTTP).
		GetMatcher()

	cluster := pb.OriginalDestinationCluster(passThrough)
	c.TuneForCalls(cluster, envoy.Bulk, c.UpstreamHTTP(pb.AppIdleTimeout))
	hosts := []*routev3.VirtualHost{c.firstCallsHost()}
	for _, s := range services {
		hosts = append(hosts, c.serviceHost(s, []string{s.called}))
	}
	routes := hop.RouteTable(name, hosts...)
	routes.VhostHeader = hop.DestinationHeader

	r.Listeners = append(r.Listeners, l)
	r.Clusters = append(r.Clusters, cluster, c.inTLS(cluster))
	r.Routes = append(r.Routes, routes)
}

func passOn(cluster string) *listenerv3.FilterChain {
	return &listenerv3.FilterChain{Name: cluster, Filters: []*listenerv3.Filter{pb.TCPFilter(hop.TCPProxy(cluster))}}
}

func (c builder) outboundManager(routes string) *hcmv3.HttpConnectionManager {
	manager := c.ConnectionManager(envoy.OutboundStats, routes,
		pb.RemoveHeader(traffic.MarkHeader),
		pb.RemoveHeader(envoy.KeepBodyHeader),
		pb.Mutate(pb.SetHeader(hop.DestinationHeader, hop.Dialled)),
		hop.DescribeAsFirst(),
	)
	// Any timeout would cut off a response that the app is slow to read, and delay the end of an upgrade by as much.
	manager.DelayedCloseTimeout = pb.Never()
	manager.LocalReplyConfig = hop.CallFailures()
	manager.AccessLog = append(c.CallMetrics(), hop.CallLosses())
	manager.AccessLog = append(manager.AccessLog, c.AccessLog(envoy.CallTrace)...)
	manager.HttpFilters = c.callFilters()
	return manager
}

// byStrictness picks strictChain for the HTTP destinations that require TLS, and otherChain for all the rest.
func byStrictness(tables []routing.PortTable, strictChain, otherChain string) *xdsmatcherv3.Matcher_OnMatch {
	chainFor := func(protocol routing.Protocol) string {
		if protocol == routing.HTTP.Strictly() {
			return strictChain
		}
		return otherChain
	}
	usual := map[uint16]string{}
	exceptions := map[uint16]pb.Choices{}
	for _, table := range tables {
		for port, rule := range table {
			if usual[port] == "" {
				usual[port] = chainFor(rule.Usual)
				exceptions[port] = pb.Choices{}
			}
			for protocol, ips := range rule.Except {
				for _, ip := range ips {
					if chainFor(protocol) != usual[port] {
						exceptions[port][ip.String()] = pb.UseChain(chainFor(protocol))
					}
				}
			}
		}
	}
	ports := pb.Choices{}
	for port, chain := range usual {
		if chain == strictChain || len(exceptions[port]) > 0 {
			ports[strconv.Itoa(int(port))] = pb.Choose(
				&networkv3.DestinationIPInput{},
				exceptions[port],
				pb.UseChain(chain),
			)
		}
	}
	return pb.Choose(&networkv3.DestinationPortInput{}, ports, pb.UseChain(otherChain))
}

// gatewayRoutes returns a gateway's route configuration, which picks the Service by the Host header.
func (c builder) gatewayRoutes(name string, services []service) *routev3.RouteConfiguration {
	var hosts []*routev3.VirtualHost
	taken := map[string]bool{}
	for _, s := range services {
		var domains []string
		for _, host := range s.Hosts {
			// The first Service to claim a host gets it. Envoy would reject the whole table over a duplicate.
			if !taken[host] {
				taken[host] = true
				domains = append(domains, host)
			}
		}
		if len(domains) > 0 {
			hosts = append(hosts, c.serviceHost(s, domains))
		}
	}
	notFound := hop.DirectResponse(hop.EveryPath(), 404, "no Service has this Host\n")
	notFound.ResponseHeadersToAdd = []*corev3.HeaderValueOption{pb.SetHeader(loss.Header, string(loss.BadRequest))}
	unknown := hop.VirtualHost("|unknown", []string{"*"}, notFound)
	routes := hop.RouteTable(name, append(hosts, unknown)...)
	// Clients put the gateway's port in Host.
	routes.IgnorePortInHostMatching = true
	return routes
}
