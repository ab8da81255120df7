package envoy

// This file holds the side of mutual TLS that accepts connections.

import (
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	tlsinspectorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/tls_inspector/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

// Accepts says how each port takes mutual TLS under this configuration.
func (c Config) Accepts() map[uint16]routing.Acceptance {
	accepts := map[uint16]routing.Acceptance{}
	for _, port := range c.Ports {
		stage, takesTLS := c.stage(port)
		switch {
		case stage == Strict:
			accepts[port.Listen.Port()] = routing.AcceptsOnlyTLS
		case !takesTLS || !c.hasIdentity():
			// The port accepts only plaintext, and gets no entry.
		case port.Protocol == routing.TCP:
			accepts[port.Listen.Port()] = routing.AcceptsForNow
		default:
			accepts[port.Listen.Port()] = routing.AcceptsEither
		}
	}
	return accepts
}

// acceptMutualTLS adds a copy behind mutual TLS of each of a listener's plaintext filter chains.
func (c Config) acceptMutualTLS(l *listenerv3.Listener, port Port) {
	stage, takesTLS := c.stage(port)
	if !takesTLS {
		return
	}
	inspectTLS(l)
	awaitFirstBytes(l, port.Protocol)

	plain := l.GetFilterChains()
	l.FilterChains = nil
	for _, chain := range plain {
		// A caller sends only HTTP to a port that is declared so.
		isCalled := port.Protocol != routing.HTTP || chain.GetFilterChainMatch() != nil
		if c.hasIdentity() && isCalled {
			l.FilterChains = append(l.FilterChains, c.behindMutualTLS(chain, port))
		}
		switch {
		case chain.GetFilterChainMatch() != nil:
			chain.FilterChainMatch.TransportProtocol = "raw_buffer" // an app's own TLS names HTTP too
			l.FilterChains = append(l.FilterChains, chain)
		case stage == Strict:
			l.DefaultFilterChain = &listenerv3.FilterChain{Name: "refuse"} // with no filter, Envoy closes
		default:
			l.DefaultFilterChain = chain
		}
	}
}

// inspectTLS adds the TLS inspector, after the original destination filter and before the HTTP inspector.
func inspectTLS(l *listenerv3.Listener) {
	index := slices.IndexFunc(l.GetListenerFilters(), func(f *listenerv3.ListenerFilter) bool {
		return f.GetName() == httpInspector
	})
	if index < 0 {
		index = len(l.GetListenerFilters())
	}
	inspector := listenerFilter("envoy.filters.listener.tls_inspector", &tlsinspectorv3.TlsInspector{})
	l.ListenerFilters = slices.Insert(l.ListenerFilters, index, inspector)
}

// behindMutualTLS returns a copy of a plaintext chain that matches and terminates the mesh's TLS.
func (c Config) behindMutualTLS(plain *listenerv3.FilterChain, port Port) *listenerv3.FilterChain {
	chain := proto.CloneOf(plain)
	chain.Name = plain.GetName() + tlsSuffix
	chain.TransportSocket = c.serverTLS()
	chain.FilterChainMatch = &listenerv3.FilterChainMatch{ServerNames: []string{meshServerName}}
	if port.Protocol == routing.Sniff && plain.GetFilterChainMatch() != nil {
		// This is a sniffed port's HTTP chain, so match the protocols that a caller's HTTP pools offer.
		chain.FilterChainMatch.ApplicationProtocols = []string{"http/1.1", "h2"}
	}
	return chain
}

func (c Config) serverTLS() *corev3.TransportSocket {
	return transportSocket(tlsSocket, &tlsv3.DownstreamTlsContext{
		CommonTlsContext:         mutualContext(nil),
		RequireClientCertificate: wrapperspb.Bool(true),
		// A resumed session would outlive its certificate.
		SessionTicketKeysType: &tlsv3.DownstreamTlsContext_DisableStatelessSessionResumption{
			DisableStatelessSessionResumption: true,
		},
		DisableStatefulSessionResumption: true,
	})
}

// refusePlain returns routes that refuse plaintext requests, except kubelet's declared probes. They go before toApp.
func refusePlain(port Port, toApp *routev3.Route) (routes []*routev3.Route) {
	for _, path := range port.ProbePaths {
		probe := proto.CloneOf(toApp)
		probe.Match = &routev3.RouteMatch{
			PathSpecifier: &routev3.RouteMatch_Path{Path: path},
			Headers: []*routev3.HeaderMatcher{
				headerMatches("user-agent", startsWith("kube-probe/")),
				not(hasHeader("upgrade")),
			},
		}
		if !strings.HasPrefix(path, traffic.HealthPath) {
			probe.Match.Headers = append(probe.Match.Headers, headerMatches(":method", exactly("GET")))
		}
		routes = append(routes, probe)
	}
	plain := everyPath()
	plain.TlsContext = &routev3.RouteMatch_TlsContextMatchOptions{Presented: wrapperspb.Bool(false)}
	return append(routes, turnBack(plain, 403, "this port takes only mutual TLS\n"))
}
