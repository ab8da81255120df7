package mesh

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/lameduck-mesh/lameduck/internal/protocol"
)

// peerFinder finds the pods that could take an endpoint's requests. Endpoints that are in the same Services have the
// same candidates, so it lists those once. It is valid until a Service is routed again or a pod reports.
type peerFinder struct {
	reportOf func(PodID) Report
	// known is keyed by the names of some Services.
	known map[string]candidates
}

// candidates are the pods that are fit to be peers, by their Group and in the order of their addresses.
type candidates map[string][]*Endpoint

func (m *Mesh) newPeerFinder() peerFinder {
	return peerFinder{reportOf: m.reportOf, known: map[string]candidates{}}
}

// appendPeers adds some pods that could take an endpoint's requests, whichever of its Services they were meant for.
// They are the next ones by address, so that each pod is the peer of about as many others.
func (f peerFinder) appendPeers(peers []protocol.Peer, e Endpoint, services []*serviceRecord) []protocol.Peer {
	if len(services) == 0 || !isInterchangeable(e, services) {
		return peers
	}
	alike := f.candidatesIn(services)[e.Group]
	start, _ := slices.BinarySearchFunc(alike, e.Address, func(other *Endpoint, address netip.AddrPort) int {
		return other.Address.Compare(address)
	})
	for i := 0; i < len(alike) && len(peers) < protocol.MaxPeers; i++ {
		other := alike[(start+i)%len(alike)]
		if other.Pod != e.Pod && other.Address != e.Address {
			peer := protocol.Peer{Address: other.Address, Name: other.Name, TLS: other.TLS, Identity: other.Identity}
			peers = append(peers, peer)
		}
	}
	return peers
}

// candidatesIn returns the meshed pods that stay, accept connections, and are routed by all of some Services.
func (f peerFinder) candidatesIn(services []*serviceRecord) candidates {
	var names []string
	for _, service := range services {
		names = append(names, service.source.Name)
	}
	key := strings.Join(names, " ")
	if found, ok := f.known[key]; ok {
		return found
	}
	found := candidates{}
	routed := services[0].routed
	for i, e := range routed {
		report := f.reportOf(e.Pod)
		isWell := e.takesMark() && e.Tie == Tied && !e.Terminating && report.Intent == Staying && report.accepts(e)
		lacksIt := func(service *serviceRecord) bool { return !service.routes(e) }
		if isWell && !slices.ContainsFunc(services[1:], lacksIt) {
			found[e.Group] = append(found[e.Group], &routed[i])
		}
	}
	f.known[key] = found
	return found
}

// isInterchangeable is false for a pod whose callers may want it and no other.
func isInterchangeable(e Endpoint, services []*serviceRecord) bool {
	isPinned := func(service *serviceRecord) bool { return service.source.Pinned }
	return e.Group != "" && e.Name != "" && !slices.ContainsFunc(services, isPinned)
}
