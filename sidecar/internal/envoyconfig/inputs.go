// Package envoyconfig builds Envoy's configuration from its inputs, and sends Envoy each change. If Envoy rejects a
// change, it keeps the last good value of that input.
//
// Each input has one writer. Build is a pure function of them all, and whoever
// reports on the pod reads Store.Applied, which holds only what Envoy has accepted.
package envoyconfig

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/certs"
	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/settings"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/outbound/catalog"
)

// Inputs are all that Envoy's configuration is built from.
type Inputs struct {
	Pod Pod
	// Mesh is what the control plane says of the pod, and Catalog what it says of the Services that the pod calls.
	Mesh    Mesh
	Catalog catalog.Contents
	// PeersUnreachable turns hand-off off, so that no request waits for a connection to a peer to time out.
	PeersUnreachable bool
	// Certificate is the one from --tls-cert, for outside callers. Identity is the pod's own, for mutual TLS.
	Certificate *certs.Pair
	Identity    Identity
	Stage       envoy.Stage
	// Learned are the ports that the capture rules have seen answer HTTP.
	Learned []uint16
	// Bypass is true once the mesh is off for new connections.
	Bypass bool
	// Refusing are the ports on which Envoy closes new connections because the app is dead. Only a pod without capture
	// has any.
	Refusing []uint16
	// Gate is the gate that the lifecycle wants. Envoy's routes enforce it too, so that it works without the filter.
	Gate drain.Gate
	// ControlPlaneSilent is true while no replica answers, and ControlPlaneGone once that has lasted for goneAfter.
	ControlPlaneSilent, ControlPlaneGone bool
}

// Pod is what the sidecar was told at its start.
type Pod struct {
	Dir      envoy.Dir
	Settings settings.Settings
	// Secret is a random token that this Envoy puts in the mark of each request that it sends.
	Secret string
	// KernelHasMaxRTO is true if the kernel supports the socket option envoy.MaxRTOOption.
	KernelHasMaxRTO bool
	// MemoryLimit is the sidecar's memory limit in bytes, or zero if it has none.
	MemoryLimit int64
	// Gateway is true when requests to Listen are routed to Services, and not to App.
	Gateway     bool
	Listen, App netip.AddrPort
	// Names are the names in a request's mark that this pod accepts as its own. If it is empty, Mesh.Names is used.
	Names []string
	// Spec is nil outside Kubernetes.
	Spec *podspec.Pod
	IPs  []netip.Addr
}

// Injected is true for a sidecar beside an app in Kubernetes.
func (p Pod) Injected() bool { return p.Spec != nil && !p.Gateway }

// Captured is true when nftables sends the pod's inbound HTTP to Envoy.
func (p Pod) Captured() bool { return p.Injected() && p.Spec.Mode.CapturesInbound() }

// IsIngress is true in ingress mode.
func (p Pod) IsIngress() bool { return p.Injected() && p.Spec.Mode == podspec.Ingress }

// CallsServices is true when Envoy carries calls to Services.
func (p Pod) CallsServices() bool {
	return p.Gateway || p.Injected() && p.Spec.Mode.CapturesCalls()
}

// StageFor returns the stage that the pod should reach under a TLS mode. A gateway or an ingress controller serves
// outside callers, so it is never strict.
func (p Pod) StageFor(mode routing.TLSMode) envoy.Stage {
	if mode == routing.TLSStrict && !p.Gateway && !p.IsIngress() {
		return envoy.Strict
	}
	return envoy.Lenient
}

// Identity is the pod's certificate.
type Identity struct {
	// Pair is nil until the pod has one.
	Pair   *certs.Pair
	Expiry time.Time
	// Overdue is true when renewal has failed for so long that other pods' certificates may be expiring.
	Overdue bool
}

// Mesh is the part of the replicas' updates that affects Envoy's configuration.
type Mesh struct {
	// Known is false until a replica has answered.
	Known bool
	// Announced is true once a replica that is past its warm-up has answered. Until then, callers may not have heard of
	// the pod.
	Announced bool
	Roots     string
	// Names are the Services that list the pod.
	Names []string
	// Ports are the pod's ports that Services target, with the protocol that each Service declares. EverPorts also
	// keeps the ports that a Service targeted earlier, because callers may still send to them.
	Ports, EverPorts map[uint16]routing.Protocol
	// EverHTTP are the ports that a Service has ever declared as HTTP. Learned are those that the control plane says
	// this pod, or another that runs the same programs, has seen answer HTTP.
	EverHTTP, Learned []uint16
	// Peers lists the pod's peers for each port that callers dial.
	Peers map[uint16][]protocol.Peer
}

// With returns the Mesh after the replicas' latest updates. If there are no updates, it returns m unchanged.
func (m Mesh) With(updates []protocol.Update) Mesh {
	if len(updates) == 0 {
		return m
	}
	var roots, names []string
	learned := slices.Clone(m.Learned)
	announced := m.Announced
	for _, update := range updates {
		announced = announced || !update.WarmingUp
		learned = append(learned, update.Learned...)
		roots = append(roots, update.Roots)
		names = append(names, update.Names...)
	}
	ever := map[uint16]routing.Protocol{}
	maps.Copy(ever, m.EverPorts)
	maps.Copy(ever, updates[0].Ports)
	everHTTP := slices.Clone(m.EverHTTP)
	for port, protocol := range ever {
		if protocol == routing.HTTP {
			everHTTP = append(everHTTP, port)
		}
	}
	return Mesh{
		Known:     true,
		Announced: announced,
		// During a rotation the replicas may have different roots, and the pod trusts them all.
		Roots:     strings.Join(slices.Compact(roots), ""),
		Names:     sortedSet(names),
		Ports:     updates[0].Ports,
		EverPorts: ever,
		EverHTTP:  sortedSet(everHTTP),
		Learned:   sortedSet(learned),
		Peers:     updates[0].Peers,
	}
}

// Inherited returns the first Mesh of a restarted sidecar, given the ports that its predecessor captured. They stay
// captured, since callers may be sending TLS and the mark to them.
func Inherited(httpPorts []uint16) Mesh {
	mesh := Mesh{EverPorts: map[uint16]routing.Protocol{}, EverHTTP: httpPorts}
	for _, port := range httpPorts {
		mesh.EverPorts[port] = routing.HTTP
	}
	return mesh
}

func sortedSet[T cmp.Ordered](items []T) []T {
	slices.Sort(items)
	return slices.Compact(items)
}
