package mesh

import (
	"maps"
	"slices"

	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// Presence is one stream's right to speak for a pod. A later one for the same pod takes it over.
type Presence struct {
	mesh *Mesh
	ids  []PodID
	wake func()
}

// Attend begins a presence. Wake is called, and must not block, when its Standing may have changed.
func (m *Mesh) Attend(ids []PodID, wake func()) *Presence {
	m.mu.Lock()
	defer m.mu.Unlock()
	presence := &Presence{m, ids, wake}
	for _, id := range ids {
		m.pod(id).presence = presence
	}
	return presence
}

// each visits the pods that are still this presence's.
func (p *Presence) each(visit func(PodID, *pod)) {
	p.mesh.mu.Lock()
	defer p.mesh.mu.Unlock()
	for _, id := range p.ids {
		if own := p.mesh.pods[id]; own != nil && own.presence == p {
			visit(id, own)
		}
	}
}

// Intend records what the pod has said. Staying clears the leaving of an earlier sidecar at its address.
func (p *Presence) Intend(intent Intent) {
	p.each(func(_ PodID, own *pod) { p.mesh.intend(own, intent) })
}

func (m *Mesh) intend(p *pod, intent Intent) {
	if p.intent != intent {
		p.intent = intent
		m.reroute(p)
	}
}

// Accept records how the pod's ports take mutual TLS.
func (p *Presence) Accept(ports *protocol.PortsReport) {
	p.each(func(_ PodID, own *pod) {
		if ports != nil && (own.accepts == nil || !maps.Equal(own.accepts.Accepts, ports.Accepts)) {
			own.accepts = ports
			p.mesh.reroute(own)
		}
	})
}

func (m *Mesh) reroute(p *pod) {
	for name := range p.listedIn {
		m.route(name)
	}
	m.publishPorts()
}

// End leaves a leaving pod unrouted for as long as it is listed: it has most likely exited.
func (p *Presence) End() {
	p.each(func(id PodID, own *pod) {
		if own.intent == LeavingIfReplaced {
			p.mesh.intend(own, Leaving)
		}
		own.presence = nil
		p.mesh.touch(id)
	})
}

// Standing is a pod's place in the mesh.
type Standing struct {
	Services []string
	Ports    map[uint16]routing.Protocol
	Routed   bool
	// DroppedAt is the revision of each Service that its callers must hold, to hold it without the pod.
	DroppedAt map[string]uint64
	// Latest is the present revision of each Service that lists it.
	Latest  map[string]uint64
	Exposed bool
}

// Standing is a snapshot.
func (p *Presence) Standing() Standing {
	s := Standing{Ports: map[uint16]routing.Protocol{}, DroppedAt: map[string]uint64{}, Latest: map[string]uint64{}}
	p.each(func(id PodID, own *pod) {
		s.Routed, s.Exposed = s.Routed || len(own.routedIn) > 0, s.Exposed || own.exposed
		for name, revision := range own.droppedAt {
			s.DroppedAt[name] = max(s.DroppedAt[name], revision)
		}
		for _, name := range slices.Sorted(maps.Keys(own.listedIn)) {
			s.Services, s.Latest[name] = append(s.Services, name), p.mesh.revisions[name]
			service := p.mesh.services[name]
			for _, e := range service.Endpoints {
				if e.Pod != id {
					continue
				}
				if known, ok := s.Ports[e.Address.Port()]; !ok || known == routing.Sniff {
					s.Ports[e.Address.Port()] = service.Protocol
				}
			}
		}
	})
	return s
}
