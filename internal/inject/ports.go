package inject

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

func isTCP(port corev1.ContainerPort) bool {
	return port.Protocol == "" || port.Protocol == corev1.ProtocolTCP
}

func number(port corev1.ContainerPort) uint16 {
	return uint16(port.ContainerPort) //nolint:gosec // the API server refuses any other
}

func tcpPorts(c *corev1.Container) (numbers []uint16) {
	for _, port := range c.Ports {
		if isTCP(port) {
			numbers = append(numbers, number(port))
		}
	}
	return numbers
}

// resolve is zero for a name that the container lacks.
func resolve(c *corev1.Container, port intstr.IntOrString) uint16 {
	if port.Type == intstr.Int {
		return uint16(port.IntVal) //nolint:gosec // the API server refuses any other
	}
	for _, declared := range c.Ports {
		if declared.Name == port.StrVal {
			return number(declared)
		}
	}
	return 0
}

// planPorts gathers what the pod says of its ports.
func (in *injection) planPorts() {
	explicit := in.spec.Mode == podspec.Explicit
	declare := func(app uint16, protocol routing.Protocol) {
		index := slices.IndexFunc(in.spec.Ports, func(p podspec.Port) bool { return p.App == app })
		if index < 0 && app != 0 && !slices.Contains(in.spec.SkipInbound, app) {
			in.spec.Ports = append(in.spec.Ports, podspec.Port{App: app, Protocol: protocol})
		} else if index >= 0 && in.spec.Ports[index].Protocol == routing.Sniff {
			in.spec.Ports[index].Protocol = protocol
		}
	}
	in.eachContainer(func(_ string, c *corev1.Container, _ bool) {
		for _, port := range c.Ports {
			if isTCP(port) {
				declare(number(port), routing.ProtocolOf("", port.Name))
			}
		}
	})
	for _, app := range slices.Concat(slices.Sorted(maps.Keys(in.choices.protocols)), in.choices.exempt) {
		declare(app, routing.Sniff)
	}
	listen := uint16(podspec.ExplicitPort)
	for i := range in.spec.Ports {
		port := &in.spec.Ports[i]
		port.Exempt = slices.Contains(in.choices.exempt, port.App)
		if protocol, ok := in.choices.protocols[port.App]; ok {
			port.Protocol, port.Pinned = protocol, true
		}
		if !explicit {
			continue
		}
		if in.choices.tlsSecret != "" && port.Protocol == routing.Sniff {
			port.Protocol = routing.HTTP // what is inside TLS cannot be sniffed
		}
		if listen == podspec.HookPort {
			listen++
		}
		port.Listen = listen
		listen++
	}
	if explicit && len(in.spec.Ports) == 0 {
		in.warn("in explicit mode lameduck listens only in front of declared containerPorts, and this pod has none")
	}
}

// allowProbe lets kubelet reach a path without TLS.
func (in *injection) allowProbe(app uint16, path string) {
	index := slices.IndexFunc(in.spec.Ports, func(p podspec.Port) bool { return p.App == app })
	if index < 0 {
		index, in.spec.Ports = len(in.spec.Ports), append(in.spec.Ports, podspec.Port{App: app, Protocol: routing.Sniff})
	}
	if port := &in.spec.Ports[index]; !slices.Contains(port.ProbePaths, path) {
		port.ProbePaths = append(port.ProbePaths, path)
	}
}

// movePorts gives the names of a container's ports to the sidecar, so that Services which use them reach Envoy.
func (in *injection) movePorts(path string, c *corev1.Container) {
	for i, port := range c.Ports {
		index := slices.IndexFunc(in.spec.Ports, func(p podspec.Port) bool { return p.App == number(port) })
		if index < 0 || !isTCP(port) {
			continue
		}
		listen := in.spec.Ports[index].Listen
		in.ports = append(in.ports, corev1.ContainerPort{Name: port.Name, ContainerPort: int32(listen), Protocol: corev1.ProtocolTCP})
		if port.Name == "" {
			in.warn("port %d has no name, so in explicit mode its Service must change its targetPort to %d", port.ContainerPort, listen)
		} else {
			in.remove(fmt.Sprintf("%s/ports/%d/name", path, i))
		}
	}
}
