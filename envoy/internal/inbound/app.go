package inbound

// This file holds the clusters that lead from a pod's Envoy to its app, and the routes that choose among them.

import (
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/envoy/internal/hop"
	"github.com/lameduck-mesh/lameduck/envoy/internal/pb"
	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/loss"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

// singleUseSuffix names the copy of the app's cluster whose connections carry one request each.
const singleUseSuffix = "|single-use"

// refusedRetries is how often a request is retried after REFUSED_STREAM. An app sends that if its limit on concurrent
// streams is lower than Envoy assumes on a new connection.
const refusedRetries = 8

// tuneForApp sets the options of the app's base cluster. Raw TCP uses that cluster, and HTTP uses copies of it.
func (c builder) tuneForApp(app *clusterv3.Cluster) {
	app.AltStatName = envoy.TCPStats
	// An app that is slow to accept is not dead.
	app.ConnectTimeout = durationpb.New(30 * time.Second)
	app.PerConnectionBufferLimitBytes = pb.U32(pb.ConnectionBuffer)
	app.UpstreamBindConfig = &corev3.BindConfig{}
	if len(c.Capture) > 0 {
		app.UpstreamBindConfig.SocketOptions = []*corev3.SocketOption{hop.WithPriority(podspec.AppPriority)}
	}
}

// httpCopies returns the copies of the app's cluster that appRoutes refers to: one for each class, and the single-use
// one.
func (c builder) httpCopies(app *clusterv3.Cluster) []*clusterv3.Cluster {
	copyFor := func(class envoy.Class, name string, maxRequests uint32) *clusterv3.Cluster {
		cluster := proto.CloneOf(app)
		cluster.Name = name
		cluster.AltStatName = string(class)
		// Clients that share no connection to the pod share none to the app.
		cluster.ConnectionPoolPerDownstreamConnection = true
		if bind := cluster.GetUpstreamBindConfig(); class != envoy.Streams {
			bind.SocketOptions = append(bind.SocketOptions, hop.WithoutTimeWait())
		}
		options := c.UpstreamHTTP(pb.AppIdleTimeout)
		if maxRequests > 0 {
			options.CommonHttpProtocolOptions.MaxRequestsPerConnection = pb.U32(maxRequests)
		}
		cluster.TypedExtensionProtocolOptions = map[string]*anypb.Any{pb.HTTPOptionsKey: pb.Pack(options)}
		return cluster
	}
	copies := []*clusterv3.Cluster{copyFor(envoy.Requests, app.GetName()+singleUseSuffix, 1)}
	for _, class := range envoy.Classes() {
		copies = append(copies, copyFor(class, classCluster(class, app.GetName()), 0))
	}
	return copies
}

func classCluster(class envoy.Class, app string) string { return app + "|" + string(class) }

// appRoutes returns a virtual host that first turns back the requests that the pod must not take, and then sends each
// other request to the cluster of its class.
func (c builder) appRoutes(app string, port envoy.Port) *routev3.VirtualHost {
	var routes []*routev3.Route
	if stage, _ := c.Stage(port); stage == envoy.Strict {
		routes = append(routes, refusePlain())
	}
	routes = append(routes, c.commonRoutes(app, port)...)
	if len(c.Names) > 0 {
		own := []string{traffic.AnyPod + " "}
		for _, name := range c.Names {
			own = append(own, name+" ")
		}
		match := hop.EveryPath(
			pb.HasHeader(traffic.MarkHeader),
			pb.Not(pb.HeaderMatches(traffic.MarkHeader, pb.StartsWith(own...))),
		)
		routes = append(routes, hop.TurnBack(match, 503, loss.NoPod, "this is not the pod that you called\n"))
	}
	if c.Gate >= drain.GateClosed {
		routes = append(routes, hop.Linger(toApp(envoy.GateCluster, pb.HasHeader(traffic.MarkHeader))))
	}

	for _, probe := range c.Probes() {
		routes = append(routes, withoutClassifier(toApp(classCluster(envoy.Probes, app), probe...)))
	}
	if c.HandsOff(port) {
		routes = append(routes, c.handOffRoutes(app, port)...)
	}
	for _, stream := range c.Streams() {
		routes = append(routes, hop.Linger(toApp(classCluster(envoy.Streams, app), stream...)))
	}
	if c.Gate == drain.GateCutOff {
		routes = append(routes, toApp(classCluster(envoy.Latecomers, app)))
	}
	routes = append(routes, c.requestRoutes(app)...)

	host := hop.VirtualHost(envoy.AppHost, []string{"*"}, routes...)
	if c.HandsOff(port) {
		host.ResponseHeadersToRemove = []string{peersCauseHeader}
	}
	host.VirtualClusters = append(c.commonOrigins(port), c.originCounters(port)...)
	return host
}

// toApp is a route to one of the app's clusters, for the requests that match all the headers.
func toApp(cluster string, headers ...*routev3.HeaderMatcher) *routev3.Route {
	// Do not retry on connect-failure: its response flag would outlive the retry, and a later reset would then be
	// reported as undelivered.
	route := hop.Forward(cluster, &routev3.RetryPolicy{RetryOn: "refused-stream", NumRetries: pb.U32(refusedRetries)})
	route.Match.Headers = headers
	route.RequestHeadersToRemove = []string{traffic.MarkHeader}
	// An app may copy loss.Header from the response to its own call. Remove it, so that the loss is not counted twice.
	route.ResponseHeadersToRemove = append(route.ResponseHeadersToRemove, loss.Header)
	return route
}

// requestRoutes returns the routes for requests that are neither probes nor streams.
func (c builder) requestRoutes(app string) []*routev3.Route {
	// Only an HTTP/1 mesh request that may have a body needs hop.LingerFilter. For the others it would only cost CPU.
	withBody := pb.AllHeaders{
		pb.Not(pb.HeaderMatches(":method", pb.Exactly("GET"))),
		pb.Not(hop.IsHTTP2()),
		pb.HasHeader(traffic.MarkHeader),
	}
	return []*routev3.Route{
		hop.Linger(singleUse(app, append(withBody, hop.IsNewAtCaller())...)),
		hop.Linger(toApp(classCluster(envoy.Requests, app), withBody...)),
		singleUse(app, hop.IsNewAtCaller()),
		singleUse(app, pb.Not(pb.HasHeader(traffic.MarkHeader)), hop.IsNewHere()),
		toApp(classCluster(envoy.Requests, app)),
	}
}

// singleUse returns a route that opens a new connection to the app for each request. It is used for requests that came
// on a new HTTP/1 connection.
//
// An app may close an idle connection at any moment, as nginx does when it reloads, and a request that is sent just
// then is lost. With no mesh, a client that connects for each request never runs that risk.
func singleUse(app string, headers ...*routev3.HeaderMatcher) *routev3.Route {
	return forSingleUse(toApp(app+singleUseSuffix, headers...))
}

// forSingleUse adapts a route that leads to the single-use cluster. It excludes handshakes such as NTLM's, which need
// one connection for several requests. It also adds "Connection: close", so that the app closes first. Otherwise each
// connection would hold one of Envoy's ports in TIME_WAIT.
func forSingleUse(route *routev3.Route) *routev3.Route {
	route.Match.Headers = append(route.Match.Headers, pb.Not(hop.AuthenticatesConnection()))
	route.RequestHeadersToAdd = append(route.RequestHeadersToAdd, pb.SetHeader("connection", "close"))
	return route
}

// gateDestination returns the gate's cluster, which has no endpoints. Envoy counts each request that is routed there,
// and answers it as undelivered.
func gateDestination() *clusterv3.Cluster { return pb.StaticCluster(envoy.GateCluster) }
