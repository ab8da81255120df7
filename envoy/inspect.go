package envoy

// This file reads the first bytes of a connection to an HTTP port, to find the few that are plainly something else.

import (
	"time"

	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	filterstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/set_filter_state/v3"
	inspectorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/http_inspector/v3"
	listenerstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/set_filter_state/v3"
	tlsinspectorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/tls_inspector/v3"
	networkv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"
	"google.golang.org/protobuf/types/known/durationpb"
)

// InspectTimeout is how long Envoy looks for a connection's first bytes. A client that is silent for longer is taken
// for HTTP, and a drain can then close its connection like any idle one. Nobody waits for this.
const InspectTimeout = time.Second

// spokeKey is set in the filter state of a connection whose client spoke before the inspectors gave up.
const spokeKey = "lameduck.spoke"

// inspect adds listener filters that wait for a connection's first bytes.
func inspect(l *listenerv3.Listener, inspectors ...*listenerv3.ListenerFilter) {
	l.ListenerFilters = append(l.ListenerFilters, inspectors...)
	l.ListenerFiltersTimeout = durationpb.New(InspectTimeout)
	l.ContinueOnListenerFiltersTimeout = true
}

func tlsInspector() *listenerv3.ListenerFilter {
	return listenerFilter("envoy.filters.listener.tls_inspector", &tlsinspectorv3.TlsInspector{})
}

// httpInspectors give byHTTPVersion its inputs. Envoy skips the second when the first times out.
func httpInspectors() []*listenerv3.ListenerFilter {
	spoke := filterState(spokeKey, "true")
	spoke.FactoryKey = "envoy.string"
	noteThatItSpoke := &listenerstatev3.Config{OnAccept: []*filterstatev3.FilterStateValue{spoke}}
	return []*listenerv3.ListenerFilter{
		listenerFilter("envoy.filters.listener.http_inspector", &inspectorv3.HttpInspector{}),
		listenerFilter("envoy.filters.listener.set_filter_state", noteThatItSpoke),
	}
}

// byHTTPVersion takes a silent client for HTTP of any version. NotHTTP is for such as the PROXY protocol.
func byHTTPVersion(http, http2, notHTTP *xdsmatcherv3.Matcher_OnMatch) *xdsmatcherv3.Matcher_OnMatch {
	unknown := choose(&networkv3.FilterStateInput{Key: spokeKey}, choices{"true": notHTTP}, http)
	versions := choices{"'http/1.0'": http, "'http/1.1'": http, "'h2c'": http2}
	return choose(&networkv3.ApplicationProtocolInput{}, versions, unknown)
}
