package envoyconfig

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// Build makes Envoy's configuration.
func Build(in Inputs) envoy.Config {
	pod := in.Pod
	config := envoy.Config{
		Dir:                pod.Dir,
		Settings:           pod.Settings,
		Secret:             pod.Secret,
		KernelHasMaxRTO:    pod.KernelHasMaxRTO,
		MemoryLimit:        pod.MemoryLimit,
		Ports:              in.AppPorts(),
		Names:              pod.Names,
		Services:           in.Catalog.Clusters,
		PortTable:          in.Catalog.Ports,
		Certificate:        in.Certificate,
		Gate:               in.Gate,
		Bypass:             in.Bypassed(),
		ControlPlaneSilent: in.ControlPlaneSilent,
		ControlPlaneGone:   in.ControlPlaneGone,
	}
	config.Settings.HandOff = config.Settings.HandOff && !in.PeersUnreachable
	if len(config.Names) == 0 {
		config.Names = in.Mesh.Names
	}
	if pod.Gateway {
		config.Gateway = pod.Listen
	}
	if pod.Captured() || pod.IsIngress() {
		config.Capture = pod.IPs
		config.Ingress = pod.IsIngress()
		config.Outbound = pod.CallsServices()
	}
	if pod.Spec != nil {
		identity := in.UsableIdentity()
		config.Mesh = &envoy.MeshTLS{
			Identity: identity.Pair,
			Overdue:  identity.Overdue,
			Roots:    in.Mesh.Roots,
			Stage:    in.Stage,
		}
	}
	return config
}

// UsableIdentity is the pod's certificate, once it also has the roots to check its peers with.
func (in Inputs) UsableIdentity() Identity {
	if in.Mesh.Roots == "" {
		return Identity{Overdue: in.Identity.Overdue}
	}
	return in.Identity
}

// Strict is true when the pod takes only mutual TLS.
func (in Inputs) Strict() bool { return in.Stage == envoy.Strict }

// Bypassed is true while the mesh is off. A strict pod would be open to all, and a gateway has no other way.
func (in Inputs) Bypassed() bool { return in.Bypass && in.Pod.Injected() && !in.Strict() }

// MeshOnly is true when the owner says that only mesh callers call the pod, or strict TLS covers every port.
func (in Inputs) MeshOnly() bool {
	if in.Pod.Settings.Policy.MeshOnly && !in.Pod.IsIngress() {
		return true
	}
	if !in.Strict() || !in.Pod.Captured() {
		return false
	}
	spec := in.Pod.Spec
	return len(spec.SkipInbound) == 0 && !slices.ContainsFunc(spec.Ports, func(p podspec.Port) bool { return p.Exempt })
}

// Listeners are the addresses at which Envoy accepts the pod's traffic.
func (in Inputs) Listeners() []netip.AddrPort {
	if in.Pod.Captured() {
		return []netip.AddrPort{netip.AddrPortFrom(netip.IPv4Unspecified(), podspec.InboundPort)}
	}
	if in.Pod.IsIngress() {
		return nil
	}
	addresses := []netip.AddrPort{in.Pod.Listen}
	for _, port := range in.AppPorts() {
		addresses = append(addresses, port.Listen)
	}
	return addresses
}

// AppAddresses are where the app is expected to listen.
func (in Inputs) AppAddresses() []netip.AddrPort {
	var addresses []netip.AddrPort
	for _, port := range in.AppPorts() {
		addresses = append(addresses, port.App)
	}
	if in.Pod.IsIngress() {
		for _, port := range in.Pod.Spec.Ports {
			addresses = append(addresses, netip.AddrPortFrom(netip.IPv4Unspecified(), port.App))
		}
	}
	return addresses
}

// AppPorts are the app's ports that get a listener of their own.
func (in Inputs) AppPorts() []envoy.Port {
	ports := in.portsOfMode()
	for i, port := range ports {
		ports[i].Peers = in.Mesh.Peers[port.Listen.Port()]
		if in.Pod.Spec != nil {
			ports[i].OwnPaths = in.Pod.Spec.ReadinessPaths[port.App.Port()]
		}
	}
	return ports
}

// HandOffPeers lists the peers of one of the pod's ports. It is empty if any HTTP port of a Service's has none.
func (in Inputs) HandOffPeers() []protocol.Peer {
	in.PeersUnreachable = false
	config := Build(in)
	var peers []protocol.Peer
	for _, port := range config.Ports {
		_, isListed := in.Mesh.Ports[port.Listen.Port()]
		switch {
		case config.HandsOff(port):
			peers = port.Peers
		case isListed && port.Protocol != routing.TCP:
			return nil
		}
	}
	return peers
}

func (in Inputs) portsOfMode() []envoy.Port {
	switch pod := in.Pod; {
	case pod.Gateway, pod.IsIngress():
		return nil
	case pod.Spec == nil:
		return []envoy.Port{{Listen: pod.Listen, App: pod.App, Protocol: routing.HTTP}}
	case pod.Captured():
		return capturedPorts(pod, in.Mesh)
	default:
		return explicitPorts(pod)
	}
}

func explicitPorts(pod Pod) []envoy.Port {
	var ports []envoy.Port
	for _, port := range pod.Spec.Ports {
		ports = append(ports, envoy.Port{
			Listen:   netip.AddrPortFrom(pod.Listen.Addr(), port.Listen),
			App:      netip.AddrPortFrom(pod.IPs[0], port.App),
			Protocol: port.Protocol,
			Exempt:   port.Exempt,
		})
	}
	return ports
}

// capturedPorts joins the ports that the pod declares with those that Services point at.
// For the protocol, the pod's annotation comes first, then a Service, then the port's name.
func capturedPorts(pod Pod, mesh Mesh) []envoy.Port {
	known := map[uint16]podspec.Port{}
	for number, protocol := range mesh.EverPorts {
		known[number] = podspec.Port{Protocol: protocol}
	}
	for _, port := range pod.Spec.Ports {
		if byService, ok := mesh.Ports[port.App]; ok && byService != routing.Sniff && !port.Pinned {
			port.Protocol = byService
		}
		known[port.App] = port
	}
	for _, own := range []uint16{podspec.HookPort, podspec.InboundPort, podspec.OutboundPort} {
		delete(known, own)
	}
	var ports []envoy.Port
	for _, number := range slices.Sorted(maps.Keys(known)) {
		for _, ip := range pod.IPs {
			address := netip.AddrPortFrom(ip, number)
			ports = append(ports, envoy.Port{
				Listen:   address,
				App:      address,
				Protocol: known[number].Protocol,
				Exempt:   known[number].Exempt,
			})
		}
	}
	return ports
}
