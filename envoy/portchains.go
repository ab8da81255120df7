package envoy

// This file picks the filter chain for a connection from a client, by its TLS and its first bytes.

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

	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// portChains are the plaintext filter chains of one port. A TCP port has only the last, and a gateway lacks it.
type portChains struct{ http, http2, tcp *listenerv3.FilterChain }

// httpChains returns a chain for any version of HTTP, and one for a connection that is known to be HTTP/2.
func httpChains(manager *hcmv3.HttpConnectionManager) (http, http2 *listenerv3.FilterChain) {
	// An HTTP/2 client writes while it reads, so a socket that closed first would be reset with an answer still in
	// it. The GOAWAY has told the client to close, so waiting for that delays nobody.
	waiting := proto.CloneOf(manager)
	waiting.DelayedCloseTimeout = durationpb.New(time.Hour)
	http2 = httpChain(waiting)
	http2.Name = "http2"
	return httpChain(manager), http2
}

// setChains gives a listener its filter chains, and the inspectors and the matcher that choose among them.
func (c Config) setChains(l *listenerv3.Listener, plain portChains, port Port) {
	if c.Certificate != nil {
		setChainsInOwnersTLS(l, plain, port.Protocol)
		return
	}

	stage, takesTLS := c.stage(port)
	if takesTLS {
		inspect(l, tlsInspector())
	}
	if port.Protocol != routing.TCP {
		inspect(l, httpInspectors()...)
	}
	inClear := plain
	l.FilterChains = append(plain.list(), closingChain())
	if stage == Strict {
		// The routes refuse plaintext HTTP, so that its client learns why.
		inClear.tcp = closingChain()
	}
	choice := inClear.byFirstBytes(port.Protocol)
	switch {
	case port.Refuses:
		choice = useMatcher(always(closingChain().GetName()))
	case c.Bypass:
		choice = useMatcher(always(inClear.tcp.GetName()))
	}
	if takesTLS && c.hasIdentity() {
		mutual := c.behindMutualTLS(plain)
		l.FilterChains = append(l.FilterChains, mutual.list()...)
		inMeshTLS := choices{routing.MeshServerName: mutual.byALPN(port.Protocol)}
		choice = choose(&networkv3.ServerNameInput{}, inMeshTLS, choice)
	}
	l.FilterChainMatcher = choice.GetMatcher()
}

// closingChain has no filter, so Envoy closes the connection.
func closingChain() *listenerv3.FilterChain { return &listenerv3.FilterChain{Name: "close"} }

// setChainsInOwnersTLS serves the owner's certificate, inside which nothing can be inspected.
func setChainsInOwnersTLS(l *listenerv3.Listener, chains portChains, declared routing.Protocol) {
	l.FilterChains = []*listenerv3.FilterChain{chains.tcp}
	if declared != routing.TCP {
		inspect(l, tlsInspector())
		l.FilterChains = []*listenerv3.FilterChain{chains.http, chains.http2}
		// A client gets HTTP/2 if it offers nothing else.
		onlyHTTP2 := choices{"'h2'": useChain(chains.http2.GetName())}
		choice := choose(&networkv3.ApplicationProtocolInput{}, onlyHTTP2, useChain(chains.http.GetName()))
		l.FilterChainMatcher = choice.GetMatcher()
	}
	for _, chain := range l.GetFilterChains() {
		takeTLS(chain, ownersTLS())
	}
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

func (c Config) behindMutualTLS(plain portChains) portChains {
	wrap := func(chain *listenerv3.FilterChain) *listenerv3.FilterChain {
		if chain == nil {
			return nil
		}
		chain = proto.CloneOf(chain)
		chain.Name += tlsSuffix
		takeTLS(chain, c.serverTLS())
		return chain
	}
	return portChains{http: wrap(plain.http), http2: wrap(plain.http2), tcp: wrap(plain.tcp)}
}

// byFirstBytes chooses for a connection that is not in the mesh's TLS.
func (p portChains) byFirstBytes(declared routing.Protocol) *xdsmatcherv3.Matcher_OnMatch {
	if declared == routing.TCP {
		return useMatcher(always(p.tcp.GetName()))
	}
	http := useChain(p.http.GetName())
	notHTTP := http
	if p.tcp != nil {
		notHTTP = useChain(p.tcp.GetName())
	}
	byVersion := byHTTPVersion(http, useChain(p.http2.GetName()), notHTTP)
	// An app's own TLS names HTTP too.
	return choose(&networkv3.TransportProtocolInput{}, choices{"tls": notHTTP}, byVersion)
}

// byALPN chooses for a connection in the mesh's TLS, by the protocol that the caller offers. Raw TCP offers none.
func (p portChains) byALPN(declared routing.Protocol) *xdsmatcherv3.Matcher_OnMatch {
	if declared == routing.TCP {
		return useChain(p.tcp.GetName())
	}
	versions := choices{"'http/1.1'": useChain(p.http.GetName()), "'h2'": useChain(p.http2.GetName())}
	return choose(&networkv3.ApplicationProtocolInput{}, versions, useChain(p.tcp.GetName()))
}
