// Package overview joins what the control plane's replicas say into one view. It imports only package wire.
package overview

import (
	"slices"
	"strings"

	"github.com/lameduck-mesh/lameduck/internal/statusapi"
)

// Reply is one replica's, or why there is none.
type Reply struct {
	statusapi.ReplicaStatus
	Name string
	Err  error
}

// Mesh is what `lameduck status` prints.
type Mesh struct {
	Services []statusapi.ServiceStatus `json:"services"`
	Replicas []Replica                 `json:"replicas"`
	// Sidecars counts them by version, in all namespaces.
	Sidecars map[string]int `json:"sidecars"`
	Behind   []string       `json:"behind"`
}

// Replica is one of the control plane's.
type Replica struct {
	Name     string   `json:"name"`
	Version  string   `json:"version,omitempty"`
	Callers  int      `json:"callers"`
	WatchAge *float64 `json:"watchAge,omitempty"`
	Problem  string   `json:"problem,omitempty"`
}

// Merge takes the Services from one replica that has no problem, as all hear from every pod.
// Callers are each on a single replica. An empty namespace means all.
func Merge(replies []Reply, namespace string) Mesh {
	mesh := Mesh{Services: []statusapi.ServiceStatus{}, Sidecars: map[string]int{}, Behind: []string{}}
	var best *Reply
	for _, r := range replies {
		if r.Err != nil {
			r.Problem = "no answer: " + r.Err.Error()
		} else if best == nil || best.Problem != "" && r.Problem == "" {
			best = &r
		}
		mesh.Replicas = append(mesh.Replicas, Replica{r.Name, r.Version, r.Callers, r.WatchAge, r.Problem})
		mesh.Behind = append(mesh.Behind, r.Behind...)
		for version, count := range r.Sidecars {
			mesh.Sidecars[version] = max(mesh.Sidecars[version], count)
		}
	}
	slices.Sort(mesh.Behind)
	if best == nil {
		return mesh
	}
	for _, service := range best.Services {
		if namespace == "" || strings.HasPrefix(service.Name, namespace+"/") {
			mesh.Services = append(mesh.Services, service)
		}
	}
	return mesh
}

// Steady is the view less the ages, which change at each reading.
func (m Mesh) Steady() Mesh {
	m.Replicas = slices.Clone(m.Replicas)
	for i := range m.Replicas {
		m.Replicas[i].WatchAge = nil
	}
	return m
}
