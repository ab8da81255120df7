package hop

// This file holds the mark that a caller puts on each attempt, and the responses that echo it to cause a retry.
//
// A mark is "<pod's name> <value of ConnectionHeader> <secret>". One from the slow path has envoy.InsideName as its
// second word. A pod checks that the name is its own, and a caller checks that an echo has its secret.

import (
	"slices"
	"strings"

	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	filterstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/set_filter_state/v3"
	httpstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/set_filter_state/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/envoy/internal/pb"
	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

const (
	// MarkKey is where a pod's Envoy keeps the mark in a request's metadata.
	MarkKey = "mark"

	// markEndKey is the filter state in which a caller's Envoy keeps what follows the pod's name in a call's mark.
	markEndKey = "lameduck.mark"

	EndpointName = "%UPSTREAM_METADATA(" + pb.MetadataKey + ":" + envoy.NameKey + ")%"
	RouteName    = "%ROUTE_NAME%"

	unansweredWord = "unanswered"
)

// Mark returns the Envoy format string of the mark for the named pod. SaveMarkEnd supplies all but the name.
func Mark(pod string) string { return pod + " %FILTER_STATE(" + markEndKey + ":PLAIN)%" }

// SaveMarkEnd returns a filter that keeps the end of the mark for all attempts of a call. The format reads a request
// header, which the route removes or the first attempt overwrites.
func SaveMarkEnd(format string) *hcmv3.HttpFilter {
	end := pb.FilterState(markEndKey, format)
	end.FactoryKey = "envoy.string"
	return pb.HTTPFilter("save-mark-end", &httpstatev3.Config{OnRequestHeaders: []*filterstatev3.FilterStateValue{end}})
}

// Undelivered matches a response that echoes this Envoy's mark, which proves that no app saw the request.
func (c Builder) Undelivered() *routev3.HeaderMatcher {
	return pb.HeaderMatches(traffic.UndeliveredHeader, pb.EndsWith(" "+c.Secret))
}

// Unanswered matches a response which says that the app died before it began to answer.
func (c Builder) Unanswered() *routev3.HeaderMatcher {
	return pb.HeaderMatches(traffic.UndeliveredHeader, pb.EndsWith(" "+c.Secret+" "+unansweredWord))
}

// UnansweredEcho returns the header value that Unanswered matches. envoy.ReadCall explains the padding.
func UnansweredEcho(mark string) string {
	return strings.Repeat("-", envoy.UnansweredPadding) + " " + mark + " " + unansweredWord
}

// MarkIfNamed sets the mark for the pod, unless the format of its name comes out empty, as for a pod with no sidecar.
func MarkIfNamed(pod string) []*mutationv3.HeaderMutation {
	return setIf(pod, traffic.MarkHeader, Mark(pod))
}

// MarkAttempt returns an upstream filter that sets the mark for the endpoint that was chosen. If that endpoint is the
// slow path, it also sets envoy.CallHeader.
func MarkAttempt(first ...*mutationv3.HeaderMutation) *hcmv3.HttpFilter {
	const isInside = "%UPSTREAM_METADATA(" + pb.MetadataKey + ":" + envoy.InsideKey + ")%"
	return pb.MutateRequest(
		slices.Concat(first, MarkIfNamed(EndpointName), setIf(isInside, envoy.CallHeader, RouteName))...)
}

// setIf sets a header if the format of the condition does not come out empty. Header mutations have no conditions. So
// the header is first set to the condition, which does nothing if that is empty, and then overwritten only if it
// exists.
func setIf(condition, header, value string) []*mutationv3.HeaderMutation {
	return []*mutationv3.HeaderMutation{
		pb.Mutate(pb.SetHeader(header, condition)),
		pb.Mutate(pb.ReplaceHeader(header, value)),
	}
}

const Dialled = "%DOWNSTREAM_LOCAL_ADDRESS%"

// HandOffWord follows the pod's name in the mark of a hand-off. It makes the peer count the request as an outside
// caller's.
const HandOffWord = " hand-off "
