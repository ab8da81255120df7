package controlplane

import (
	"slices"
	"sync"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/mesh"
)

// mostEjected bounds what one pod can make us keep.
const mostEjected = 100

// roster holds what the attending sidecars say of themselves, for /status.
type roster struct {
	mu      sync.Mutex
	members map[*session]member
}

type member struct {
	name, version string
	pods          []mesh.PodID
	ejected       []string
}

func (r *roster) set(s *session, m member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m.ejected = m.ejected[:min(len(m.ejected), mostEjected)]
	r.members[s] = m
}

func (r *roster) remove(s *session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.members, s)
}

type rollCall struct {
	versions  map[string]int
	versionOf map[mesh.PodID]string
	ejectedBy map[string][]string
}

func (r *roster) call() rollCall {
	r.mu.Lock()
	defer r.mu.Unlock()
	roll := rollCall{map[string]int{}, map[mesh.PodID]string{}, map[string][]string{}}
	for _, m := range r.members {
		roll.versions[m.version]++
		for _, pod := range m.pods {
			roll.versionOf[pod] = m.version
		}
		for _, endpoint := range m.ejected {
			roll.ejectedBy[endpoint] = append(roll.ejectedBy[endpoint], m.name)
		}
	}
	for _, names := range roll.ejectedBy {
		slices.Sort(names)
	}
	return roll
}
