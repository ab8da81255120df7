package mesh

import (
	"cmp"
	"slices"

	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// PodID is a pod's namespace and UID in Kubernetes, and its address elsewhere.
type PodID string

// PodIn is the ID of a Kubernetes pod. It has the namespace so that a Service elsewhere, whose EndpointSlices may name
// any UID, never counts as one of the pod's.
func PodIn(namespace, uid string) PodID { return PodID(namespace + "/" + uid) }

// Tie is what a source knows of whether an endpoint's address belongs to its pod.
type Tie int

// The ties.
const (
	// Tied is for a pod that has the address.
	Tied Tie = iota
	// Ended is for a pod that had it, and has been deleted or has completed. Another pod may have the address now.
	Ended
	// Untied is for an address that only the Service's own list vouches for.
	Untied
)

// Service is one port of a Service, as a source lists it.
type Service struct {
	routing.Service
	Endpoints []Endpoint
	// Exposed is true for a NodePort or LoadBalancer Service.
	Exposed bool
	// Headless is true when it has no ClusterIP, so that callers dial its pods.
	Headless bool
	// Pinned is true when a caller may want one of its pods and no other.
	Pinned bool
	// Mode is the TLS mode of its namespace.
	Mode routing.TLSMode
	// Bypassed is true if all the pods of its namespace are asked to bypass.
	Bypassed bool
}

// Endpoint is an address that a Service lists, whether or not it gets traffic.
type Endpoint struct {
	routing.Endpoint
	Pod PodID
	Tie Tie
	// PodName is for people, and may be empty.
	PodName     string
	Serving     bool
	Terminating bool
	// Identity is the pod's SPIFFE identity. It is empty without a sidecar.
	Identity string
	// Uninjected is true for a pod that has opted in, and is not known to have a sidecar.
	Uninjected bool
	// Exempt is true when strict TLS does not apply to the port.
	Exempt bool
	// TakesPlaintext is true if its pod has reported that it does, if only until its callers have changed to TLS.
	TakesPlaintext bool
	// Group is the same for pods that could take each other's requests. It is empty for one with an identity of its
	// own.
	Group string
	// Workload is what made the pod, such as deployment/web. It is empty if that is unknown.
	Workload string
	// Evidence is what is known of the port's protocol. A source gives the part that is in the pod's spec.
	Evidence routing.Evidence
	// Template is the same for pods that run the same programs, and so speak the same protocols.
	Template string
	// Unmarked is true for a meshed pod whose Envoy does not carry the port, and so could not take the mark off.
	Unmarked bool
	// Bypassed is true if the pod's own annotation asks it to bypass.
	Bypassed bool
}

// takesMark is true if callers put their mark on requests to the endpoint.
func (e Endpoint) takesMark() bool { return e.Name != "" && !e.Unmarked }

// forCallers is the endpoint as it is published.
func (e Endpoint) forCallers() routing.Endpoint {
	published := e.Endpoint
	if e.Unmarked {
		published.Name = ""
	}
	return published
}

// Route picks the endpoints that get a Service's traffic. It never picks an uninjected pod of a strict namespace, which
// could only be called in the clear. Of the others that serve, it takes the first group that has any:
//
//   - Pods that are staying, and accept connections.
//   - Last pods that accept connections. So the last old pod is held until a new one accepts.
//   - Pods that are staying, and do not accept yet. Callers then still find them if the control plane dies.
func Route(service Service, reportOf func(PodID) Report) []Endpoint {
	staying := make([]Endpoint, 0, len(service.Endpoints))
	var last, refusing []Endpoint
	shunsUninjected := service.shunsUninjected()
	for _, e := range service.Endpoints {
		report := reportOf(e.Pod)
		stays := report.Intent == Staying && !e.Terminating
		switch {
		case !e.Serving || report.Intent == Leaving || e.Uninjected && shunsUninjected:
			continue
		case stays && report.accepts(e):
			staying = append(staying, e)
		case stays:
			refusing = append(refusing, e)
		case e.Name != "" && report.accepts(e): // without a sidecar, a terminating pod has had its SIGTERM
			last = append(last, e)
		}
	}
	routed := staying
	if len(routed) == 0 {
		routed = last
	}
	if len(routed) == 0 {
		routed = refusing
	}
	// A fixed order lets all replicas build the same resource, and so give it the same version.
	slices.SortFunc(routed, func(a, b Endpoint) int {
		return cmp.Or(a.Address.Compare(b.Address), cmp.Compare(a.Pod, b.Pod))
	})
	return slices.CompactFunc(routed, func(a, b Endpoint) bool { return a.Address == b.Address })
}
