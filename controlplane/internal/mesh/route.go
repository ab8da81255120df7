// Package mesh is the model between the sources and xDS: which Services there
// are, which pods are leaving, and so where traffic goes. It knows neither
// Kubernetes nor Envoy, and imports only package wire.
package mesh

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// PodID is a pod's UID in Kubernetes, and its address elsewhere.
type PodID string

// Service is one port of a Service, as a source lists it.
type Service struct {
	routing.Service
	Endpoints []Endpoint
	// Exposed is true for a NodePort or LoadBalancer Service.
	Exposed bool
	// Untouched is true when we cannot honour the Service's meaning, so that kube-proxy keeps its traffic.
	Untouched bool
	Mode      routing.TLSMode
}

// Endpoint is one that is listed, whatever its state.
type Endpoint struct {
	routing.Endpoint
	Pod PodID
	// PodName is for people, and may be empty.
	PodName              string
	Serving, Terminating bool
	// Identity is empty without a sidecar. Exempt is true when strict does not apply to the port.
	Identity string
	Exempt   bool
}

// Intent is what a pod has said of itself.
type Intent int

// What a pod can say.
const (
	Staying Intent = iota
	// LeavingIfReplaced stays routed while it is among a Service's last pods.
	LeavingIfReplaced
	Leaving
)

// Route picks the endpoints that get a Service's traffic: those that serve and
// are staying, or while there are none, its last pods.
func Route(service Service, intent func(PodID) Intent) []Endpoint {
	var staying, last []Endpoint
	for _, e := range service.Endpoints {
		switch said := intent(e.Pod); {
		case !e.Serving || said == Leaving:
		case said == Staying && !e.Terminating:
			staying = append(staying, e)
		case e.Name != "": // without a sidecar, a terminating pod has had its SIGTERM
			last = append(last, e)
		}
	}
	if len(staying) == 0 {
		staying = last
	}
	// Replicas must make equal resources from equal facts.
	slices.SortFunc(staying, func(a, b Endpoint) int { return cmp.Or(a.Address.Compare(b.Address), cmp.Compare(a.Pod, b.Pod)) })
	return slices.CompactFunc(staying, func(a, b Endpoint) bool { return a.Address == b.Address })
}

// PortTable sums up the Services' protocols by port number.
func PortTable(services map[string]Service) routing.PortTable {
	byPort := map[uint16]map[routing.Protocol][]netip.Addr{}
	for _, s := range services {
		protocol := s.Protocol
		if s.Untouched {
			protocol = routing.TCP
		} else if s.TLS == routing.TLSRequired {
			protocol = protocol.Strictly()
		}
		for _, address := range s.ClusterIPs {
			if byPort[address.Port()] == nil {
				byPort[address.Port()] = map[routing.Protocol][]netip.Addr{}
			}
			byPort[address.Port()][protocol] = append(byPort[address.Port()][protocol], address.Addr())
		}
	}
	table := routing.PortTable{}
	for port, ips := range byPort {
		usual := slices.MaxFunc(slices.Sorted(maps.Keys(ips)), func(a, b routing.Protocol) int { return len(ips[a]) - len(ips[b]) })
		delete(ips, usual)
		for _, list := range ips {
			slices.SortFunc(list, netip.Addr.Compare)
		}
		table[port] = routing.PortRule{Usual: usual, Except: ips}
	}
	return table
}
