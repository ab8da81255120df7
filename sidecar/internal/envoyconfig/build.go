package envoyconfig

import (
	"slices"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// Build makes Envoy's configuration.
func Build(in Inputs) envoy.Config {
	pod := in.Pod
	config := envoy.Config{
		Dir:              pod.Dir,
		Settings:         pod.Settings,
		Secret:           pod.Secret,
		KernelHasMaxRTO:  pod.KernelHasMaxRTO,
		MemoryLimit:      pod.MemoryLimit,
		Ports:            in.AppPorts(),
		Names:            pod.Names,
		TrustedProxies:   pod.Settings.TrustedProxies.For(pod.IPs),
		Services:         in.Catalog.Services,
		PortTables:       []routing.PortTable{in.Catalog.Ports, in.Catalog.PodPorts},
		Certificate:      in.Certificate,
		Gate:             in.Gate,
		Bypass:           in.EnvoyBypasses(),
		ControlPlaneGone: in.ControlPlaneGone,
	}
	config.Settings.HandOff = config.Settings.HandOff && !in.PeersUnreachable
	if len(config.Names) == 0 {
		config.Names = in.Mesh.Names
	}
	if pod.Gateway {
		config.Gateway = pod.Listen
		config.AwaitsHosts = in.Catalog.Revision == 0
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

// UsableIdentity returns the pod's certificate. Pair is nil until the pod also has the roots to verify other pods.
func (in Inputs) UsableIdentity() Identity {
	if in.Mesh.Roots == "" {
		return Identity{Overdue: in.Identity.Overdue}
	}
	return in.Identity
}

// Strict is true when the pod takes only mutual TLS.
func (in Inputs) Strict() bool { return in.Stage == envoy.Strict }

// EnvoyBypasses is true when bypass is on and Envoy implements it, by proxying connections as raw TCP. With capture,
// the kernel implements it instead. A pod that is strict, or changing its TLS mode, is never bypassed.
func (in Inputs) EnvoyBypasses() bool {
	return in.Bypass && !in.Pod.Captured() && in.Stage == envoy.Lenient
}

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
