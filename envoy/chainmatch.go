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
	knownTCPChain   = "known-tcp"
	unknownTCPChain = "tcp"
	strictTCPChain  = "tcp-tls"
)

type choices = map[string]*xdsmatcherv3.Matcher_OnMatch

// destinations names a filter chain for each address, with one for the rest of each port.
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
		ports[strconv.Itoa(int(port))] = useMatcher(choose("ip", &networkv3.DestinationIPInput{}, addresses, useChain(rest)))
	}
	return choose("port", &networkv3.DestinationPortInput{}, ports, useChain(otherwise))
}

func tcpChain(protocol routing.Protocol) string {
	if _, strict := protocol.Split(); strict {
		return strictTCPChain
	}
	return unknownTCPChain
}

func fromTable(table routing.PortTable, chain func(routing.Protocol) string) destinations {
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

// byDeclaredProtocol picks a chain without reading a byte.
func byDeclaredProtocol(table routing.PortTable, services []service) *xdsmatcherv3.Matcher {
	d := fromTable(table, func(protocol routing.Protocol) string {
		if plain, _ := protocol.Split(); plain == routing.HTTP || plain == routing.Sniff {
			return string(plain) // those chains have these names
		}
		return tcpChain(protocol)
	})
	for _, s := range services {
		if address, ok := s.clusterIP(); ok && s.Protocol == routing.TCP {
			d.set(address, knownTCPChain)
		}
	}
	return d.matcher(string(routing.Sniff))
}

func bySniffedProtocol(table routing.PortTable, services []service) *xdsmatcherv3.Matcher {
	d := fromTable(table, tcpChain)
	for _, s := range services {
		if address, ok := s.clusterIP(); ok && s.Protocol != routing.HTTP {
			d.set(address, knownTCPChain)
		}
	}
	http := choices{}
	for _, protocol := range sniffedHTTP() {
		http["'"+protocol+"'"] = useChain(string(routing.HTTP))
	}
	return choose("protocol", &networkv3.ApplicationProtocolInput{}, http, useMatcher(d.matcher(unknownTCPChain)))
}

func choose(name string, input proto.Message, among choices, otherwise *xdsmatcherv3.Matcher_OnMatch) *xdsmatcherv3.Matcher {
	if len(among) == 0 {
		// A tree may not be empty, and no input is this text.
		among = choices{"none": otherwise}
	}
	return &xdsmatcherv3.Matcher{
		OnNoMatch: otherwise,
		MatcherType: &xdsmatcherv3.Matcher_MatcherTree_{MatcherTree: &xdsmatcherv3.Matcher_MatcherTree{
			Input:    &xdscorev3.TypedExtensionConfig{Name: name, TypedConfig: Pack(input)},
			TreeType: &xdsmatcherv3.Matcher_MatcherTree_ExactMatchMap{ExactMatchMap: &xdsmatcherv3.Matcher_MatcherTree_MatchMap{Map: among}},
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
