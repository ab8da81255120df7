package envoy

// This file states traffic.Rules as Envoy's matchers. The routes, the gateway's counters and the traces all use them.

import (
	"net/http"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

// allHeaders matches a request that satisfies each of its matchers.
type allHeaders = []*routev3.HeaderMatcher

// probes lists the ways in which a request can be a probe.
func (c Config) probes() []allHeaders {
	ways := []allHeaders{{headerMatches(":path", startsWith(traffic.HealthPath))}}
	if agents := c.Settings.Rules.ProbeAgents; len(agents) > 0 {
		ways = append(ways, allHeaders{headerMatches("user-agent", startsWith(agents...))})
	}
	return ways
}

// streams lists the ways in which a request that is no probe can be a stream.
func (c Config) streams() []allHeaders {
	ways := []allHeaders{
		{hasHeader("upgrade")},
		{headerMatches(":path", exactly(""))}, // only CONNECT has no path
		{
			headerMatches("accept", exactly(traffic.EventStream)),
			not(headerMatches(":method", exactly(http.MethodPost))),
		},
	}
	if paths := c.Settings.Rules.StreamPaths; len(paths) > 0 {
		ways = append(ways, allHeaders{headerMatches(":path", startsWith(paths...))})
	}
	return ways
}

func isGRPC() *routev3.HeaderMatcher {
	return headerMatches("content-type", startsWith(traffic.GRPCType))
}

// fromOutside matches a request from an outside caller. Kubelet and Prometheus follow
// Kubernetes, so they are none. Any other probe shows that a load balancer knows the pod.
func fromOutside() allHeaders {
	return allHeaders{
		not(hasHeader(traffic.MarkHeader)),
		not(headerMatches("user-agent", startsWith("kube-probe/", "Prometheus/"))),
	}
}
