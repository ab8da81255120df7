package check

// This file finds what in the cluster's network keeps traffic from the sidecar.

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// checkCilium warns of socket-level load balancing. Each sidecar also tests for it, whatever the network plugin.
func (c *checker) checkCilium(ctx context.Context) {
	config, err := c.client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "cilium-config", metav1.GetOptions{})
	if err != nil {
		return // most clusters have none
	}
	replacesProxy := slices.Contains([]string{"true", "strict"}, config.Data["kube-proxy-replacement"])
	if (replacesProxy || config.Data["bpf-lb-sock"] == "true") && config.Data["bpf-lb-sock-hostns-only"] != "true" {
		c.report.about("network", "Cilium").
			warnf("it balances Services at the socket, so calls skip the mesh: nothing is retried, " +
				"drains take the quiet period, and strict TLS refuses every call").
			fix("Set its Helm value socketLB.hostNamespaceOnly to true, and restart its agents.")
	}
}

// checkPolicies finds the ports that NetworkPolicies open, and whose traffic explicit mode moves to one that they
// do not. The pods would stay Ready, since no policy applies to kubelet.
func checkPolicies(r recorder, ports []appPort, w workload, policies []networkingv1.NetworkPolicy) {
	for _, port := range ports {
		if !port.isDialledAtListener() {
			continue
		}
		var opensApp string
		var opensEnvoy bool
		for _, policy := range policies {
			selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector)
			if err != nil || !selector.Matches(labels.Set(w.pod.Labels)) {
				continue
			}
			if opens(policy, port.number) {
				opensApp = policy.Name
			}
			opensEnvoy = opensEnvoy || opens(policy, port.listener)
		}
		if opensApp != "" && !opensEnvoy {
			r.failf("the NetworkPolicy %s opens port %d, but in explicit mode that traffic comes to %d",
				opensApp, port.number, port.listener).
				fix(fixPolicy(port))
		}
	}
}

func fixPolicy(port appPort) string {
	if port.nameMoves {
		return fmt.Sprintf("Add port %d to the policy, or use the port's name, which moves with it.", port.listener)
	}
	return fmt.Sprintf("Add port %d to the policy.", port.listener)
}

// opens reports whether a policy lists a port by its number.
func opens(policy networkingv1.NetworkPolicy, number uint16) bool {
	for _, rule := range policy.Spec.Ingress {
		for _, port := range rule.Ports {
			if port.Port == nil || ptr.Deref(port.Protocol, corev1.ProtocolTCP) != corev1.ProtocolTCP {
				continue
			}
			if first := port.Port.IntVal; first <= int32(number) && int32(number) <= ptr.Deref(port.EndPort, first) {
				return true
			}
		}
	}
	return false
}
