package inbound

import (
	"net/netip"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	tometadatav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_to_metadata/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/envoy/internal/hop"
	"github.com/lameduck-mesh/lameduck/envoy/internal/pb"
	"github.com/lameduck-mesh/lameduck/internal/filterapi"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

const saveMarkFilter = "save-mark"

// addPort puts a listener in front of one of the app's ports.
func (c builder) addPort(r *envoy.Resources, port envoy.Port) {
	name := "app/" + port.Listen.String()
	l := pb.Listener(name, port.Listen)
	if len(c.Capture) > 0 {
		// The listener from inboundCapture accepts this port's connections and passes them to this one.
		l.BindToPort = wrapperspb.Bool(false)
		l.ConnectionBalanceConfig = nil
	} else {
		tuneForClients(l)
	}
	c.addApp(r, l, pb.StaticCluster(name, pb.Endpoint(pb.SocketAddress(port.App))), port)
}

// inboundCapture is the listener to which nftables redirects inbound connections. It passes each to the listener of its
// original port. The sidecar adds that listener before it starts to capture the port.
func (c builder) inboundCapture() *listenerv3.Listener {
	addresses := pb.OnEachFamily(c.Capture, netip.IPv4Unspecified(), netip.IPv6Unspecified(), podspec.InboundPort)
	l := pb.Listener("inbound", addresses[0], addresses[1:]...)
	l.UseOriginalDst = wrapperspb.Bool(true)
	l.FilterChains = []*listenerv3.FilterChain{closingChain()}
	tuneForClients(l)
	return l
}

// tuneForClients sets the options of a listener's sockets.
func tuneForClients(l *listenerv3.Listener) {
	l.TcpKeepalive = pb.ClientKeepAlive()
	// Keep little unsent data in the kernel, so that a slow reader's request stays in flight in Envoy's counts for
	// longer.
	lowWater := pb.SocketOption("TCP_NOTSENT_LOWAT", unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, 16<<10)
	l.SocketOptions = append(l.SocketOptions, lowWater)
}

// addApp gives the listener its filter chains to the app, and adds it with the app's routes and clusters.
func (c builder) addApp(r *envoy.Resources, l *listenerv3.Listener, app *clusterv3.Cluster, port envoy.Port) {
	c.tuneForApp(app)
	routes := hop.RouteTable(app.GetName(), c.addWayToApp(r, app, port, trusted))
	forUntrusted := app
	// Without capture, nothing lets Envoy dial from another address than the pod's.
	if len(c.Capture) > 0 {
		forUntrusted = fromUntrustedSource(app, port)
		routes.VirtualHosts = append(routes.VirtualHosts, c.addWayToApp(r, forUntrusted, port, untrusted))
		routes.VhostHeader = hop.ClientHeader
	}
	if port.Protocol != routing.TCP {
		r.Routes = append(r.Routes, routes)
	}

	c.setChains(l, port, func(from client) (chains portChains) {
		if port.Protocol != routing.TCP {
			manager := c.inboundManager(from, routes.GetName(), port)
			if stage, _ := c.Stage(port); stage == envoy.Strict && from != inMeshTLS {
				endAfterRefusal(manager)
			}
			chains.http, chains.http2 = httpChains(manager)
		}
		proxy := hop.TCPProxy(app.GetName())
		if from == untrusted {
			proxy = hop.TCPProxy(forUntrusted.GetName())
		}
		proxy.AccessLog = c.plaintextSessions(from, port)
		chains.tcp = &listenerv3.FilterChain{Name: "tcp", Filters: hop.CountedTCP(proxy)}
		return chains
	})
	r.Listeners = append(r.Listeners, l)
}

// addWayToApp adds the clusters by which one kind of client reaches the app, and returns their virtual host.
func (c builder) addWayToApp(
	r *envoy.Resources,
	app *clusterv3.Cluster,
	port envoy.Port,
	from client,
) *routev3.VirtualHost {
	r.Clusters = append(r.Clusters, app)
	if port.Protocol != routing.TCP {
		r.Clusters = append(r.Clusters, c.httpCopies(app)...)
	}
	if c.HandsOff(port) {
		r.Clusters = append(r.Clusters, c.handOffClusters(app.GetName(), port, from)...)
	}
	host := c.appRoutes(app.GetName(), port)
	if from == untrusted {
		host.Domains = []string{string(untrusted)}
	}
	return host
}

// unfinishedTimeout is how long a client has for a request's headers from their first byte, and for a TLS handshake.
// It is nginx's default.
const unfinishedTimeout = time.Minute

// makeDrainable sets a connection manager up to count its traffic and to be drained.
func (c builder) makeDrainable(manager *hcmv3.HttpConnectionManager) {
	// At the release, the overload manager shortens this timeout to close idle connections. So it must be set.
	manager.CommonHttpProtocolOptions.IdleTimeout = durationpb.New(24 * time.Hour)
	// This limits the wait for a request's headers. The app's own limit cannot, since Envoy forwards only complete
	// headers. The routes turn the timer off. Unlike request_headers_timeout, the overload manager can shorten it.
	manager.StreamIdleTimeout = durationpb.New(unfinishedTimeout)
	// By default this equals StreamIdleTimeout, and would cut off a slow reader.
	manager.StreamFlushTimeout = pb.Never()
	if c.IsShortOfMemory() {
		// The overload manager would react too late to a few hundred clients that each send 1 MiB of headers.
		manager.MaxRequestHeadersKb = pb.U32(64)
	}
	// The default puts 5 s between the two GOAWAYs, and before closing an idle HTTP/1 connection.
	manager.DrainTimeout = durationpb.New(100 * time.Millisecond)
	// This waits for the client to close first, but also cuts off a reader that stalls as long. Zero turns it off.
	manager.DelayedCloseTimeout = durationpb.New(c.Settings.CloseWait)
	manager.AccessLog = append(c.httpTraces(), c.CutCounter())
	manager.AccessLogOptions = &hcmv3.HttpConnectionManager_HcmAccessLogOptions{
		// The traces need an entry at the start of each exchange, and one at intervals.
		FlushAccessLogOnNewRequest: true,
		AccessLogFlushInterval:     durationpb.New(envoy.TraceEvery),
	}
	if c.Settings.Filter {
		manager.HttpFilters = append(manager.HttpFilters, filterSlot(filterapi.CountAny))
	}
}

func (c builder) inboundManager(from client, routes string, port envoy.Port) *hcmv3.HttpConnectionManager {
	early := []*mutationv3.HeaderMutation{
		pb.RemoveHeader(envoy.KeepBodyHeader),
		hop.DescribeInbound(),
	}
	if len(c.Capture) > 0 {
		early = append(early, nameClient(from))
	}
	manager := c.clientManager(from, routes, early...)
	// Save the mark in metadata: the route removes the header before a failed dial needs to echo it.
	manager.HttpFilters = []*hcmv3.HttpFilter{pb.HTTPFilter(saveMarkFilter, &tometadatav3.Config{
		RequestRules: []*tometadatav3.Config_Rule{{
			Header:          traffic.MarkHeader,
			OnHeaderPresent: &tometadatav3.Config_KeyValuePair{MetadataNamespace: pb.MetadataKey, Key: hop.MarkKey},
		}},
	}), hop.LingerFilter()}
	c.makeDrainable(manager)
	if c.Settings.Filter {
		manager.HttpFilters = append(
			manager.HttpFilters,
			filterSlot(filterapi.CountGET),
			filterSlot(filterapi.CountPOST),
		)
	}
	manager.HttpFilters = append(manager.HttpFilters, hop.BodyBudgetFilter(), pb.Router())
	manager.AccessLog = append(manager.AccessLog, c.FailureCounter())
	manager.AccessLog = append(manager.AccessLog, c.ServedLosses())
	manager.AccessLog = append(manager.AccessLog, c.ServedMetrics(port)...)
	manager.AccessLog = append(manager.AccessLog, c.plaintextRequests(from, port)...)
	manager.AccessLog = append(manager.AccessLog, c.AccessLog(envoy.ServedTrace)...)
	manager.LocalReplyConfig = c.AppFailures()
	return manager
}
