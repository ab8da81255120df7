package inbound

// This file hands an outside caller's request to a peer, since that caller would not try another pod itself.
//
// While the pod serves, the app is tried first, and the peers only if it refuses the connection. From the cut-off on
// the peers come first, and the app gets what none of them takes. A request that is handed off has a mark, so a peer
// that is leaving turns it back, and never hands it on.

import (
	"regexp"
	"slices"
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/envoy/internal/hop"
	"github.com/lameduck-mesh/lameduck/envoy/internal/pb"
	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/loss"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

const (
	peersSuffix = "|peers"
	// orPeersSuffix names a copy of the app's cluster together with the peers.
	orPeersSuffix = "|or-peers"
	// peersCauseHeader holds a copy of a peer's loss.Header. The route removes loss.Header from every response, in case
	// the app set it, and restores it from this copy.
	peersCauseHeader = "x-lameduck-cause"
)

// handOffClusters returns the peers' cluster, and for each of the app's clusters a composite cluster that tries the app
// and the peers in turn.
func (c builder) handOffClusters(app string, port envoy.Port, from client) []*clusterv3.Cluster {
	peers := c.peersCluster(app+peersSuffix, port.Peers)
	toPeers := slices.Repeat([]string{peers.GetName()}, protocol.MaxPeers)
	withPeers := func(own string, order ...[]string) *clusterv3.Cluster {
		cluster := hop.CompositeCluster(own+orPeersSuffix, slices.Concat(order...))
		cluster.AltStatName = "hand-off"
		cluster.ConnectionPoolPerDownstreamConnection = true
		options := c.UpstreamHTTP(pb.AppIdleTimeout)
		options.OutlierDetection = hop.EjectOn(c.Undelivered())
		options.HttpFilters = []*hcmv3.HttpFilter{c.markForPeer(from), savePeersCause(), pb.UpstreamCodec()}
		cluster.TypedExtensionProtocolOptions = map[string]*anypb.Any{pb.HTTPOptionsKey: pb.Pack(options)}
		return cluster
	}
	late := classCluster(envoy.Latecomers, app)
	clusters := []*clusterv3.Cluster{peers, withPeers(late, toPeers, []string{late})}
	ownClusters := []string{classCluster(envoy.Streams, app), classCluster(envoy.Requests, app), app + singleUseSuffix}
	for _, own := range ownClusters {
		// The app is also tried last, so that if every peer is ejected the client gets the app's failure.
		clusters = append(clusters, withPeers(own, []string{own}, toPeers, []string{own}))
	}
	return clusters
}

func (c builder) peersCluster(name string, peers []protocol.Peer) *clusterv3.Cluster {
	var endpoints []routing.Endpoint
	var identities []string
	for _, peer := range peers {
		endpoints = append(endpoints, peer.Endpoint())
		identities = append(identities, peer.Identity)
	}
	cluster := pb.StaticCluster(name)
	cluster.LoadAssignment = envoy.Endpoints(name, endpoints)
	cluster.AltStatName = string(envoy.HandedOff)
	envoy.EjectAtOnce(cluster)
	c.CallWithTLS(cluster, slices.Compact(identities))
	c.TuneForCalls(cluster, envoy.Bulk, c.SharedHTTP(pb.AppIdleTimeout, c.DownloadWindow()))
	return cluster
}

// markForPeer sets the mark on attempts that go to a peer. The app's endpoint has no name, so attempts to it get no
// mark. For an untrusted client it also sets hop.ClientHeader, so that the peer does not trust the request either.
func (c builder) markForPeer(from client) *hcmv3.HttpFilter {
	forPeer := func(name, value string) []*mutationv3.HeaderMutation {
		return []*mutationv3.HeaderMutation{
			pb.RemoveHeader(name),
			pb.Mutate(pb.SetHeader(name, hop.EndpointName)),
			pb.Mutate(pb.ReplaceHeader(name, value)),
		}
	}
	mutations := forPeer(traffic.MarkHeader, hop.EndpointName+hop.HandOffWord+c.Secret)
	if from == untrusted {
		mutations = append(mutations, forPeer(hop.ClientHeader, string(untrusted))...)
	}
	return pb.MutateRequest(mutations...)
}

// savePeersCause copies loss.Header to peersCauseHeader if the response echoes the mark, and so is from a peer's Envoy.
func savePeersCause() *hcmv3.HttpFilter {
	return pb.MutateResponse(
		pb.Mutate(pb.SetHeader(peersCauseHeader, "%RESP("+traffic.UndeliveredHeader+"):1%")),
		pb.Mutate(pb.ReplaceHeader(peersCauseHeader, "%RESP("+loss.Header+")%")),
	)
}

// mayBeHandedOff matches outside requests, except those for the path of a readiness probe.
func mayBeHandedOff(port envoy.Port) pb.AllHeaders {
	headers := pb.AllHeaders{pb.Not(pb.HasHeader(traffic.MarkHeader))}
	if len(port.OwnPaths) > 0 {
		headers = append(headers, pb.Not(hasPath(port.OwnPaths)))
	}
	return headers
}

// orToPeers returns a route that tries one of the app's clusters first, and retries on the peers.
func (c builder) orToPeers(own string, port envoy.Port, headers ...*routev3.HeaderMatcher) *routev3.Route {
	route := c.RetryingRoute("", protocol.MaxPeers+2)
	route.Name = envoy.HandOffRoute
	route.Match.Headers = slices.Concat(mayBeHandedOff(port), headers)
	route.GetRoute().ClusterSpecifier = hop.ByAttempt(own, own+orPeersSuffix)
	route.GetRoute().RetryPolicy.RefreshClusterOnRetry = true
	// An app may copy loss.Header from the response to its own call. Keep the header only if a peer's Envoy set it.
	route.ResponseHeadersToRemove = append(route.ResponseHeadersToRemove, loss.Header)
	route.ResponseHeadersToAdd = []*corev3.HeaderValueOption{pb.SetHeader(loss.Header, "%RESP("+peersCauseHeader+")%")}
	return route
}

// handOffRoutes returns the routes for outside requests that are not probes.
func (c builder) handOffRoutes(app string, port envoy.Port) []*routev3.Route {
	if c.Gate == drain.GateCutOff {
		late := c.orToPeers(classCluster(envoy.Latecomers, app), port)
		late.GetRoute().ClusterSpecifier = &routev3.RouteAction_Cluster{
			Cluster: classCluster(envoy.Latecomers, app) + orPeersSuffix,
		}
		late.GetRoute().RetryPolicy.NumRetries = pb.U32(protocol.MaxPeers)
		return hop.WithLargeBodies(late)
	}
	var routes []*routev3.Route
	for _, stream := range c.Streams() {
		routes = append(routes, c.orToPeers(classCluster(envoy.Streams, app), port, stream...))
	}
	onNewConnection := forSingleUse(c.orToPeers(app+singleUseSuffix, port, hop.IsNewHere()))
	routes = append(routes, hop.WithLargeBodies(onNewConnection)...)
	return append(routes, hop.WithLargeBodies(c.orToPeers(classCluster(envoy.Requests, app), port))...)
}

// hasPath matches a request for any of the paths, with any query.
func hasPath(paths []string) *routev3.HeaderMatcher {
	quoted := make([]string, len(paths))
	for i, path := range paths {
		quoted[i] = regexp.QuoteMeta(path)
	}
	return pb.HeaderMatches(":path", pb.Matches(`(?:`+strings.Join(quoted, "|")+`)(?:\?\C*)?`))
}
