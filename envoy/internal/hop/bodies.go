package hop

// This file bounds the memory in which large request bodies are buffered for retries.
//
// Envoy has a buffer limit for each request, and none for their sum. So for a body that may be large, Envoy first asks
// the sidecar, which tracks the sum. The sidecar may set envoy.KeepBodyHeader, which selects a route with a higher or
// a lower limit than the usual one.

import (
	"slices"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/envoy/internal/pb"
)

// KeepBodyFilter is the name of BodyBudgetFilter.
const KeepBodyFilter = "keep-body"

// BodyBudgetFilter asks the sidecar to reserve memory for a large request body. Its stream to the sidecar lasts until
// the answer begins, and so does the reservation.
func BodyBudgetFilter() *hcmv3.HttpFilter {
	question := QuestionToSidecar("content-length", ":status")
	question.MessageTimeout = durationpb.New(2 * envoy.LookupTimeout)
	// If the sidecar does not answer, the request goes with the usual limit.
	question.FailureModeAllow = true
	filter := pb.HTTPFilter(KeepBodyFilter, question)
	filter.Disabled = true
	return filter
}

// QuestionToSidecar configures an ext_proc filter that calls the sidecar. It sends only the given headers, since the
// sidecar should not see the app's secrets.
func QuestionToSidecar(headers ...string) *extprocv3.ExternalProcessor {
	allowed := &matcherv3.ListStringMatcher{}
	for _, name := range headers {
		allowed.Patterns = append(allowed.Patterns, pb.Exactly(name))
	}
	return &extprocv3.ExternalProcessor{
		GrpcService:  envoy.SidecarService(),
		ForwardRules: &extprocv3.HeaderForwardingRules{AllowedHeaders: allowed},
	}
}

func MayHaveBody() *routev3.HeaderMatcher {
	return pb.Not(pb.HeaderMatches(":method", pb.Matches("GET|HEAD|OPTIONS|DELETE|CONNECT")))
}

// MayHaveLargeBody matches a request whose body is large or of unknown length. It excludes gRPC: no gRPC call has a
// Content-Length, and asking the sidecar would double the cost of each.
func MayHaveLargeBody() pb.AllHeaders {
	return pb.AllHeaders{pb.Not(IsGRPC()), pb.Not(pb.HasLengthUnder(envoy.LeastBody)), MayHaveBody()}
}

// ChosenLimit is a buffer limit that the sidecar can choose for a request, and the header by which it does.
type ChosenLimit struct {
	IsChosen *routev3.HeaderMatcher
	Bytes    uint64
}

func ChosenLimits() []ChosenLimit {
	return []ChosenLimit{
		{pb.HeaderMatches(envoy.KeepBodyHeader, pb.Exactly(envoy.KeepLarge)), envoy.LargeBody},
		{pb.HeaderMatches(envoy.KeepBodyHeader, pb.Exactly(envoy.KeepLeast)), envoy.LeastBody},
	}
}

// WithLargeBodies returns the route after a copy of it for each of ChosenLimits, and a copy that enables
// BodyBudgetFilter, which asks the sidecar to choose.
func WithLargeBodies(route *routev3.Route) (routes []*routev3.Route) {
	for _, limit := range ChosenLimits() {
		chosen := proto.CloneOf(route)
		chosen.Match.Headers = slices.Insert(chosen.Match.Headers, 0, limit.IsChosen)
		chosen.RequestBodyBufferLimit = wrapperspb.UInt64(limit.Bytes)
		routes = append(routes, chosen)
	}
	asks := proto.CloneOf(route)
	asks.Match.Headers = append(asks.Match.Headers, MayHaveLargeBody()...)
	asks.TypedPerFilterConfig = pb.Enable(KeepBodyFilter)
	return append(routes, asks, route)
}
