package envoy

import (
	"net/netip"
	"strconv"

	xdscorev3 "github.com/cncf/xds/go/xds/core/v3"
	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	networkv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lameduck-mesh/lameduck/internal/routing"
)

const (
	knownTCPChain   = "known-tcp" // TCP to a Service whose endpoints this Envoy has
	unknownTCPChain = "tcp"       // TCP by the ClusterIP
	strictTCPChain  = "tcp-tls"   // TCP by the ClusterIP, in mutual TLS
)

// choices says what a matcher does for each value of its input.
type choices = map[string]*xdsmatcherv3.Matcher_OnMatch

// destinations maps a connection's destination to a filter chain: by address and port, or else by port alone.
type destinations struct {
	byAddress map[uint16]choices
	byPort    map[uint16]string
}

func (d *destinations) set(address netip.AddrPort, chain string) {
	if d.byAddress == nil {
		d.byAddress = map[uint16]choices{}
	}
	if d.byAddress[address.Port()] == nil {
		d.byAddress[address.Port()] = choices{}
	}
	d.byAddress[address.Port()][address.Addr().String()] = useChain(chain)
}

func (d *destinations) matcher(otherwise string) *xdsmatcherv3.Matcher {
	ports := choices{}
	for port, chain := range d.byPort {
		ports[strconv.Itoa(int(port))] = useChain(chain)
	}
	for port, addresses := range d.byAddress {
		rest, ok := d.byPort[port]
		if !ok {
			rest = otherwise
		}
		byIP := exactMatcher("ip", &networkv3.DestinationIPInput{}, addresses, useChain(rest))
		ports[strconv.Itoa(int(port))] = useMatcher(byIP)
	}
	return exactMatcher("port", &networkv3.DestinationPortInput{}, ports, useChain(otherwise))
}

// tcpChain names the chain that carries TCP by the ClusterIP.
func tcpChain(protocol routing.Protocol) string {
	if _, strict := protocol.Split(); strict {
		return strictTCPChain
	}
	return unknownTCPChain
}

func declaredChain(protocol routing.Protocol) string {
	if plain, _ := protocol.Split(); plain == routing.HTTP || plain == routing.Sniff {
		return string(plain) // those chains have these names
	}
	return tcpChain(protocol)
}

// destinationsOf gives each entry of the port table the chain for its protocol.
func destinationsOf(table routing.PortTable, chain func(routing.Protocol) string) destinations {
	d := destinations{byPort: map[uint16]string{}}
	for port, rule := range table {
		d.byPort[port] = chain(rule.Usual)
		for protocol, ips := range rule.Except {
			for _, ip := range ips {
				if chain(protocol) != d.byPort[port] {
					d.set(netip.AddrPortFrom(ip, port), chain(protocol))
				}
			}
		}
	}
	return d
}

// byDeclaredProtocol picks a chain by the protocol that the Service declares, without reading from the connection.
func byDeclaredProtocol(table routing.PortTable, services []service) *xdsmatcherv3.Matcher {
	d := destinationsOf(table, declaredChain)
	for _, s := range services {
		if address, ok := s.clusterIP(); ok && s.Protocol == routing.TCP {
			d.set(address, knownTCPChain)
		}
	}
	return d.matcher(string(routing.Sniff))
}

// bySniffedProtocol picks the HTTP chain if the first bytes were HTTP, and otherwise a TCP chain by the destination.
func bySniffedProtocol(table routing.PortTable, services []service) *xdsmatcherv3.Matcher {
	d := destinationsOf(table, tcpChain)
	for _, s := range services {
		if address, ok := s.clusterIP(); ok && s.Protocol != routing.HTTP {
			d.set(address, knownTCPChain)
		}
	}
	return httpOr(useMatcher(d.matcher(unknownTCPChain)))
}

// httpOr picks the HTTP chain if the first bytes were HTTP.
func httpOr(notHTTP *xdsmatcherv3.Matcher_OnMatch) *xdsmatcherv3.Matcher {
	http := choices{}
	for _, protocol := range sniffedHTTP() {
		http["'"+protocol+"'"] = useChain(string(routing.HTTP))
	}
	return exactMatcher("protocol", &networkv3.ApplicationProtocolInput{}, http, notHTTP)
}

// exactMatcher looks the input's value up among the choices.
func exactMatcher(
	name string,
	input proto.Message,
	among choices,
	otherwise *xdsmatcherv3.Matcher_OnMatch,
) *xdsmatcherv3.Matcher {
	if len(among) == 0 {
		// Envoy rejects an empty map, so add a key that no input can equal.
		among = choices{"none": otherwise}
	}
	return &xdsmatcherv3.Matcher{
		OnNoMatch: otherwise,
		MatcherType: &xdsmatcherv3.Matcher_MatcherTree_{MatcherTree: &xdsmatcherv3.Matcher_MatcherTree{
			Input: &xdscorev3.TypedExtensionConfig{Name: name, TypedConfig: Pack(input)},
			TreeType: &xdsmatcherv3.Matcher_MatcherTree_ExactMatchMap{
				ExactMatchMap: &xdsmatcherv3.Matcher_MatcherTree_MatchMap{Map: among},
			},
		}},
	}
}

func useChain(name string) *xdsmatcherv3.Matcher_OnMatch {
	return &xdsmatcherv3.Matcher_OnMatch{OnMatch: &xdsmatcherv3.Matcher_OnMatch_Action{
		Action: &xdscorev3.TypedExtensionConfig{Name: name, TypedConfig: Pack(wrapperspb.String(name))},
	}}
}

func useMatcher(matcher *xdsmatcherv3.Matcher) *xdsmatcherv3.Matcher_OnMatch {
	return &xdsmatcherv3.Matcher_OnMatch{OnMatch: &xdsmatcherv3.Matcher_OnMatch_Matcher{Matcher: matcher}}
}
