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
		// The capture listener accepts its connections and hands them over.
		l.BindToPort = wrapperspb.Bool(false)
		l.ConnectionBalanceConfig = nil
	} else {
		paceSlowReaders(l)
	}
	if port.Protocol == routing.Sniff {
		sniff(l)
	}
	c.addApp(r, l, staticCluster(name, endpoint(socketAddress(port.App))), port)
}

// addInboundCapture adds the listener to which nftables redirects inbound connections. It hands each to the listener
// of its port, or to a sniffer if the port is not declared.
func (c Config) addInboundCapture(r *Resources) {
	const name = "inbound-sniff"
	addresses := onEachFamily(c.Capture, netip.IPv4Unspecified(), netip.IPv6Unspecified(), podspec.InboundPort)
	l := listener("inbound", addresses[0], addresses[1:]...)
	l.UseOriginalDst = wrapperspb.Bool(true)
	l.FilterChains = []*listenerv3.FilterChain{toSniffer(name)}
	paceSlowReaders(l)
	inner, toInner := sniffer(name)
	r.Listeners = append(r.Listeners, l)
	r.Clusters = append(r.Clusters, toInner)
	c.addApp(r, inner, originalDestinationCluster("app/any"), Port{Protocol: routing.Sniff})
}

// paceSlowReaders keeps little unsent data in the kernel. Envoy then sees a slow
// reader's progress, counts its request for longer, and does not take it for stalled.
func paceSlowReaders(l *listenerv3.Listener) {
	lowWater := socketOption("TCP_NOTSENT_LOWAT", unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, 16<<10)
	l.SocketOptions = append(l.SocketOptions, lowWater)
}

// addApp gives the listener its filter chains to the app's cluster, and adds both.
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
		chain := &listenerv3.FilterChain{Name: "tcp", Filters: countedTCP(tcpProxy(app.GetName()))}
		l.FilterChains = append(l.FilterChains, chain)
	}
	c.serveTLS(l)
	c.acceptMutualTLS(l, port)
	r.Listeners = append(r.Listeners, l)
	r.Clusters = append(r.Clusters, app)
}

func (c Config) tuneForApp(app *clusterv3.Cluster) {
	app.AltStatName = "app"
	// An app that is slow to accept is not dead.
	app.ConnectTimeout = durationpb.New(30 * time.Second)
	// Buffer a body that the app leaves unread. Left in the caller's socket, it would make this pod look dead.
	app.PerConnectionBufferLimitBytes = u32(maxRetriedBody + 1<<20)
	app.TypedExtensionProtocolOptions = map[string]*anypb.Any{httpOptionsKey: Pack(upstreamHTTP(appIdleTimeout))}
	if len(c.Capture) > 0 {
		// The capture rules know Envoy's own connections to the app by this priority.
		app.UpstreamBindConfig = &corev3.BindConfig{SocketOptions: []*corev3.SocketOption{
			socketOption("SO_PRIORITY", unix.SOL_SOCKET, unix.SO_PRIORITY, podspec.AppPriority),
		}}
	}
}

// makeDrainable sets a connection manager up to count its traffic and to be drained.
func (c Config) makeDrainable(manager *hcmv3.HttpConnectionManager) {
	// The release shortens this timeout, so there has to be one.
	manager.CommonHttpProtocolOptions.IdleTimeout = durationpb.New(24 * time.Hour)
	// The default puts 5 s between the two GOAWAYs, and before closing an idle HTTP/1 connection.
	manager.DrainTimeout = durationpb.New(100 * time.Millisecond)
	// Envoy has one timer for a stalled reader and for a client that is expected to close first. With
	// none, a caller that is still uploading would get a reset in place of its turn-back.
	manager.DelayedCloseTimeout = durationpb.New(c.Settings.CloseWait)
	manager.AccessLog = c.httpCounters()
	manager.AccessLogOptions = &hcmv3.HttpConnectionManager_HcmAccessLogOptions{
		// The counters need an entry at the start of each exchange, and the traces need one at intervals.
		FlushAccessLogOnNewRequest: true,
		AccessLogFlushInterval:     durationpb.New(TraceEvery),
	}
	if c.Settings.Filter {
		manager.HttpFilters = append(manager.HttpFilters, filterSlot(countPlugin))
	}
}

func (c Config) inboundManager(routes string) *hcmv3.HttpConnectionManager {
	manager := connectionManager(inboundStats, routes)
	// Save the mark in metadata: the route removes the header before a failed dial needs to echo it.
	manager.HttpFilters = []*hcmv3.HttpFilter{httpFilter("envoy.filters.http.header_to_metadata", &tometadatav3.Config{
		RequestRules: []*tometadatav3.Config_Rule{{
			Header:          traffic.MarkHeader,
			OnHeaderPresent: &tometadatav3.Config_KeyValuePair{MetadataNamespace: metadataKey, Key: "mark"},
		}},
	})}
	c.makeDrainable(manager)
	manager.HttpFilters = append(manager.HttpFilters, router())
	// Of all the ways in which Envoy can fail a request, only a failed dial proves that the app never saw it.
	manager.LocalReplyConfig = &hcmv3.LocalReplyConfig{Mappers: []*hcmv3.ResponseMapper{{
		Filter: &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_ResponseFlagFilter{
			ResponseFlagFilter: &accesslogv3.ResponseFlagFilter{Flags: []string{"UF"}},
		}},
		HeadersToAdd: []*corev3.HeaderValueOption{
			setHeader(traffic.UndeliveredHeader, "%DYNAMIC_METADATA("+metadataKey+":mark)%"),
		},
	}}}
	return manager
}

// inboundRoutes turn back requests that were meant for another pod or that strict TLS refuses, and forward the rest.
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
	route := directResponse(match, status, body)
	echoMark := setHeader(traffic.UndeliveredHeader, "%REQ("+traffic.MarkHeader+")%")
	route.ResponseHeadersToAdd = []*corev3.HeaderValueOption{echoMark}
	return route
}
