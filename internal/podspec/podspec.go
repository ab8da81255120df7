// Package podspec is what the injector tells a sidecar of its pod, and the ports, paths and labels that both rely on.
// It links no gRPC, so that the small hook program can import it.
package podspec

import (
	"net/netip"
	"slices"

	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// What the injector, the capture rules and the sidecar must agree on.
const (
	HookPort     = 8022
	ExplicitPort = 8012
	OutboundPort = 15001
	InboundPort  = 15006
	// ProxyID is the user and group of the sidecar. Capture knows its traffic by the group.
	ProxyID = 1337
	// AppPriority is the SO_PRIORITY of the sidecar's connections to its own app,
	// which capture must let by. Unlike SO_MARK it takes no privilege.
	AppPriority = 1

	HookPath    = "/wait-for-drain"
	TokenHeader = "X-Lameduck-Token" //nolint:gosec // a header's name
	// ContainerParameter names the container whose hook is calling.
	ContainerParameter = "container"
	// ProbePath, followed by an index into Pod.Probes, runs that probe.
	ProbePath = "/probe/"

	// PodVariable holds a Pod as JSON. The others come from the downward API.
	PodVariable    = "LAMEDUCK_POD"
	PodIPsVariable = "LAMEDUCK_POD_IPS"
	PodUIDVariable = "LAMEDUCK_POD_UID"
	CPUsVariable   = "LAMEDUCK_POD_CPUS"

	// TokenAudience is the audience of the token that a pod shows to the control plane.
	TokenAudience = "lameduck"
	TokenDir      = "/var/run/secrets/lameduck" //nolint:gosec // a path
	// APICredentialsDir is where Kubernetes puts a pod's token for the API server.
	APICredentialsDir = "/var/run/secrets/kubernetes.io/serviceaccount" //nolint:gosec // a path

	InjectLabel    = "lameduck.dev/inject"
	InjectEnabled  = "enabled"
	InjectDisabled = "disabled"
	// SidecarLabel holds the version of an injected pod's sidecar.
	SidecarLabel     = "lameduck.dev/sidecar"
	SidecarContainer = "lameduck-sidecar"
)

// Mode is how traffic reaches the sidecar.
type Mode string

// The traffic modes.
const (
	Transparent Mode = "transparent"
	InboundOnly Mode = "inbound-only"
	Explicit    Mode = "explicit"
)

// Mesh is what a pod must know before it can reach the control plane. None of it is secret.
type Mesh struct {
	Roots        string         `json:"roots"`
	ServiceCIDRs []netip.Prefix `json:"serviceCIDRs,omitempty"`
}

// Pod is what the injector tells a sidecar of its pod.
type Pod struct {
	Mode Mode `json:"mode"`
	// System is the control plane's namespace.
	System string `json:"system"`
	// Mesh is nil in a manifest injected offline. The pod then reads MeshConfigMap.
	Mesh *Mesh `json:"mesh,omitempty"`
	// TLS is the mode when the pod was injected, which holds until the control plane says otherwise.
	TLS routing.TLSMode `json:"tls,omitempty"`
	// ServesTLS is true when its ports serve the owner's certificate, and so take no mutual TLS.
	ServesTLS    bool        `json:"servesTLS,omitempty"`
	Ports        []Port      `json:"ports,omitempty"`
	SkipInbound  []uint16    `json:"skipInbound,omitempty"`
	SkipOutbound []uint16    `json:"skipOutbound,omitempty"`
	Containers   []Container `json:"containers,omitempty"`
	Probes       []Action    `json:"probes,omitempty"`
}

// Port is one of the app's TCP ports.
type Port struct {
	App uint16 `json:"app"`
	// Listen is Envoy's port in front of it, in explicit mode.
	Listen   uint16           `json:"listen,omitempty"`
	Protocol routing.Protocol `json:"protocol"`
	// Pinned is true when an annotation set the protocol, which no Service then overrides.
	Pinned bool `json:"pinned,omitempty"`
	// Exempt ports take anyone under strict. On the others, only kubelet's ProbePaths do.
	Exempt     bool     `json:"exempt,omitempty"`
	ProbePaths []string `json:"probePaths,omitempty"`
}

// At reports whether Envoy takes what arrives at one of the pod's port numbers, and whether that is exempt from strict.
func (p *Pod) At(number uint16) (covered, exempt bool) {
	for _, port := range p.Ports {
		if p.Mode == Explicit && port.Listen == number || p.Mode != Explicit && port.App == number {
			return !p.ServesTLS, port.Exempt
		}
	}
	return p.Mode != Explicit && number != HookPort && !slices.Contains(p.SkipInbound, number), false
}

// Container is one of the app's containers.
type Container struct {
	Name  string   `json:"name"`
	Ports []uint16 `json:"ports,omitempty"`
	// PreStop is its own hook, which the sidecar runs after the release.
	PreStop *Action `json:"preStop,omitempty"`
	// ExecHook is true when its own hook is a command. That runs in the container, so the sidecar cannot see it end.
	ExecHook bool `json:"execHook,omitempty"`
}

// Action is a hook or a probe that the sidecar performs in kubelet's place:
// a sleep, a GET if it has a Scheme, or else a TCP dial.
type Action struct {
	SleepSeconds int64       `json:"sleepSeconds,omitempty"`
	Scheme       string      `json:"scheme,omitempty"`
	Host         string      `json:"host,omitempty"`
	Port         uint16      `json:"port,omitempty"`
	Path         string      `json:"path,omitempty"`
	Headers      [][2]string `json:"headers,omitempty"`
	// IsHook is true for one that takes the pod's token to run.
	IsHook bool `json:"isHook,omitempty"`
}
