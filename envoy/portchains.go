package envoy

// This file picks the filter chain for a connection from a client, by its TLS and its first bytes.

import (
	"slices"
	"time"

	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	filterstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/set_filter_state/v3"
	listenerstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/set_filter_state/v3"
	tlsinspectorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/tls_inspector/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	networkv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// spokeKey is set in the filter state of a connection whose client spoke before the inspectors gave up.
const spokeKey = "lameduck.spoke"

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
		inspect(l, httpInspector(), noteThatItSpoke())
	}
	inClear := plain
	if stage == Strict {
		// With no filter, Envoy closes. The routes refuse plaintext HTTP, since they must let probes in.
		inClear.tcp = &listenerv3.FilterChain{Name: "refuse"}
	}
	l.FilterChains = inClear.list()
	choice := inClear.byFirstBytes(port.Protocol)
	if c.Bypass {
		choice = useMatcher(new(destinations).matcher(inClear.tcp.GetName()))
	}
	if takesTLS && c.hasIdentity() {
		mutual := c.behindMutualTLS(plain)
		l.FilterChains = append(l.FilterChains, mutual.list()...)
		choice = choose(&networkv3.ServerNameInput{}, choices{meshServerName: mutual.byALPN(port.Protocol)}, choice)
	}
	l.FilterChainMatcher = choice.GetMatcher()
}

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
		chain.TransportSocket = ownersTLS()
	}
}

func tlsInspector() *listenerv3.ListenerFilter {
	return listenerFilter("envoy.filters.listener.tls_inspector", &tlsinspectorv3.TlsInspector{})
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
		chain.TransportSocket = c.serverTLS()
		return chain
	}
	return portChains{http: wrap(plain.http), http2: wrap(plain.http2), tcp: wrap(plain.tcp)}
}

// byFirstBytes chooses for a connection that is not in the mesh's TLS.
func (p portChains) byFirstBytes(declared routing.Protocol) *xdsmatcherv3.Matcher_OnMatch {
	if declared == routing.TCP {
		return useChain(p.tcp.GetName())
	}
	http := useChain(p.http.GetName())
	notHTTP := http
	if p.tcp != nil {
		notHTTP = useChain(p.tcp.GetName())
	}
	unknown := notHTTP
	if declared == routing.HTTP {
		// A silent client will speak HTTP. What is something else still reaches the app, such as the PROXY protocol.
		unknown = choose(&networkv3.FilterStateInput{Key: spokeKey}, choices{"true": notHTTP}, http)
	}
	versions := choices{"'http/1.0'": http, "'http/1.1'": http, "'h2c'": useChain(p.http2.GetName())}
	byVersion := choose(&networkv3.ApplicationProtocolInput{}, versions, unknown)
	// An app's own TLS names HTTP too.
	return choose(&networkv3.TransportProtocolInput{}, choices{"tls": notHTTP}, byVersion)
}

// byALPN chooses for a connection in the mesh's TLS, by the protocol that the caller's pool offers.
func (p portChains) byALPN(declared routing.Protocol) *xdsmatcherv3.Matcher_OnMatch {
	if declared == routing.TCP {
		return useChain(p.tcp.GetName())
	}
	http := useChain(p.http.GetName())
	otherwise := useChain(p.tcp.GetName())
	if declared == routing.HTTP {
		otherwise = http
	}
	versions := choices{"'http/1.1'": http, "'h2'": useChain(p.http2.GetName())}
	return choose(&networkv3.ApplicationProtocolInput{}, versions, otherwise)
}

func choose(input proto.Message, among choices, otherwise *xdsmatcherv3.Matcher_OnMatch) *xdsmatcherv3.Matcher_OnMatch {
	return useMatcher(exactMatcher(string(input.ProtoReflect().Descriptor().Name()), input, among, otherwise))
}

// noteThatItSpoke goes after the inspectors. Envoy skips it when they time out.
func noteThatItSpoke() *listenerv3.ListenerFilter {
	spoke := filterState(spokeKey, "true")
	spoke.FactoryKey = "envoy.string"
	config := &listenerstatev3.Config{OnAccept: []*filterstatev3.FilterStateValue{spoke}}
	return listenerFilter("envoy.filters.listener.set_filter_state", config)
}
