package envoy

// This file holds the side of mutual TLS that accepts connections.

import (
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lameduck-mesh/lameduck/internal/loss"
	"github.com/lameduck-mesh/lameduck/internal/routing"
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

// refusePlain returns the route that refuses plaintext requests.
func refusePlain() *routev3.Route {
	plain := everyPath()
	plain.TlsContext = &routev3.RouteMatch_TlsContextMatchOptions{Presented: wrapperspb.Bool(false)}
	return turnBack(plain, 403, loss.Plaintext, "this port takes only mutual TLS\n")
}
