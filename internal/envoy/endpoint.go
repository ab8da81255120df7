package envoy

import (
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"

	"github.com/lameduck-mesh/lameduck/internal/wire"
)

// nameKey, in an endpoint's metadata, is the name that goes into the mark.
const nameKey = "name"

// Endpoints is a Service's EDS resource. A leaving pod is left out, not marked
// as draining: only removal closes its idle connections.
func Endpoints(service string, endpoints []wire.Endpoint) *endpointv3.ClusterLoadAssignment {
	all := make([]*endpointv3.LbEndpoint, len(endpoints))
	for i, e := range endpoints {
		all[i] = podEndpoint(e)
	}
	resource := assignment(service, all)
	// By default TCP would spill to the fallback as soon as 29% of the pods were ejected.
	resource.Policy = &endpointv3.ClusterLoadAssignment_Policy{OverprovisioningFactor: u32(100_000)}
	return resource
}

func podEndpoint(pod wire.Endpoint) *endpointv3.LbEndpoint {
	e := endpoint(socketAddress(pod.Address))
	if pod.Name != "" || pod.TLS != "" {
		e.Metadata = metadata(nameKey, pod.Name)
	}
	if pod.TLS != "" {
		e.Metadata.FilterMetadata[socketMatchKey] = socketMatch(pod.TLS)
	}
	return e
}

func endpoint(address *corev3.Address) *endpointv3.LbEndpoint {
	return &endpointv3.LbEndpoint{HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: &endpointv3.Endpoint{Address: address}}}
}

func assignment(name string, endpoints []*endpointv3.LbEndpoint) *endpointv3.ClusterLoadAssignment {
	return &endpointv3.ClusterLoadAssignment{
		ClusterName: name,
		Endpoints:   []*endpointv3.LocalityLbEndpoints{{LbEndpoints: endpoints}},
	}
}
