package envoy

// This file holds the answers that Envoy gives in an app's place: what they tell a mesh caller, so that it can try
// again, and how the ones that reach a client are counted.

import (
	"slices"
	"strings"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	logdatav3 "github.com/envoyproxy/go-control-plane/envoy/data/accesslog/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"

	"github.com/lameduck-mesh/lameduck/internal/loss"
	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

// turnBack answers a request itself, and tells a mesh caller that it was undelivered.
func turnBack(match *routev3.RouteMatch, status uint32, cause loss.Cause, body string) *routev3.Route {
	route := directResponse(match, status, body)
	echoMark := setHeader(traffic.UndeliveredHeader, "%REQ("+traffic.MarkHeader+")%")
	route.ResponseHeadersToAdd = []*corev3.HeaderValueOption{echoMark, setHeader(loss.Header, string(cause))}
	return linger(route)
}

// appFailures are a pod's. The first that matches applies.
func (c Config) appFailures() *hcmv3.LocalReplyConfig {
	const mark = "%DYNAMIC_METADATA(" + metadataKey + ":" + markKey + ")%"
	// A gRPC error has no body: its text goes in a header.
	mayLinger := allOf(onMeshCaller(), onHeader(not(isGRPC())))
	// A hand-off leaves our own mark on the request, and that must not reach its client.
	stillMarked := allHeaders{hasHeader(traffic.MarkHeader), not(headerMatches(traffic.MarkHeader, endsWith(c.Secret)))}
	isTurnBack := anyOf(onStatus(accesslogv3.ComparisonFilter_EQ, 503), onStatus(accesslogv3.ComparisonFilter_EQ, 403))
	padded := func(mapper *hcmv3.ResponseMapper) *hcmv3.ResponseMapper {
		mapper.Filter = allOf(mapper.GetFilter(), mayLinger)
		mapper.BodyFormatOverride = paddedBody()
		return mapper
	}
	// Only a failed dial and the gate, which is a cluster with no host, prove that the app never saw the request.
	return &hcmv3.LocalReplyConfig{Mappers: []*hcmv3.ResponseMapper{
		padded(failure(onFlags("UF"), loss.NoPod, mark)),
		padded(failure(onFlags("UH"), loss.Gate, mark)),
		failure(onFlags("UF"), loss.NoPod, mark),
		failure(onFlags("UH"), loss.Gate, mark),
		failure(allOf(onReset(), onMeshCaller()), loss.Reset, unansweredEcho(mark)),
		failure(onReset(), loss.Reset, ""),
		// The other turn-backs bring their own headers.
		padded(&hcmv3.ResponseMapper{Filter: isTurnBack}),
		{Filter: onMeshCaller()},
		// A request with a mark that no filter has saved was shed before it reached one.
		failure(allOf(onHeaders(stillMarked), isTurnBack), loss.Overloaded, "%REQ("+traffic.MarkHeader+")%"),
	}}
}

// callFailures are a caller's. A reset gets the echo, if there is one.
func callFailures(resetEcho string) *hcmv3.LocalReplyConfig {
	return &hcmv3.LocalReplyConfig{Mappers: []*hcmv3.ResponseMapper{
		failure(onReset(), loss.Reset, resetEcho),
		failure(onFlags("UF", "UH", "NC"), loss.NoPod, ""),
		// Envoy answers so when a body outgrows what is kept of it between two attempts.
		failure(onStatus(accesslogv3.ComparisonFilter_EQ, 507), loss.Overloaded, ""),
	}}
}

// failure gives Envoy's own answers their cause, and an echo unless that is empty.
func failure(filter *accesslogv3.AccessLogFilter, cause loss.Cause, echo string) *hcmv3.ResponseMapper {
	headers := []*corev3.HeaderValueOption{setHeader(loss.Header, string(cause))}
	if echo != "" {
		headers = append(headers, setHeader(traffic.UndeliveredHeader, echo))
	}
	return &hcmv3.ResponseMapper{Filter: filter, HeadersToAdd: headers}
}

// onMeshCaller passes a pod's requests that came with a mark.
func onMeshCaller() *accesslogv3.AccessLogFilter { return onMetadata(metadataKey, markKey) }

// onCut passes an exchange that its pod or app ended before the answer was whole. An upgrade ends that way normally.
func onCut() *accesslogv3.AccessLogFilter {
	return allOf(onFlags("UC", "UR", "LR", "UPE"), onHeader(not(hasHeader("upgrade"))))
}

// failureTrace writes a line for each exchange that may have failed. An access log cannot be filtered by the answer's
// headers, so the app's own 503s and 403s have one too, and Trace.Loss tells them apart.
func failureTrace(kind string, only ...*accesslogv3.AccessLogFilter) *accesslogv3.AccessLog {
	refused := &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_GrpcStatusFilter{
		// These also take HTTP's 502, 503, 504 and 429, and its 403.
		GrpcStatusFilter: &accesslogv3.GrpcStatusFilter{Statuses: []accesslogv3.GrpcStatusFilter_Status{
			accesslogv3.GrpcStatusFilter_UNAVAILABLE,
			accesslogv3.GrpcStatusFilter_PERMISSION_DENIED,
		}},
	}}
	mayHaveFailed := anyOf(refused, onStatus(accesslogv3.ComparisonFilter_EQ, 507), onCut())
	atEnd := onLogType(logdatav3.AccessLogType_DownstreamEnd)
	return trace(kind, map[string]string{
		"method":  "%REQ(:method):32%",
		"cause":   "%RESP(" + loss.Header + "):32%",
		"details": "%RESPONSE_CODE_DETAILS%",
		"cluster": "%UPSTREAM_CLUSTER_RAW%",
		"service": serviceOfRoute,
		"found":   "%DYNAMIC_METADATA(" + lookupMetadata + ":" + serviceKey + ")%",
		"mark":    "%DYNAMIC_METADATA(" + metadataKey + ":" + markKey + "):1%",
	}, allOf(append([]*accesslogv3.AccessLogFilter{atEnd, mayHaveFailed}, only...)...))
}

// Loss says why the exchange of a failure's trace was lost. It is empty if the answer was the app's own.
func (t Trace) Loss() loss.Cause {
	cause := loss.Cause(t.Cause)
	switch {
	case slices.Contains(loss.Causes(), cause):
	case t.Details == "overload":
		cause = loss.Overloaded
	case strings.HasPrefix(t.Details, "upstream_reset_after_response_started"):
		cause = loss.Reset
	default:
		return ""
	}
	triedPeers := strings.HasSuffix(t.Cluster, orPeersSuffix) || strings.HasSuffix(t.Cluster, peersSuffix)
	if triedPeers && cause != loss.Reset {
		return loss.HandOff
	}
	return cause
}
