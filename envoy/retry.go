package envoy

import (
	"time"

	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	headermutationv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_mutation/v3"
	codecv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/upstream_codec/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	previoushostsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/retry/host/previous_hosts/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

const (
	// maxAttempts is how often a request or a connection is tried in all.
	maxAttempts = 16
	// maxRetriedBody is the largest request body that Envoy keeps for a retry.
	maxRetriedBody = 16 << 20

	firstBackOff   = 5 * time.Millisecond
	longestBackOff = 100 * time.Millisecond
)

// serviceRoute forwards to a Service, and retries only requests that were undelivered.
func (c Config) serviceRoute(cluster string) *routev3.Route {
	previousHosts := Pack(&previoushostsv3.PreviousHostsPredicate{})
	route := forward(cluster, &routev3.RetryPolicy{
		RetryOn:          "connect-failure,refused-stream,reset-before-request,retriable-headers",
		RetriableHeaders: []*routev3.HeaderMatcher{c.undelivered()},
		NumRetries:       u32(maxAttempts - 1),
		// Avoid the pods that were tried already: their ejection may not have reached this worker yet.
		RetryHostPredicate: []*routev3.RetryPolicy_RetryHostPredicate{{
			Name:       "envoy.retry_host_predicates.previous_hosts",
			ConfigType: &routev3.RetryPolicy_RetryHostPredicate_TypedConfig{TypedConfig: previousHosts},
		}},
		HostSelectionRetryMaxAttempts: maxAttempts,
		// The next attempt goes to another pod, so there is little to back off from.
		RetryBackOff: &routev3.RetryPolicy_RetryBackOff{
			BaseInterval: durationpb.New(firstBackOff),
			MaxInterval:  durationpb.New(longestBackOff),
		},
	})
	// The default of 1 MiB would cost larger uploads their retry.
	route.RequestBodyBufferLimit = wrapperspb.UInt64(maxRetriedBody)
	return route
}

// undelivered matches a response that echoes this Envoy's mark, which proves that no app saw the request.
func (c Config) undelivered() *routev3.HeaderMatcher {
	return headerMatches(traffic.UndeliveredHeader,
		&matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Suffix{Suffix: " " + c.Secret}})
}

// markingRouter marks each attempt with the name of the pod that it was meant for.
// An endpoint without a sidecar has no name, and gets no mark.
func (c Config) markingRouter() *hcmv3.HttpFilter {
	const name = "%UPSTREAM_METADATA(" + metadataKey + ":" + nameKey + ")%"
	return router(httpFilter("envoy.filters.http.header_mutation", &headermutationv3.HeaderMutation{
		Mutations: &headermutationv3.Mutations{RequestMutations: []*mutationv3.HeaderMutation{
			// Setting an empty name does nothing, so the last step finds a mark only if the endpoint has a name.
			removeHeader(traffic.MarkHeader),
			mutate(setHeader(traffic.MarkHeader, name)),
			mutate(replaceHeader(traffic.MarkHeader, name+" "+c.Secret)),
		}},
	}), upstreamCodec())
}

func upstreamCodec() *hcmv3.HttpFilter {
	return httpFilter("envoy.filters.http.upstream_codec", &codecv3.UpstreamCodec{})
}
