package envoy

import (
	"slices"
	"time"

	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	earlymutationv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/http/early_header_mutation/header_mutation/v3"
	preservecasev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/http/header_formatters/preserve_case/v3"
	httpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

const (
	httpOptionsKey = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions"

	// Envoy's defaults of 60 KiB and 100 headers are below what common servers take.
	maxHeadersKiB = 1024
	maxHeaders    = 10000

	// Envoy refuses upgrades that are not listed, so each passes under one name and gets its own back.
	anyUpgrade    = "lameduck"
	upgradeHeader = "x-lameduck-upgrade"
)

// connectionManager carries HTTP as it came: no limit or header of Envoy's shows.
func connectionManager(stats, routes string, early ...*mutationv3.HeaderMutation) *hcmv3.HttpConnectionManager {
	http1 := http1Options()
	// Envoy would answer these with 426 and 400.
	http1.AcceptHttp_10, http1.DefaultHostForHttp_10, http1.AllowCustomMethods = true, "localhost", true
	// Some clients offer TLS on every request; it is no stream, and servers ignore it.
	http1.IgnoreHttp_11Upgrade = []*matcherv3.StringMatcher{startsWith("TLS/")}
	early = append(early,
		removeHeader(upgradeHeader),
		mutate(setHeader(upgradeHeader, "%REQ(upgrade)%")), mutate(replaceHeader("upgrade", anyUpgrade)))
	return &hcmv3.HttpConnectionManager{
		StatPrefix:           stats,
		RouteSpecifier:       &hcmv3.HttpConnectionManager_Rds{Rds: &hcmv3.Rds{RouteConfigName: routes, ConfigSource: fromSidecar()}},
		HttpProtocolOptions:  http1,
		Http2ProtocolOptions: http2Options(),
		CommonHttpProtocolOptions: &corev3.HttpProtocolOptions{
			MaxHeadersCount: u32(maxHeaders),
			// The client decides how long to keep a connection.
			IdleTimeout: never(),
		},
		MaxRequestHeadersKb: u32(maxHeadersKiB),
		// The default ends a stream after five silent minutes.
		StreamIdleTimeout: never(),
		// The app decides whether it wants the body.
		Proxy_100Continue: true,
		UpgradeConfigs:    []*hcmv3.HttpConnectionManager_UpgradeConfig{{UpgradeType: anyUpgrade}, {UpgradeType: "CONNECT"}},
		EarlyHeaderMutationExtensions: []*corev3.TypedExtensionConfig{
			extension("envoy.http.early_header_mutation.header_mutation", &earlymutationv3.HeaderMutation{Mutations: early}),
		},
		// No address is internal, so the x-envoy-* headers that steer retries are always dropped.
		UseRemoteAddress: wrapperspb.Bool(true),
		// An ingress controller's X-Forwarded-Proto is kept.
		XffNumTrustedHops: 1,
		// Envoy would drop an ingress controller's X-Forwarded-Client-Cert.
		ForwardClientCertDetails: hcmv3.HttpConnectionManager_ALWAYS_FORWARD_ONLY,
		// We add no header of Envoy's own.
		GenerateRequestId:          wrapperspb.Bool(false),
		ServerHeaderTransformation: hcmv3.HttpConnectionManager_PASS_THROUGH,
	}
}

func http1Options() *corev3.Http1ProtocolOptions {
	return &corev3.Http1ProtocolOptions{
		// Envoy would drop trailers, lower the case of headers and rewrite reason phrases.
		EnableTrailers: true,
		HeaderKeyFormat: &corev3.Http1ProtocolOptions_HeaderKeyFormat{
			HeaderFormat: &corev3.Http1ProtocolOptions_HeaderKeyFormat_StatefulFormatter{
				StatefulFormatter: extension("preserve_case", &preservecasev3.PreserveCaseFormatterConfig{ForwardReasonPhrase: true}),
			},
		},
	}
}

func http2Options() *corev3.Http2ProtocolOptions {
	// WebSockets over HTTP/2 use CONNECT.
	return &corev3.Http2ProtocolOptions{AllowConnect: true}
}

// upstreamHTTP carries each protocol as itself, and closes a connection that has been idle for idle.
func upstreamHTTP(idle time.Duration) *httpv3.HttpProtocolOptions {
	return &httpv3.HttpProtocolOptions{
		CommonHttpProtocolOptions: &corev3.HttpProtocolOptions{
			IdleTimeout: durationpb.New(idle), MaxHeadersCount: u32(maxHeaders), MaxResponseHeadersKb: u32(maxHeadersKiB),
		},
		UpstreamProtocolOptions: &httpv3.HttpProtocolOptions_UseDownstreamProtocolConfig{
			UseDownstreamProtocolConfig: &httpv3.HttpProtocolOptions_UseDownstreamHttpConfig{
				HttpProtocolOptions: http1Options(), Http2ProtocolOptions: http2Options(),
			},
		},
	}
}

func httpFilter(name string, config proto.Message) *hcmv3.HttpFilter {
	return &hcmv3.HttpFilter{Name: name, ConfigType: &hcmv3.HttpFilter_TypedConfig{TypedConfig: Pack(config)}}
}

func router(upstream ...*hcmv3.HttpFilter) *hcmv3.HttpFilter {
	return httpFilter("envoy.filters.http.router", &routerv3.Router{
		SuppressEnvoyHeaders: true,
		// Nothing reads the stats by status code, and they cost CPU for each request.
		DynamicStats:        wrapperspb.Bool(false),
		UpstreamHttpFilters: upstream,
	})
}

func networkFilter(name string, config proto.Message) *listenerv3.Filter {
	return &listenerv3.Filter{Name: name, ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: Pack(config)}}
}

func httpChain(manager *hcmv3.HttpConnectionManager) *listenerv3.FilterChain {
	return &listenerv3.FilterChain{
		Name:    "http",
		Filters: []*listenerv3.Filter{networkFilter("envoy.filters.network.http_connection_manager", manager)},
	}
}

// routeTable takes lameduck's own headers off all that it forwards.
func routeTable(name string, hosts ...*routev3.VirtualHost) *routev3.RouteConfiguration {
	return &routev3.RouteConfiguration{
		Name: name, VirtualHosts: hosts,
		RequestHeadersToRemove: []string{"x-envoy-external-address", upgradeHeader, destinationHeader},
	}
}

// virtualHost repeats the routes that are for every path for CONNECT, which has none.
func virtualHost(name string, domains []string, routes ...*routev3.Route) *routev3.VirtualHost {
	host := &routev3.VirtualHost{Name: name, Domains: domains, Routes: slices.Clone(routes)}
	for _, route := range routes {
		if route.GetMatch().GetPath() == "" {
			tunnel := proto.CloneOf(route)
			tunnel.Match.PathSpecifier = &routev3.RouteMatch_ConnectMatcher_{ConnectMatcher: &routev3.RouteMatch_ConnectMatcher{}}
			host.Routes = append(host.Routes, tunnel)
		}
	}
	return host
}

func everyPath(headers ...*routev3.HeaderMatcher) *routev3.RouteMatch {
	return &routev3.RouteMatch{PathSpecifier: &routev3.RouteMatch_Prefix{}, Headers: headers}
}

func forward(cluster string, retry *routev3.RetryPolicy) *routev3.Route {
	return &routev3.Route{
		Match: everyPath(),
		Action: &routev3.Route_Route{Route: &routev3.RouteAction{
			ClusterSpecifier: &routev3.RouteAction_Cluster{Cluster: cluster},
			// The default ends a request after 15 s.
			Timeout:     never(),
			RetryPolicy: retry,
		}},
		RequestHeadersToAdd: []*corev3.HeaderValueOption{replaceHeader("upgrade", "%REQ("+upgradeHeader+")%")},
		// An app must not forge it, and a client must not see it.
		ResponseHeadersToRemove: []string{traffic.UndeliveredHeader},
	}
}

func answer(match *routev3.RouteMatch, status uint32, body string) *routev3.Route {
	return &routev3.Route{Match: match, Action: &routev3.Route_DirectResponse{
		DirectResponse: &routev3.DirectResponseAction{Status: status, Body: inline(body)},
	}}
}
