// Package envoyconfig builds Envoy's configuration from its inputs, and keeps Envoy on the latest that it accepts.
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
	"github.com/lameduck-mesh/lameduck/sidecar/internal/link"
)

// Inputs are all that Envoy's configuration is built from.
type Inputs struct {
	Pod Pod
	// Mesh is what the control plane says of the pod, and Catalog what it says of the Services that the pod calls.
	Mesh    Mesh
	Catalog link.Contents
	// PeersUnreachable turns hand-off off, so that no request waits for connect timeouts.
	PeersUnreachable bool
	// Certificate is the owner's, for outside callers. Identity is the pod's own, for mutual TLS.
	Certificate *certs.Pair
	Identity    Identity
	Stage       envoy.Stage
	// Learned are the ports that the rules of capture have seen answer HTTP.
	Learned []uint16
	// Bypass is true once the mesh is off for new connections.
	Bypass bool
	// Refusing are the ports of Envoy's own on which it closes new connections, because the app is dead.
	Refusing []uint16
	// Gate is the lifecycle's. Routes keep it too, so that it needs no filter.
	Gate drain.Gate
	// ControlPlaneSilent is true while no replica answers, and ControlPlaneGone once that has lasted a long time.
	ControlPlaneSilent, ControlPlaneGone bool
}

// Pod is what the sidecar was told at its start.
type Pod struct {
	Dir      envoy.Dir
	Settings settings.Settings
	// Secret goes into this Envoy's marks.
	Secret string
	// KernelHasMaxRTO is true if sockets take envoy.MaxRTOOption.
	KernelHasMaxRTO bool
	// MemoryLimit is in bytes. It is zero with none.
	MemoryLimit int64
	// Gateway is true when Listen is in front of other Services, and not of App.
	Gateway     bool
	Listen, App netip.AddrPort
	// Names are what callers may call the pod. With none, the control plane says.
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

// StageFor is the stage that a TLS mode asks of the pod. A gateway or an ingress controller is for outside callers,
// so it is never strict.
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
	// Overdue is true when renewal has failed for so long that peers' certificates may be expiring.
	Overdue bool
}

// Mesh is the part of the replicas' updates that bears on the configuration.
type Mesh struct {
	// Known is false until a replica has answered.
	Known bool
	Roots string
	// Names are the Services that list the pod, outside Kubernetes.
	Names []string
	// Ports are the pod's ports that Services point at, with what those declare. EverPorts also holds those that one
	// once did, because callers are slower to forget them.
	Ports, EverPorts map[uint16]routing.Protocol
	// EverHTTP are those that a Service has ever declared as HTTP, and Learned those that a pod like this has learned.
	EverHTTP, Learned []uint16
	// Peers are by the port that callers dial.
	Peers map[uint16][]protocol.Peer
}

// With returns the Mesh that follows from the replicas' latest updates. With none, the last one stands.
func (m Mesh) With(updates []protocol.Update) Mesh {
	if len(updates) == 0 {
		return m
	}
	var roots, names []string
	learned := slices.Clone(m.Learned)
	for _, update := range updates {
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
		Known: true,
		// During a rotation the replicas may differ, and the pod trusts them all.
		Roots:     strings.Join(slices.Compact(roots), ""),
		Names:     sortedSet(names),
		Ports:     updates[0].Ports,
		EverPorts: ever,
		EverHTTP:  sortedSet(everHTTP),
		Learned:   sortedSet(learned),
		Peers:     updates[0].Peers,
	}
}

// Inherited is the Mesh of a sidecar that finds these ports captured by the one before it. It keeps them so, since
// callers may be sending them TLS and the mark.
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
