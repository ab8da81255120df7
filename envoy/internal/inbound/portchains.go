package inbound

// This file picks the filter chain for a connection from a client, by its TLS, its address and its first bytes.

import (
	"slices"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	networkv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/envoy/internal/hop"
	"github.com/lameduck-mesh/lameduck/envoy/internal/pb"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// portChains are one port's filter chains for one kind of client. A TCP port has only tcp, and a gateway has no tcp.
type portChains struct{ http, http2, tcp *listenerv3.FilterChain }

// httpChains returns a chain for any version of HTTP, and one for a connection that is known to be HTTP/2.
func httpChains(manager *hcmv3.HttpConnectionManager) (http, http2 *listenerv3.FilterChain) {
	// An HTTP/2 client writes while it reads. If Envoy closed first, such a write would cause a reset, and lose the
	// unread part of a response. The GOAWAY has told the client to close, so waiting for that delays nobody.
	waiting := proto.CloneOf(manager)
	waiting.DelayedCloseTimeout = durationpb.New(time.Hour)
	http2 = pb.HTTPChain(waiting)
	http2.Name = "http2"
	return pb.HTTPChain(manager), http2
}

// setChains gives a listener its filter chains, and the inspectors and the matcher that choose among them.
func (c builder) setChains(l *listenerv3.Listener, port envoy.Port, build func(client) portChains) {
	// add gives the listener the chains for one kind of client. If tls is not nil, they terminate TLS with it.
	add := func(from client, tls *corev3.TransportSocket) portChains {
		chains := build(from)
		if tls != nil && from != inMeshTLS && port.Protocol != routing.TCP {
			chains.tcp = nil // listener filters cannot inspect what is inside TLS
		}
		for _, chain := range chains.list() {
			chain.Name += "|" + string(from)
			if tls != nil {
				takeTLS(chain, tls)
			}
			l.FilterChains = append(l.FilterChains, chain)
		}
		return chains
	}
	l.FilterChains = append(l.FilterChains, closingChain())
	closeAtOnce := pb.UseMatcher(pb.Always(closingChain().GetName()))
	if c.Certificate != nil {
		if port.Protocol != routing.TCP {
			hop.Inspect(l, hop.TLSInspector())
		}
		choice := c.byTrust(add(trusted, ownersTLS()).inOwnersTLS(), add(untrusted, ownersTLS()).inOwnersTLS())
		if port.Refuses {
			choice = closeAtOnce
		}
		l.FilterChainMatcher = choice.GetMatcher()
		return
	}

	stage, takesTLS := c.Stage(port)
	if takesTLS {
		hop.Inspect(l, hop.TLSInspector())
	}
	if port.Protocol != routing.TCP {
		hop.Inspect(l, hop.HTTPInspectors()...)
	}
	inClear := func(from client) *xdsmatcherv3.Matcher_OnMatch {
		chains := add(from, nil)
		if stage == envoy.Strict {
			// Only raw TCP is closed here. Plaintext HTTP gets a 403 from the routes, so that its client learns why.
			chains.tcp.Filters = c.refusePlaintextSession(from, port)
		}
		switch {
		case port.Refuses:
			return closeAtOnce
		case c.Bypass:
			return pb.UseMatcher(pb.Always(chains.tcp.GetName()))
		}
		return chains.byFirstBytes(port.Protocol)
	}
	choice := c.byTrust(inClear(trusted), inClear(untrusted))
	if takesTLS && c.HasIdentity() {
		mutual := pb.Choices{routing.MeshServerName: add(inMeshTLS, c.serverTLS()).byALPN(port.Protocol)}
		choice = pb.Choose(&networkv3.ServerNameInput{}, mutual, choice)
	}
	l.FilterChainMatcher = choice.GetMatcher()
}

// closingChain has no filter, so Envoy closes the connection.
func closingChain() *listenerv3.FilterChain { return &listenerv3.FilterChain{Name: "close"} }

// inOwnersTLS chooses the filter chain on a port that serves Config.Certificate.
func (p portChains) inOwnersTLS() *xdsmatcherv3.Matcher_OnMatch {
	if p.http == nil {
		return pb.UseMatcher(pb.Always(p.tcp.GetName()))
	}
	// ALPN selects HTTP/2 only if the client offers nothing else.
	onlyHTTP2 := pb.Choices{"'h2'": pb.UseChain(p.http2.GetName())}
	return pb.Choose(&networkv3.ApplicationProtocolInput{}, onlyHTTP2, pb.UseChain(p.http.GetName()))
}

func takeTLS(chain *listenerv3.FilterChain, tls *corev3.TransportSocket) {
	chain.TransportSocket = tls
	// By default a handshake may take for ever.
	chain.TransportSocketConnectTimeout = durationpb.New(unfinishedTimeout)
}

func (p portChains) list() []*listenerv3.FilterChain {
	all := []*listenerv3.FilterChain{p.http, p.http2, p.tcp}
	return slices.DeleteFunc(all, func(chain *listenerv3.FilterChain) bool { return chain == nil })
}

// byFirstBytes chooses the filter chain for a connection that does not use the mesh's TLS.
func (p portChains) byFirstBytes(declared routing.Protocol) *xdsmatcherv3.Matcher_OnMatch {
	if declared == routing.TCP {
		return pb.UseMatcher(pb.Always(p.tcp.GetName()))
	}
	http := pb.UseChain(p.http.GetName())
	notHTTP := http
	if p.tcp != nil {
		notHTTP = pb.UseChain(p.tcp.GetName())
	}
	byVersion := hop.ByHTTPVersion(http, pb.UseChain(p.http2.GetName()), notHTTP)
	// Test for TLS first: a ClientHello for the app's own TLS may offer HTTP by ALPN, and would match byVersion.
	return pb.Choose(&networkv3.TransportProtocolInput{}, pb.Choices{"tls": notHTTP}, byVersion)
}

// byALPN chooses the filter chain for a connection in the mesh's TLS, by the protocol that the caller offers. Raw TCP
// offers none.
func (p portChains) byALPN(declared routing.Protocol) *xdsmatcherv3.Matcher_OnMatch {
	if declared == routing.TCP {
		return pb.UseChain(p.tcp.GetName())
	}
	versions := pb.Choices{"'http/1.1'": pb.UseChain(p.http.GetName()), "'h2'": pb.UseChain(p.http2.GetName())}
	return pb.Choose(&networkv3.ApplicationProtocolInput{}, versions, pb.UseChain(p.tcp.GetName()))
}
