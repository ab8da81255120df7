package envoy

import (
	"net/netip"
	"time"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	tometadatav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_to_metadata/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

// addPort puts a listener in front of one of the app's ports.
func (c Config) addPort(r *Resources, port Port) {
	name := "app/" + port.Listen.String()
	l := listener(name, port.Listen)
	if len(c.Capture) > 0 {
		// The capture listener accepts for it.
		l.BindToPort, l.ConnectionBalanceConfig = wrapperspb.Bool(false), nil
	} else {
		paceSlowReaders(l)
	}
	if port.Protocol == routing.Sniff {
		sniff(l)
	}
	c.addApp(r, l, staticCluster(name, endpoint(socketAddress(port.App))), port)
}

// addInboundCapture takes what nftables redirects. It hands a connection to the
// listener of its port, and sniffs those for ports that nobody declared.
func (c Config) addInboundCapture(r *Resources) {
	const name = "inbound-sniff"
	addresses := onEachFamily(c.Capture, netip.IPv4Unspecified(), netip.IPv6Unspecified(), podspec.InboundPort)
	l := listener("inbound", addresses[0], addresses[1:]...)
	l.UseOriginalDst = wrapperspb.Bool(true)
	l.FilterChains = []*listenerv3.FilterChain{toSniffer(name)}
	paceSlowReaders(l)
	inner, toInner := sniffer(name)
	r.Listeners, r.Clusters = append(r.Listeners, l), append(r.Clusters, toInner)
	c.addApp(r, inner, originalDestinationCluster("app/any"), Port{Protocol: routing.Sniff})
}

// paceSlowReaders keeps little unsent data in the kernel. Envoy then sees a slow
// reader's progress, counts its request for longer, and does not take it for stalled.
func paceSlowReaders(l *listenerv3.Listener) {
	l.SocketOptions = append(l.SocketOptions, socketOption("TCP_NOTSENT_LOWAT", unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, 16<<10))
}

func (c Config) addApp(r *Resources, l *listenerv3.Listener, app *clusterv3.Cluster, port Port) {
	c.tuneForApp(app)
	protocol := port.Protocol
	if protocol != routing.TCP {
		chain := httpChain(c.inboundManager(app.GetName()))
		if protocol == routing.Sniff {
			chain.FilterChainMatch = &listenerv3.FilterChainMatch{ApplicationProtocols: sniffedHTTP()}
		}
		l.FilterChains = append(l.FilterChains, chain)
		r.Routes = append(r.Routes, c.inboundRoutes(app.GetName(), port))
	}
	if protocol != routing.HTTP {
		l.FilterChains = append(l.FilterChains, &listenerv3.FilterChain{Name: "tcp", Filters: countedTCP(tcpProxy(app.GetName()))})
	}
	c.serveTLS(l)
	c.acceptMutualTLS(l, port)
	r.Listeners, r.Clusters = append(r.Listeners, l), append(r.Clusters, app)
}

func (c Config) tuneForApp(app *clusterv3.Cluster) {
	app.AltStatName = "app"
	// An app that is slow to accept is not dead.
	app.ConnectTimeout = durationpb.New(30 * time.Second)
	// A body that the app leaves unread waits here. In the caller's socket it would look like a dead pod.
	app.PerConnectionBufferLimitBytes = u32(maxRetriedBody + 1<<20)
	app.TypedExtensionProtocolOptions = map[string]*anypb.Any{httpOptionsKey: Pack(upstreamHTTP(closeFirst))}
	if len(c.Capture) > 0 {
		app.UpstreamBindConfig = &corev3.BindConfig{SocketOptions: []*corev3.SocketOption{
			socketOption("SO_PRIORITY", unix.SOL_SOCKET, unix.SO_PRIORITY, podspec.AppPriority),
		}}
	}
}

// drainable makes a connection manager one whose traffic is counted and drained.
func (c Config) drainable(manager *hcmv3.HttpConnectionManager) {
	// The release shortens this timeout, so there has to be one.
	manager.CommonHttpProtocolOptions.IdleTimeout = durationpb.New(24 * time.Hour)
	// The default puts 5 s between the two GOAWAYs, and before closing an idle HTTP/1 connection.
	manager.DrainTimeout = durationpb.New(100 * time.Millisecond)
	// Envoy has one timer for a stalled reader and for a client that is expected to close first. With
	// none, a caller that is still uploading would get a reset in place of its turn-back.
	manager.DelayedCloseTimeout = durationpb.New(c.Settings.CloseWait)
	manager.AccessLog = c.httpCounters()
	manager.AccessLogOptions = &hcmv3.HttpConnectionManager_HcmAccessLogOptions{FlushAccessLogOnNewRequest: true, AccessLogFlushInterval: durationpb.New(TraceEvery)}
	if c.Settings.Filter {
		manager.HttpFilters = append(manager.HttpFilters, filterSlot(countPlugin))
	}
}

func (c Config) inboundManager(routes string) *hcmv3.HttpConnectionManager {
	manager := connectionManager(inboundStats, routes)
	// The route removes the mark before a failed dial needs it.
	manager.HttpFilters = []*hcmv3.HttpFilter{httpFilter("envoy.filters.http.header_to_metadata", &tometadatav3.Config{
		RequestRules: []*tometadatav3.Config_Rule{{
			Header:          traffic.MarkHeader,
			OnHeaderPresent: &tometadatav3.Config_KeyValuePair{MetadataNamespace: metadataKey, Key: "mark"},
		}},
	})}
	c.drainable(manager)
	manager.HttpFilters = append(manager.HttpFilters, router())
	// Of all the ways in which Envoy can fail a request, only a failed dial proves that the app never saw it.
	manager.LocalReplyConfig = &hcmv3.LocalReplyConfig{Mappers: []*hcmv3.ResponseMapper{{
		Filter: &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_ResponseFlagFilter{
			ResponseFlagFilter: &accesslogv3.ResponseFlagFilter{Flags: []string{"UF"}},
		}},
		HeadersToAdd: []*corev3.HeaderValueOption{setHeader(traffic.UndeliveredHeader, "%DYNAMIC_METADATA("+metadataKey+":mark)%")},
	}}}
	return manager
}

func (c Config) inboundRoutes(app string, port Port) *routev3.RouteConfiguration {
	var routes []*routev3.Route
	if len(c.Names) > 0 {
		own := []string{traffic.AnyPod + " "}
		for _, name := range c.Names {
			own = append(own, name+" ")
		}
		match := everyPath(hasHeader(traffic.MarkHeader), not(headerMatches(traffic.MarkHeader, startsWith(own...))))
		routes = append(routes, turnBack(match, 503, "this is not the pod that you called\n"))
	}
	// No connect-failure here: its flag would outlive the retry, and mark a later reset as undelivered.
	toApp := forward(app, &routev3.RetryPolicy{RetryOn: "refused-stream", NumRetries: u32(2)})
	toApp.RequestHeadersToRemove = []string{traffic.MarkHeader}
	if stage, _ := c.stage(port); stage == Strict {
		routes = append(routes, refusePlain(port, toApp)...)
	}
	return routeTable(app, virtualHost("app", []string{"*"}, append(routes, toApp)...))
}

// turnBack answers a request itself, and tells a mesh caller that it was undelivered.
func turnBack(match *routev3.RouteMatch, status uint32, body string) *routev3.Route {
	route := answer(match, status, body)
	route.ResponseHeadersToAdd = []*corev3.HeaderValueOption{setHeader(traffic.UndeliveredHeader, "%REQ("+traffic.MarkHeader+")%")}
	return route
}
