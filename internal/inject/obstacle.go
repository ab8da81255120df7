package inject

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
)

// obstacle is why the pod cannot take the sidecar, with the way round it, or empty.
func (in *injection) obstacle() string {
	spec := in.pod.Spec
	switch {
	case spec.HostNetwork:
		return "it uses hostNetwork, where the sidecar's ports and rules would be the node's"
	case spec.OS != nil && spec.OS.Name == corev1.Windows:
		return "it runs on Windows"
	}
	for _, volume := range spec.Volumes {
		if strings.HasPrefix(volume.Name, "lameduck-") {
			return fmt.Sprintf("its volume %q has a name that lameduck uses; rename it", volume.Name)
		}
	}
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		if cause := in.containerObstacle(c); cause != "" {
			return fmt.Sprintf("its container %q %s", c.Name, cause)
		}
	}
	return ""
}

func (in *injection) containerObstacle(c corev1.Container) string {
	switch c.Name {
	case "queue-proxy":
		return "is Knative's proxy, which also uses port 8022 and drains the pod itself"
	case "istio-proxy", "linkerd-proxy", "consul-dataplane", "kuma-sidecar":
		return "is another mesh's proxy; a pod can be in one mesh only"
	case podspec.SidecarContainer, captureContainer:
		return "has a name that lameduck uses; rename it"
	}
	taken := []uint16{podspec.HookPort}
	if in.spec.Mode != podspec.Explicit {
		taken = append(taken, podspec.InboundPort, podspec.OutboundPort)
		group := ptr.Deref(in.pod.Spec.SecurityContext, corev1.PodSecurityContext{}).RunAsGroup
		if c.SecurityContext != nil && c.SecurityContext.RunAsGroup != nil {
			group = c.SecurityContext.RunAsGroup
		}
		if ptr.Deref(group, 0) == podspec.ProxyID {
			return fmt.Sprintf("runs as group %d, by which capture knows the sidecar; choose another runAsGroup", podspec.ProxyID)
		}
	}
	for _, port := range in.spec.Ports {
		taken = append(taken, port.Listen)
	}
	for _, port := range tcpPorts(&c) {
		if slices.Contains(taken, port) {
			return fmt.Sprintf("uses port %d, which the sidecar needs; move the app to another", port)
		}
	}
	return ""
}
