package outbound

// This file holds the routes of a call. Its first attempt goes straight to the Service's pods, and each later one to
// the slow path.

import (
	"time"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	filterstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/set_filter_state/v3"
	httpstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/set_filter_state/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/envoy/internal/hop"
	"github.com/lameduck-mesh/lameduck/envoy/internal/pb"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

const ownPoolFilter = "own-pool"

// callFilters returns the last HTTP filters of a connection manager whose virtual hosts come from callHost.
func (c builder) callFilters() []*hcmv3.HttpFilter {
	state := &httpstatev3.Config{OnRequestHeaders: []*filterstatev3.FilterStateValue{poolOfClient()}}
	ownPool := pb.HTTPFilter(ownPoolFilter, state)
	ownPool.Disabled = true
	return append(c.SavePod(),
		hop.DescribeLaterRequests(),
		hop.SaveMarkEnd("%REQ("+hop.ConnectionHeader+")% "+c.Secret),
		hop.BodyBudgetFilter(),
		ownPool,
		pb.Router(hop.MarkAttempt(), pb.UpstreamCodec()),
	)
}

// poolOfClient returns filter state that gives each client connection its own upstream connection pool. A body that an
// app leaves unread can fill the window of a whole HTTP/2 connection, and would then stall other clients.
func poolOfClient() *filterstatev3.FilterStateValue {
	client := pb.FilterState("lameduck.client", "%CONNECTION_ID%")
	client.FactoryKey = "envoy.hashable_string"
	client.SharedWithUpstream = filterstatev3.FilterStateValue_ONCE
	return client
}

// serviceHost returns the virtual host for calls to one Service.
func (c builder) serviceHost(s service, domains []string) *routev3.VirtualHost {
	host := c.callHost(s.called, s.Replay, domains, func(route *routev3.Route, kind envoy.TrafficKind) {
		route.GetRoute().ClusterSpecifier = hop.ByAttempt(kind.Cluster(s.called), envoy.SlowPath)
	})
	host.Metadata = pb.Metadata(envoy.ServiceKey, s.Label())
	host.RequestHeadersToRemove = append(host.RequestHeadersToRemove, envoy.CallHeader)
	return host
}

// firstCallsHost returns the catch-all virtual host, which sends calls to the slow path while Envoy has no clusters for
// their Service. The sidecar looks the Service up, and sends the call to its ClusterIP, which needs neither the control
// plane nor Envoy's main thread. These routes allow every replay, and the sidecar refuses those that the Service
// forbids.
func (c builder) firstCallsHost() *routev3.VirtualHost {
	return c.callHost("", routing.ReplayIdempotencyKey, []string{"*"}, func(route *routev3.Route, _ envoy.TrafficKind) {
		route.GetRoute().ClusterSpecifier = &routev3.RouteAction_Cluster{Cluster: envoy.SlowPath}
		// MarkAttempt and slowPathCluster overwrite this header with the route's name, unless that name is empty.
		route.RequestHeadersToAdd = append(
			route.RequestHeadersToAdd,
			pb.SetHeader(envoy.CallHeader, hop.Dialled+route.GetName()),
		)
		route.Name = ""
	})
}

// callHost returns a virtual host with a route for each kind of call, the common kinds first. It calls aim to set each
// route's cluster.
func (c builder) callHost(
	called string, replay routing.Replay, domains []string, aim func(*routev3.Route, envoy.TrafficKind),
) *routev3.VirtualHost {
	host := &routev3.VirtualHost{
		Name:                   "to " + called,
		Domains:                domains,
		RetryPolicy:            c.callRetries(false),
		RequestBodyBufferLimit: wrapperspb.UInt64(envoy.SmallBody),
		RequestHeadersToRemove: []string{envoy.AttemptHeader},
	}
	add := func(
		kind envoy.TrafficKind, replayedUnder routing.Replay, headers ...*routev3.HeaderMatcher,
	) *routev3.Route {
		route := hop.Forward("", nil)
		route.Name = envoy.CallName(called, kind, replayedUnder)
		route.Match.Headers = headers
		if replayedUnder != "" {
			route.GetRoute().RetryPolicy = c.callRetries(true)
		}
		aim(route, kind)
		host.Routes = append(host.Routes, route)
		return route
	}
	// addByBody adds routes for the requests that match, one for each combination of protocol and body size.
	addByBody := func(replayedUnder routing.Replay, match ...*routev3.HeaderMatcher) {
		with := func(more ...*routev3.HeaderMatcher) pb.AllHeaders { return append(more, match...) }
		add(envoy.Ordinary, replayedUnder, with(pb.Not(hop.IsHTTP2()), pb.HasLengthUnder(hop.FitsInSockets))...)
		large := func(kind envoy.TrafficKind, protocol ...*routev3.HeaderMatcher) {
			for _, limit := range hop.ChosenLimits() {
				chosen := add(kind, replayedUnder, with(append(protocol, limit.IsChosen)...)...)
				chosen.RequestBodyBufferLimit = wrapperspb.UInt64(limit.Bytes)
				chosen.TypedPerFilterConfig = pb.Enable(ownPoolFilter)
			}
			asks := add(kind, replayedUnder, with(append(protocol, hop.MayHaveLargeBody()...)...)...)
			asks.TypedPerFilterConfig = pb.Enable(hop.KeepBodyFilter, ownPoolFilter)
		}
		large(envoy.Ordinary, hop.IsHTTP2())
		add(envoy.Ordinary, replayedUnder, with(hop.IsHTTP2())...).TypedPerFilterConfig = pb.Enable(ownPoolFilter)
		large(envoy.Bulk)
		add(envoy.Bulk, replayedUnder, with(hop.MayHaveBody())...)
		add(envoy.Ordinary, replayedUnder, match...)
	}

	// An authenticated connection must never carry another client's request.
	bound := add(envoy.Bulk, "", pb.HasHeader("authorization"), hop.AuthenticatesConnection())
	bound.RequestHeadersToAdd = append(bound.RequestHeadersToAdd, hop.RestoreUpgrade())
	bound.TypedPerFilterConfig = pb.Enable(ownPoolFilter)
	if replay != routing.ReplayOff {
		add(
			envoy.Ordinary,
			routing.ReplaySafe,
			pb.HeaderMatches(":method", pb.Matches("GET|HEAD|OPTIONS")),
			pb.Not(pb.HasHeader("upgrade")),
		)
	}
	// Envoy gives a WebSocket over HTTP/2 this header too.
	upgrades := add(envoy.Bulk, "", pb.HasHeader("upgrade"))
	upgrades.RequestHeadersToAdd = append(upgrades.RequestHeadersToAdd, hop.RestoreUpgrade())
	upgrades.TypedPerFilterConfig = pb.Enable(ownPoolFilter)
	if replay == routing.ReplayIdempotencyKey {
		addByBody(routing.ReplayIdempotencyKey, pb.Not(pb.HeaderMatches("idempotency-key", pb.Exactly(""))))
	}
	addByBody("")
	tunnels := add(envoy.Bulk, "")
	tunnels.Match.PathSpecifier = hop.OnlyConnect()
	tunnels.TypedPerFilterConfig = pb.Enable(ownPoolFilter)
	return host
}

// callRetries returns the policy that retries an undelivered call. With mayBeReplayed, it also retries a call whose pod
// died before it answered.
func (c builder) callRetries(mayBeReplayed bool) *routev3.RetryPolicy {
	policy := &routev3.RetryPolicy{
		RetryOn:               hop.RetryUndelivered,
		RetriableHeaders:      pb.AllHeaders{c.Undelivered()},
		NumRetries:            pb.U32(envoy.MaxAttempts - 1),
		RefreshClusterOnRetry: true,
		// The sidecar decides how long to pause.
		RetryBackOff: &routev3.RetryPolicy_RetryBackOff{
			BaseInterval: durationpb.New(time.Millisecond),
			MaxInterval:  durationpb.New(hop.FirstBackOff),
		},
	}
	if mayBeReplayed {
		policy.RetryOn += ",reset"
		policy.RetriableHeaders = append(policy.RetriableHeaders, c.Unanswered())
	}
	return policy
}
