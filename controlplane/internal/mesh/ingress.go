package mesh

// This file publishes a pod's address to the ingress controllers that dial it, as a Service of its own.

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// publishAddress sends calls to the pod while it is routed, and otherwise to its peers. With no peer they still go to
// the pod, but with no mark, as an outside caller's would: there is nowhere to try again if it turned them back.
func (m *Mesh) publishAddress(a *addressRecord, services []*serviceRecord) {
	own := a.endpoint.forCallers()
	own.Failing = false
	service := routing.Service{
		Name:       routing.PodServiceName(own.Address),
		ClusterIPs: []netip.AddrPort{own.Address},
		Meshed:     a.endpoint.takesMark() && isInterchangeable(a.endpoint, services),
		Replay:     replayOf(services),
	}
	service.Protocol, _ = a.endpoint.Evidence.Decide()
	// A pod behind a headless Service is never held, so it closes its gate even if it is the last.
	isStaying := m.reportOf(a.endpoint.Pod).Intent == Staying
	isRouted := service.Meshed && slices.ContainsFunc(services, func(s *serviceRecord) bool {
		return s.routes(a.endpoint) && (isStaying || !s.source.Headless)
	})

	var endpoints []routing.Endpoint
	if !isRouted {
		own.Name = ""
	}
	if isRouted || len(a.peers) == 0 {
		endpoints = append(endpoints, own)
	}
	identities := []string{a.endpoint.Identity}
	for _, peer := range a.peers {
		standby := peer.Endpoint()
		standby.Standby = isRouted
		endpoints = append(endpoints, standby)
		identities = append(identities, peer.Identity)
	}
	slices.Sort(identities)
	identities = slices.Compact(identities)
	service.Identities = slices.DeleteFunc(identities, func(identity string) bool { return identity == "" })
	service.TLS = endpoints[0].TLS
	service.Pod = &routing.Pod{First: endpoints[0].Address, Name: endpoints[0].Name}
	if len(services) > 0 {
		service.Pod.Service = slices.Min(slices.Collect(maps.Keys(a.services)))
	}

	revision := m.publisher.Publish(service, endpoints)
	if isRouted {
		a.droppedAt = 0
	} else if a.droppedAt == 0 {
		a.droppedAt = revision
	}
}

// replayOf allows only the replays that all the Services do, since a call to a pod names none of them.
func replayOf(services []*serviceRecord) routing.Replay {
	replay := routing.ReplayOff
	for i, service := range services {
		switch own := service.source.Replay; {
		case own == routing.ReplayOff:
			return own
		case i == 0, own != routing.ReplayIdempotencyKey:
			replay = own
		}
	}
	return replay
}
