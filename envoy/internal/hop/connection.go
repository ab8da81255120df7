package hop

// This file sets ConnectionHeader, and holds the matchers on a client's connection. A pod uses them to give a request
// from a new connection its own connection to the app.

import (
	"time"

	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	limitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/local_ratelimit/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/lameduck-mesh/lameduck/envoy/internal/pb"
	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

const (
	// ConnectionHeader holds the client's protocol and the age of its connection in milliseconds. A caller's Envoy
	// gives the age as 0 for a connection's first request, and as "-" for all later ones.
	ConnectionHeader = "x-lameduck-connection"
	// isNew matches the ConnectionHeader of an HTTP/1 connection under 100 ms old.
	isNew               = `HTTP/1\.\d \d\d?`
	markOfNewConnection = `.* ` + isNew + ` \S+`
)

// DescribeInbound sets ConnectionHeader on an inbound listener.
func DescribeInbound() *mutationv3.HeaderMutation {
	return pb.Mutate(pb.SetHeader(ConnectionHeader, "%PROTOCOL% %COMMON_DURATION(DS_CX_BEG:DS_RX_BEG:ms)%"))
}

// DescribeAsFirst sets ConnectionHeader on an outbound or gateway listener, which must also have DescribeLaterRequests.
func DescribeAsFirst() *mutationv3.HeaderMutation {
	return pb.Mutate(pb.SetHeader(ConnectionHeader, "%PROTOCOL% 0"))
}

// DescribeLaterRequests returns a filter that overwrites ConnectionHeader on each request but a connection's first.
//
// Only Envoy's rate limiter counts the requests on a connection. This one has a single token for each connection, and
// is not enforced, so it refuses nothing.
func DescribeLaterRequests() *hcmv3.HttpFilter {
	const never = 100 * 365 * 24 * time.Hour
	return pb.HTTPFilter("later-requests", &limitv3.LocalRateLimit{
		StatPrefix:                            "later-requests",
		LocalRateLimitPerDownstreamConnection: true,
		TokenBucket:                           &typev3.TokenBucket{MaxTokens: 1, FillInterval: durationpb.New(never)},
		FilterEnabled: &corev3.RuntimeFractionalPercent{
			DefaultValue: &typev3.FractionalPercent{Numerator: 100},
		},
		RequestHeadersToAddWhenNotEnforced: []*corev3.HeaderValueOption{
			pb.SetHeader(ConnectionHeader, "%PROTOCOL% -"),
		},
	})
}

// IsHTTP2 matches a request whose client uses HTTP/2.
func IsHTTP2() *routev3.HeaderMatcher {
	return pb.HeaderMatches(ConnectionHeader, pb.StartsWith("HTTP/2"))
}

// AuthenticatesConnection matches a request whose credentials are bound to the connection that carries them.
func AuthenticatesConnection() *routev3.HeaderMatcher {
	return pb.HeaderMatches("authorization", pb.Matches(`(?i:ntlm|negotiate|kerberos)\C*`))
}

// IsNewHere matches a request that came to an inbound listener on a new HTTP/1 connection.
func IsNewHere() *routev3.HeaderMatcher { return pb.HeaderMatches(ConnectionHeader, pb.Matches(isNew)) }

// IsNewAtCaller matches a mesh request that was the first on its client's HTTP/1 connection.
func IsNewAtCaller() *routev3.HeaderMatcher {
	return pb.HeaderMatches(traffic.MarkHeader, pb.Matches(markOfNewConnection))
}
