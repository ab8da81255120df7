package envoy

// This file holds the order in which a caller tries a request that is undelivered.

import (
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	matchv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/matcher/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	compositev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/clusters/composite/v3"
	previoushostsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/retry/host/previous_hosts/v3"
	httpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const (
	// QuickAttempts is how often a request is tried, unless it waits for a pod.
	QuickAttempts = 16
	// MaxAttempts is how often a request that waits is tried in all.
	MaxAttempts = 96
	// WaitEvery is how many attempts make a round. The last of each goes to the sidecar's waiting room.
	WaitEvery = 4

	waitingRoom = "waiting-room"

	retryUndelivered = "connect-failure,refused-stream,reset-before-request,retriable-headers"
	firstBackOff     = 5 * time.Millisecond
	longestBackOff   = 100 * time.Millisecond
)

// retryingRoute forwards to a cluster, and tries again only requests that were undelivered.
func (c Config) retryingRoute(cluster string, attempts uint32) *routev3.Route {
	previousHosts := Pack(&previoushostsv3.PreviousHostsPredicate{})
	route := forward(cluster, &routev3.RetryPolicy{
		RetryOn:          retryUndelivered,
		RetriableHeaders: []*routev3.HeaderMatcher{c.undelivered()},
		NumRetries:       u32(attempts - 1),
		// Avoid the pods that were tried already: their ejection may not have reached this worker yet.
		RetryHostPredicate: []*routev3.RetryPolicy_RetryHostPredicate{{
			Name:       "envoy.retry_host_predicates.previous_hosts",
			ConfigType: &routev3.RetryPolicy_RetryHostPredicate_TypedConfig{TypedConfig: previousHosts},
		}},
		HostSelectionRetryMaxAttempts: QuickAttempts,
		// The next attempt goes to another pod, so there is little to back off from.
		RetryBackOff: &routev3.RetryPolicy_RetryBackOff{
			BaseInterval: durationpb.New(firstBackOff),
			MaxInterval:  durationpb.New(longestBackOff),
		},
	})
	route.RequestBodyBufferLimit = wrapperspb.UInt64(SmallBody)
	return route
}

// attemptOrder names the cluster of each attempt at a Service. Envoy skips ahead from one that has no host.
//
// The first attempt goes to the pods, or with none to the fallback. So a Service that only kube-proxy knows
// to have pods is reached at once. Each round ends in the waiting room, where the sidecar fails the request,
// lets it go on, or holds it until a pod is ready.
func attemptOrder(either, pods, fallback string) []string {
	order := []string{either, pods, pods, waitingRoom}
	for len(order) < MaxAttempts {
		order = append(order, pods, fallback, pods, waitingRoom)
	}
	return order
}

// compositeCluster sends each attempt at an HTTP request to the next cluster in order.
func (c Config) compositeCluster(name string, order []string) *clusterv3.Cluster {
	config := &compositev3.ClusterConfig{}
	for _, next := range order {
		config.Clusters = append(config.Clusters, &compositev3.ClusterConfig_ClusterEntry{Name: next})
	}
	cluster := customCluster(name, "envoy.clusters.composite", config)
	cluster.TypedExtensionProtocolOptions = map[string]*anypb.Any{httpOptionsKey: Pack(c.ejectingHTTP())}
	return cluster
}

// ejectingHTTP lets only undelivered requests count towards ejection; otherwise the app's own 5xx would.
// The router takes that from the cluster that the route names.
func (c Config) ejectingHTTP() *httpv3.HttpProtocolOptions {
	options := c.upstreamHTTP(appIdleTimeout)
	options.OutlierDetection = &httpv3.HttpProtocolOptions_OutlierDetection{ErrorMatcher: &matchv3.MatchPredicate{
		Rule: &matchv3.MatchPredicate_HttpResponseHeadersMatch{
			HttpResponseHeadersMatch: &matchv3.HttpHeadersMatch{Headers: []*routev3.HeaderMatcher{c.undelivered()}},
		},
	}}
	return options
}

// waitingRoomCluster leads to the sidecar. It is always HTTP/1, of which the sidecar reads only the headers.
func (c Config) waitingRoomCluster() *clusterv3.Cluster {
	cluster := localCluster(waitingRoom, pipeAddress(c.Dir.WaitingRoom()))
	// A waiting upload then stalls at its client, and does not fill Envoy's memory.
	cluster.PerConnectionBufferLimitBytes = u32(16 << 10)
	options := c.upstreamHTTP(appIdleTimeout)
	options.UpstreamProtocolOptions = &httpv3.HttpProtocolOptions_ExplicitHttpConfig_{
		ExplicitHttpConfig: &httpv3.HttpProtocolOptions_ExplicitHttpConfig{
			ProtocolConfig: &httpv3.HttpProtocolOptions_ExplicitHttpConfig_HttpProtocolOptions{},
		},
	}
	cluster.TypedExtensionProtocolOptions = map[string]*anypb.Any{httpOptionsKey: Pack(options)}
	return cluster
}

// localCluster leads to a place inside the caller, whose attempts get a mark and the Service's name.
func localCluster(name string, address *corev3.Address) *clusterv3.Cluster {
	place := endpoint(address)
	place.Metadata = metadata(nameKey, localKey)
	place.Metadata.FilterMetadata[metadataKey].Fields[localKey] = structpb.NewStringValue("true")
	return staticCluster(name, place)
}
