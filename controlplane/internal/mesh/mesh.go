package mesh

import (
	"slices"
	"sync"

	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// Publisher passes the mesh on to callers. It must not block, or call the mesh.
type Publisher interface {
	// Publish returns the revision that a caller must hold to know these endpoints.
	Publish(service routing.Service, endpoints []routing.Endpoint) (revision uint64)
	Withdraw(name string) (revision uint64)
	PublishPorts(routing.PortTable)
}

// Mesh holds the Services and the pods' intents, and publishes what follows from them.
type Mesh struct {
	out Publisher

	mu           sync.Mutex
	services     map[string]Service
	routed       map[string][]Endpoint
	pods         map[PodID]*pod
	revisions    map[string]uint64
	portsChanged bool
}

// pod is kept while it is listed or attends.
type pod struct {
	intent   Intent
	accepts  *protocol.PortsReport
	listedIn map[string]bool
	// routedIn is where callers are sent to it now.
	routedIn map[string]bool
	// droppedAt is the revision at which each other Service stopped sending them.
	droppedAt map[string]uint64
	exposed   bool
	presence  *Presence
}

// New returns an empty mesh.
func New(out Publisher) *Mesh {
	return &Mesh{out: out, services: map[string]Service{}, routed: map[string][]Endpoint{}, pods: map[PodID]*pod{}, revisions: map[string]uint64{}}
}

// Update replaces some Services and removes others.
func (m *Mesh) Update(changed []Service, removed []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.publishPorts()
	m.portsChanged = m.portsChanged || len(removed) > 0 || len(m.services) == 0
	for _, name := range removed {
		m.replace(name, nil)
	}
	for _, service := range changed {
		old, known := m.services[service.Name]
		if known {
			service.Meshed, service.TLS, service.Identities = old.Meshed, old.TLS, old.Identities
		}
		m.portsChanged = m.portsChanged || old.Protocol != service.Protocol || old.Untouched != service.Untouched ||
			!slices.Equal(old.ClusterIPs, service.ClusterIPs)
		m.replace(service.Name, &service)
	}
}

func (m *Mesh) publishPorts() {
	if m.portsChanged {
		m.portsChanged = false
		m.out.PublishPorts(PortTable(m.services))
	}
}

func (m *Mesh) replace(name string, service *Service) {
	old := m.services[name].Endpoints
	for _, e := range old {
		delete(m.pod(e.Pod).listedIn, name)
	}
	delete(m.services, name)
	if service != nil {
		m.services[name] = *service
		for _, e := range service.Endpoints {
			p := m.pod(e.Pod)
			// It stays exposed once delisted: a load balancer is slower to forget.
			p.listedIn[name], p.exposed = true, p.exposed || service.Exposed
		}
	}
	m.route(name)
	for _, e := range old {
		m.touch(e.Pod)
	}
}

func (m *Mesh) pod(id PodID) *pod {
	if m.pods[id] == nil {
		m.pods[id] = &pod{listedIn: map[string]bool{}, routedIn: map[string]bool{}, droppedAt: map[string]uint64{}}
	}
	return m.pods[id]
}

// route publishes one Service, and notes which pods that drops.
func (m *Mesh) route(name string) {
	service, exists := m.services[name]
	var now []Endpoint
	var revision uint64
	if exists && !service.Untouched {
		service.Endpoints = slices.Clone(service.Endpoints)
		for i, e := range service.Endpoints {
			service.Endpoints[i].TLS = UseTLS(service, e, m.pod(e.Pod).accepts)
		}
		describe(&service)
		m.portsChanged = m.portsChanged || service.TLS != m.services[name].TLS
		m.services[name] = service
		now = Route(service, func(id PodID) Intent { return m.pod(id).intent })
		endpoints := make([]routing.Endpoint, len(now))
		for i, e := range now {
			endpoints[i] = e.Endpoint
		}
		revision = m.out.Publish(service.Service, endpoints)
	} else {
		revision = m.out.Withdraw(name)
	}
	for _, e := range m.routed[name] {
		p := m.pod(e.Pod)
		delete(p.routedIn, name)
		p.droppedAt[name] = revision
	}
	for _, e := range now {
		p := m.pod(e.Pod)
		p.routedIn[name] = true
		delete(p.droppedAt, name)
	}
	if m.routed[name], m.revisions[name] = now, revision; !exists {
		delete(m.routed, name)
		delete(m.revisions, name)
	}
	for _, e := range service.Endpoints {
		// A pod that we never routed may still be held by a caller that came from another replica.
		if p := m.pod(e.Pod); !p.routedIn[name] && p.droppedAt[name] == 0 {
			p.droppedAt[name] = revision
		}
		m.touch(e.Pod)
	}
}

// touch tells a pod's presence that its standing may have changed, and forgets a pod that has gone.
func (m *Mesh) touch(id PodID) {
	switch p := m.pods[id]; {
	case p == nil:
	case p.presence != nil:
		p.presence.wake()
	case len(p.listedIn) == 0:
		delete(m.pods, id)
	}
}

// Listing is a Service with the state of each of its endpoints.
type Listing struct {
	Service
	Routed map[PodID]bool
	Intent map[PodID]Intent
}

// Listings is a snapshot of every Service, in no order.
func (m *Mesh) Listings() []Listing {
	m.mu.Lock()
	defer m.mu.Unlock()
	var all []Listing
	for name, service := range m.services {
		l := Listing{service, map[PodID]bool{}, map[PodID]Intent{}}
		for _, e := range service.Endpoints {
			l.Routed[e.Pod], l.Intent[e.Pod] = m.pod(e.Pod).routedIn[name], m.pod(e.Pod).intent
		}
		all = append(all, l)
	}
	return all
}
