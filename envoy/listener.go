package envoy

import (
	"net/netip"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	filterstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/set_filter_state/v3"
	originaldstv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/original_dst/v3"
	tcpproxyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// listener listens on each of the addresses.
func listener(name string, first netip.AddrPort, more ...netip.AddrPort) *listenerv3.Listener {
	l := &listenerv3.Listener{
		Name:    name,
		Address: socketAddress(first),
		// The default is 1 MiB.
		PerConnectionBufferLimitBytes: u32(connectionBuffer),
		// With the default, two sidecars given one address would silently share it.
		EnableReusePort: wrapperspb.Bool(false),
		// Workers that share a socket would otherwise leave most connections to one of them.
		ConnectionBalanceConfig: &listenerv3.Listener_ConnectionBalanceConfig{
			BalanceType: &listenerv3.Listener_ConnectionBalanceConfig_ExactBalance_{
				ExactBalance: &listenerv3.Listener_ConnectionBalanceConfig_ExactBalance{},
			},
		},
	}
	// An address that was left blank means both families.
	l.Address.GetSocketAddress().Ipv4Compat = first.Addr() == netip.IPv6Unspecified() && len(more) == 0
	for _, address := range more {
		additional := &listenerv3.AdditionalAddress{Address: socketAddress(address)}
		l.AdditionalAddresses = append(l.AdditionalAddresses, additional)
	}
	return l
}

// internalListener is one that only Envoy itself can connect to, at internalAddress.
func internalListener(name string) *listenerv3.Listener {
	return &listenerv3.Listener{
		Name:                          name,
		PerConnectionBufferLimitBytes: u32(connectionBuffer),
		ListenerSpecifier: &listenerv3.Listener_InternalListener{
			InternalListener: &listenerv3.Listener_InternalListenerConfig{},
		},
	}
}

func internalAddress(listener string) *corev3.Address {
	return &corev3.Address{Address: &corev3.Address_EnvoyInternalAddress{
		EnvoyInternalAddress: &corev3.EnvoyInternalAddress{
			AddressNameSpecifier: &corev3.EnvoyInternalAddress_ServerListenerName{ServerListenerName: listener},
		},
	}}
}

func listenerFilter(name string, config proto.Message) *listenerv3.ListenerFilter {
	return &listenerv3.ListenerFilter{
		Name:       name,
		ConfigType: &listenerv3.ListenerFilter_TypedConfig{TypedConfig: Pack(config)},
	}
}

func networkFilter(name string, config proto.Message) *listenerv3.Filter {
	return &listenerv3.Filter{Name: name, ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: Pack(config)}}
}

func originalDestination() *listenerv3.ListenerFilter {
	return listenerFilter("envoy.filters.listener.original_dst", &originaldstv3.OriginalDst{})
}

func filterState(key, format string) *filterstatev3.FilterStateValue {
	return &filterstatev3.FilterStateValue{
		Key:   &filterstatev3.FilterStateValue_ObjectKey{ObjectKey: key},
		Value: &filterstatev3.FilterStateValue_FormatString{FormatString: textFormat(format)},
	}
}

func tcpProxy(cluster string) *tcpproxyv3.TcpProxy {
	return &tcpproxyv3.TcpProxy{
		StatPrefix:       tcpStats,
		ClusterSpecifier: &tcpproxyv3.TcpProxy_Cluster{Cluster: cluster},
		// The default ends a session after a silent hour.
		IdleTimeout: never(),
	}
}

func tcpFilter(proxy *tcpproxyv3.TcpProxy) *listenerv3.Filter {
	return networkFilter("envoy.filters.network.tcp_proxy", proxy)
}

func transportSocket(name string, config proto.Message) *corev3.TransportSocket {
	return &corev3.TransportSocket{
		Name:       name,
		ConfigType: &corev3.TransportSocket_TypedConfig{TypedConfig: Pack(config)},
	}
}

// onEachFamily returns v4:port for each of the pod's IPv4 addresses, and v6:port for each of its IPv6 addresses.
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
