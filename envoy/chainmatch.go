package envoy

import (
	"strconv"

	xdscorev3 "github.com/cncf/xds/go/xds/core/v3"
	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	networkv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// choices says what a matcher does for each value of its input.
type choices = map[string]*xdsmatcherv3.Matcher_OnMatch

// always is a matcher that picks one chain for every connection.
func always(chain string) *xdsmatcherv3.Matcher {
	return exactMatcher("port", &networkv3.DestinationPortInput{}, nil, useChain(chain))
}

// byStrictness picks one chain for the destinations that take only HTTP in TLS, and another for all the rest.
func byStrictness(tables []routing.PortTable, strictChain, otherChain string) *xdsmatcherv3.Matcher_OnMatch {
	chainFor := func(protocol routing.Protocol) string {
		if protocol == routing.HTTP.Strictly() {
			return strictChain
		}
		return otherChain
	}
	usual := map[uint16]string{}
	exceptions := map[uint16]choices{}
	for _, table := range tables {
		for port, rule := range table {
			if usual[port] == "" {
				usual[port] = chainFor(rule.Usual)
				exceptions[port] = choices{}
			}
			for protocol, ips := range rule.Except {
				for _, ip := range ips {
					if chainFor(protocol) != usual[port] {
						exceptions[port][ip.String()] = useChain(chainFor(protocol))
					}
				}
			}
		}
	}
	ports := choices{}
	for port, chain := range usual {
		if chain == strictChain || len(exceptions[port]) > 0 {
			ports[strconv.Itoa(int(port))] = choose(&networkv3.DestinationIPInput{}, exceptions[port], useChain(chain))
		}
	}
	return choose(&networkv3.DestinationPortInput{}, ports, useChain(otherChain))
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

func choose(input proto.Message, among choices, otherwise *xdsmatcherv3.Matcher_OnMatch) *xdsmatcherv3.Matcher_OnMatch {
	return useMatcher(exactMatcher(string(input.ProtoReflect().Descriptor().Name()), input, among, otherwise))
}
