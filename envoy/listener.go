package envoy

import (
	"net/netip"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	filterstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/set_filter_state/v3"
	inspectorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/http_inspector/v3"
	originaldstv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/original_dst/v3"
	setstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/set_filter_state/v3"
	tcpproxyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	internalupstreamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/internal_upstream/v3"
	rawbufferv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/raw_buffer/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// sniffTimeout is how long a client of an undeclared port has to speak before its connection is taken for TCP.
const sniffTimeout = time.Second

const httpInspector = "envoy.filters.listener.http_inspector"

// listener listens on each of the addresses.
func listener(name string, first netip.AddrPort, more ...netip.AddrPort) *listenerv3.Listener {
	l := &listenerv3.Listener{
		Name: name, Address: socketAddress(first),
		// With the default, two sidecars given one address would silently share it.
		EnableReusePort: wrapperspb.Bool(false),
		// Workers that share a socket would otherwise leave most connections to one of them.
		ConnectionBalanceConfig: &listenerv3.Listener_ConnectionBalanceConfig{
			BalanceType: &listenerv3.Listener_ConnectionBalanceConfig_ExactBalance_{ExactBalance: &listenerv3.Listener_ConnectionBalanceConfig_ExactBalance{}},
		},
	}
	// An address that was left blank means both families.
	l.Address.GetSocketAddress().Ipv4Compat = first.Addr() == netip.IPv6Unspecified() && len(more) == 0
	for _, address := range more {
		l.AdditionalAddresses = append(l.AdditionalAddresses, &listenerv3.AdditionalAddress{Address: socketAddress(address)})
	}
	return l
}

func listenerFilter(name string, config proto.Message) *listenerv3.ListenerFilter {
	return &listenerv3.ListenerFilter{Name: name, ConfigType: &listenerv3.ListenerFilter_TypedConfig{TypedConfig: Pack(config)}}
}

func originalDestination() *listenerv3.ListenerFilter {
	return listenerFilter("envoy.filters.listener.original_dst", &originaldstv3.OriginalDst{})
}

func sniff(l *listenerv3.Listener) {
	l.ListenerFilters = append(l.ListenerFilters, listenerFilter(httpInspector, &inspectorv3.HttpInspector{}))
	// A server that speaks first leaves the client silent.
	l.ListenerFiltersTimeout, l.ContinueOnListenerFiltersTimeout = durationpb.New(sniffTimeout), true
}

func sniffedHTTP() []string { return []string{"http/1.0", "http/1.1", "h2c"} }

// sniffer is a listener inside Envoy, with a cluster of the same name that leads to it.
// A listener sniffs all of its connections or none, so those that need it take this second step.
func sniffer(name string) (*listenerv3.Listener, *clusterv3.Cluster) {
	l := &listenerv3.Listener{
		Name:              name,
		ListenerSpecifier: &listenerv3.Listener_InternalListener{InternalListener: &listenerv3.Listener_InternalListenerConfig{}},
		ListenerFilters:   []*listenerv3.ListenerFilter{originalDestination()},
	}
	sniff(l)
	cluster := staticCluster(name, endpoint(&corev3.Address{Address: &corev3.Address_EnvoyInternalAddress{
		EnvoyInternalAddress: &corev3.EnvoyInternalAddress{
			AddressNameSpecifier: &corev3.EnvoyInternalAddress_ServerListenerName{ServerListenerName: name},
		},
	}}))
	cluster.TransportSocket = transportSocket("envoy.transport_sockets.internal_upstream",
		&internalupstreamv3.InternalUpstreamTransport{TransportSocket: plainSocket()})
	return l, cluster
}

// toSniffer hands a connection on with both of its addresses.
func toSniffer(name string) *listenerv3.FilterChain {
	local := filterState("envoy.filters.listener.original_dst.local_ip", "%DOWNSTREAM_LOCAL_ADDRESS%")
	remote := filterState("envoy.filters.listener.original_dst.remote_ip", "%DOWNSTREAM_REMOTE_ADDRESS%")
	local.SharedWithUpstream, remote.SharedWithUpstream = filterstatev3.FilterStateValue_ONCE, filterstatev3.FilterStateValue_ONCE
	return &listenerv3.FilterChain{Name: "sniff", Filters: []*listenerv3.Filter{setFilterState(local, remote), tcpFilter(tcpProxy(name))}}
}

func filterState(key, format string) *filterstatev3.FilterStateValue {
	return &filterstatev3.FilterStateValue{
		Key: &filterstatev3.FilterStateValue_ObjectKey{ObjectKey: key},
		Value: &filterstatev3.FilterStateValue_FormatString{FormatString: &corev3.SubstitutionFormatString{
			Format: &corev3.SubstitutionFormatString_TextFormatSource{TextFormatSource: inline(format)},
		}},
	}
}

func setFilterState(values ...*filterstatev3.FilterStateValue) *listenerv3.Filter {
	return networkFilter("envoy.filters.network.set_filter_state", &setstatev3.Config{OnNewConnection: values})
}

func tcpProxy(cluster string) *tcpproxyv3.TcpProxy {
	return &tcpproxyv3.TcpProxy{
		StatPrefix: tcpStats, ClusterSpecifier: &tcpproxyv3.TcpProxy_Cluster{Cluster: cluster},
		// The default ends a session after a silent hour.
		IdleTimeout: never(),
	}
}

func tcpFilter(proxy *tcpproxyv3.TcpProxy) *listenerv3.Filter {
	return networkFilter("envoy.filters.network.tcp_proxy", proxy)
}

func transportSocket(name string, config proto.Message) *corev3.TransportSocket {
	return &corev3.TransportSocket{Name: name, ConfigType: &corev3.TransportSocket_TypedConfig{TypedConfig: Pack(config)}}
}

func plainSocket() *corev3.TransportSocket {
	return transportSocket("envoy.transport_sockets.raw_buffer", &rawbufferv3.RawBuffer{})
}

// onEachFamily puts port on v4 or v6 for each family among the pod's addresses.
func onEachFamily(pod []netip.Addr, v4, v6 netip.Addr, port uint16) []netip.AddrPort {
	addresses := make([]netip.AddrPort, len(pod))
	for i, ip := range pod {
		addresses[i] = netip.AddrPortFrom(v6, port)
		if ip.Is4() {
			addresses[i] = netip.AddrPortFrom(v4, port)
		}
	}
	return addresses
}
