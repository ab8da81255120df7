package outbound

// This file holds the slow path, which all Services share. It is an internal listener that asks the sidecar about each
// attempt, by ext_proc. The sidecar fails the call, holds it, or names a cluster: the Service's pods, or one that leads
// to any address. If the attempt is undelivered, the router of the outbound or gateway listener makes the next one.

import (
	"strings"
	"time"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	filterstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/set_filter_state/v3"
	processorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	httpstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/set_filter_state/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	metadatav3 "github.com/envoyproxy/go-control-plane/envoy/type/metadata/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/envoy/internal/hop"
	"github.com/lameduck-mesh/lameduck/envoy/internal/pb"
	"github.com/lameduck-mesh/lameduck/internal/loss"
	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

const askFilter = "ask-sidecar"

func (c builder) addSlowPath(r *envoy.Resources) {
	l := pb.InternalListener(envoy.SlowPath)
	l.DrainType = listenerv3.Listener_MODIFY_ONLY // the pod's own drain must not close its calls' connections
	l.BypassOverloadManager = true                // another listener has already accepted these requests
	// With a small buffer, an upload that is held stalls at its client, and does not fill Envoy's memory.
	l.PerConnectionBufferLimitBytes = pb.U32(hop.SmallBuffer)
	l.FilterChains = []*listenerv3.FilterChain{pb.HTTPChain(c.slowPathManager())}
	r.Listeners = append(r.Listeners, l)
	r.Clusters = append(r.Clusters, c.slowPathCluster())
	r.Clusters = append(r.Clusters, c.addressClusters()...)
	r.Routes = append(r.Routes, c.slowPathRoutes())
}

// slowPathCluster returns the cluster that leads to the slow path, which every retry uses. Its upstream HTTP filters
// replace the router's.
func (c builder) slowPathCluster() *clusterv3.Cluster {
	cluster := pb.StaticCluster(envoy.SlowPath, pb.Endpoint(pb.InternalAddress(envoy.SlowPath)))
	cluster.AltStatName = envoy.CallsStats
	cluster.PerConnectionBufferLimitBytes = pb.U32(hop.SmallBuffer)
	options := c.SharedHTTP(pb.AppIdleTimeout, c.Windows().FromApp)                          // this hop has no latency
	options.GetUseDownstreamProtocolConfig().Http2ProtocolOptions.HpackTableSize = pb.U32(0) // ReadCall says why
	options.HttpFilters = []*hcmv3.HttpFilter{
		pb.MutateRequest(
			pb.Mutate(pb.SetHeader(traffic.MarkHeader, hop.Mark(envoy.InsideName))),
			pb.Mutate(pb.SetHeader(envoy.CallHeader, hop.RouteName)),
			pb.Mutate(pb.AppendHeader(envoy.AttemptHeader, envoy.AttemptFormat)),
		),
		pb.UpstreamCodec(),
	}
	cluster.TypedExtensionProtocolOptions = map[string]*anypb.Any{pb.HTTPOptionsKey: pb.Pack(options)}
	return cluster
}

func (c builder) slowPathManager() *hcmv3.HttpConnectionManager {
	manager := c.ConnectionManager(envoy.SlowPath, envoy.SlowPath)
	manager.DelayedCloseTimeout = pb.Never()
	// A pod that is called by address must have one of the identities that the sidecar returned.
	identities := pb.FilterState("envoy.network.upstream_subject_alt_names", pb.FromMetadata(envoy.IdentitiesKey))
	identities.SkipIfEmpty = true
	identities.GetFormatString().OmitEmptyValues = true
	state := &httpstatev3.Config{OnRequestHeaders: []*filterstatev3.FilterStateValue{identities, poolOfClient()}}
	echo := "%RESP(" + traffic.UndeliveredHeader + ")%"
	manager.HttpFilters = append(c.NamePod(),
		pb.MutateResponse(pb.Mutate(pb.ReplaceHeader(traffic.UndeliveredHeader, envoy.InsideName+" "+echo))),
		hop.LingerFilter(),
		// The incoming mark says whether the client's connection is new, so it becomes the end of each outgoing mark.
		hop.SaveMarkEnd("%REQ("+traffic.MarkHeader+")%"),
		askAboutCall(),
		pb.HTTPFilter("state", state),
		pb.Router(
			hop.MarkAttempt(pb.RemoveHeader(traffic.MarkHeader), pb.RemoveHeader(envoy.CallHeader)),
			hop.SayWhoCounted(),
			pb.UpstreamCodec(),
		),
	)
	manager.LocalReplyConfig = c.slowPathFailures()
	manager.AccessLog = []*accesslogv3.AccessLog{hop.AbandonedCalls()}
	return manager
}

func askAboutCall() *hcmv3.HttpFilter {
	question := hop.QuestionToSidecar(envoy.CallHeader, envoy.AttemptHeader)
	question.MessageTimeout = durationpb.New(time.Hour)
	question.ProcessingMode = &processorv3.ProcessingMode{ResponseHeaderMode: processorv3.ProcessingMode_SKIP}
	question.MetadataOptions = &processorv3.MetadataOptions{
		ReceivingNamespaces: &processorv3.MetadataOptions_MetadataNamespaces{Untyped: []string{pb.MetadataKey}},
	}
	return pb.HTTPFilter(askFilter, question)
}

// slowPathFailures gives the slow path's local replies the headers that a pod's would have, so that the outbound or
// gateway listener retries both by one policy.
func (c builder) slowPathFailures() *hcmv3.LocalReplyConfig {
	// 500 and 504 mean that the ext_proc call to the sidecar failed or timed out.
	neverSent := pb.AnyOf(pb.OnFlags("UF", "UH", "NC"), pb.OnStatus(accesslogv3.ComparisonFilter_EQ, 500),
		pb.OnStatus(accesslogv3.ComparisonFilter_EQ, 504), hop.OnBodyTooLarge())
	echo := envoy.InsideName + " " + c.Secret
	padded := hop.Failure(pb.AllOf(neverSent, pb.OnHeader(pb.Not(hop.IsGRPC()))), loss.NoPod, echo)
	padded.BodyFormatOverride = hop.PaddedBody()
	return &hcmv3.LocalReplyConfig{Mappers: []*hcmv3.ResponseMapper{
		hop.Failure(pb.OnReset(), loss.Reset, hop.UnansweredEcho(c.Secret)),
		hop.Failure(pb.OnFlags("UPE"), loss.BadAnswer, ""),
		padded,
		hop.Failure(neverSent, loss.NoPod, echo),
	}}
}

func (c builder) slowPathRoutes() *routev3.RouteConfiguration {
	onward := hop.Linger(c.RetryingRoute("", envoy.TriesPerAttempt))
	onward.Name = envoy.InsideName
	onward.GetRoute().ClusterSpecifier = &routev3.RouteAction_ClusterHeader{ClusterHeader: envoy.ClusterHeader}
	onward.RequestHeadersToRemove = []string{envoy.CallHeader, envoy.AttemptHeader, envoy.ClusterHeader}
	onward.ResponseHeadersToRemove = nil // the outbound or gateway listener needs the echo to retry
	// This matches a request that onward sent to the last resort, and so back here: every pod is gone or ejected.
	again := pb.HeaderMatches(envoy.CallHeader, pb.Exactly(envoy.InsideName))
	noPod := func(body string, match ...*routev3.HeaderMatcher) *routev3.Route {
		route := hop.TurnBack(hop.EveryPath(match...), 503, loss.NoPod, body)
		route.TypedPerFilterConfig[askFilter] = pb.Disabled()
		return route
	}
	return hop.RouteTable(envoy.SlowPath, hop.VirtualHost(envoy.SlowPath, []string{"*"},
		// A gRPC error's text goes in a header, where envoy.ReadCall would take the padding for a delivery.
		noPod("no pod", again, hop.IsGRPC()),
		noPod("no pod"+strings.Repeat(" ", envoy.UnansweredPadding), again),
		onward,
	))
}

// addressClusters returns the clusters that dial the address that the sidecar chose: one for each kind of traffic, with
// and without TLS.
func (c builder) addressClusters() []*clusterv3.Cluster {
	// Keep idle connections only briefly: kube-proxy picks a pod for each, and nothing tells us when that pod leaves.
	options := c.SharedHTTP(pb.AppIdleTimeout, c.DownloadWindow())
	// These replace the router's filters, since the pod's name comes from the sidecar and not from an endpoint.
	options.HttpFilters = []*hcmv3.HttpFilter{
		pb.MutateRequest(hop.MarkIfNamed(pb.FromMetadata(envoy.PodKey))...),
		hop.SayWhoCounted(),
		pb.UpstreamCodec(),
	}
	address := &metadatav3.MetadataKey{Key: pb.MetadataKey, Path: []*metadatav3.MetadataKey_PathSegment{
		{Segment: &metadatav3.MetadataKey_PathSegment_Key{Key: envoy.AddressKey}},
	}}
	var clusters []*clusterv3.Cluster
	for _, kind := range []envoy.TrafficKind{envoy.Ordinary, envoy.Bulk} {
		cluster := pb.OriginalDestinationCluster(kind.Cluster(envoy.ByAddress))
		cluster.AltStatName = envoy.FallbackStats
		cluster.LbConfig = &clusterv3.Cluster_OriginalDstLbConfig_{
			OriginalDstLbConfig: &clusterv3.Cluster_OriginalDstLbConfig{MetadataKey: address},
		}
		c.TuneForCalls(cluster, kind, options)
		clusters = append(clusters, cluster, c.inTLS(cluster))
	}
	return clusters
}

// inTLS returns a copy of a cluster that always uses mutual TLS.
func (c builder) inTLS(plain *clusterv3.Cluster) *clusterv3.Cluster {
	cluster := proto.CloneOf(plain)
	cluster.Name += envoy.TLSSuffix
	cluster.TransportSocket = c.ClientTLS(nil)
	return cluster
}
