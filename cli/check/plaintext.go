package check

// This file reports the callers that strict TLS refuses, or would refuse.

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-mesh/lameduck/cli/workloads"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
)

// PlaintextCallers asks the control plane who calls the running pods in plaintext.
type PlaintextCallers func() ([]statusapi.PlaintextStatus, error)

func (c *checker) checkPlaintext(inv *inventory) {
	namespace := inv.namespace.Name
	mode := c.tlsMode(inv.namespace)
	whole := c.report.about("plaintext", "namespace "+namespace)
	callers, err := c.plaintext()
	if err != nil {
		if mode != routing.TLSOff {
			whole.warnf("its plaintext callers were not checked: %v", err).fix("See that `lameduck status` works.")
		}
		return
	}
	found := false
	for _, caller := range callers {
		// Under strict TLS, the caller's relay wraps its TCP connections to a ClusterIP in TLS, so they are accepted.
		isRelayed := caller.TCP && caller.HasSidecar && !caller.Refused && !hasHeadlessService(inv, caller.Name)
		if caller.Namespace == namespace && !isRelayed {
			found = true
			reportPlaintext(c.report.about("plaintext", caller.Name+" in "+namespace), caller, mode)
		}
	}
	switch watched := shortestWatch(inv); {
	case found, mode == routing.TLSOff:
	case watched < time.Hour && mode == routing.TLSPermissive:
		whole.addf(Info, "its running pods saw no caller that strict TLS would refuse, "+
			"but those of one workload have run for only %d min", int(watched.Minutes())).
			fix("Before you turn on strict, ask again after an hour with no rollout.")
	default:
		whole.okf("in the last hour, its running pods saw no caller that strict TLS refuses; its mode is %s", mode)
	}
}

// shortestWatch returns how far back the list of plaintext callers goes for all workloads, up to an hour. Only running
// pods remember their callers, so for one workload that is the age of its oldest pod.
func shortestWatch(inv *inventory) time.Duration {
	shortest := time.Hour
	for _, w := range inv.workloads {
		var ages []time.Duration
		for _, pod := range inv.podsOf(w) {
			ages = append(ages, time.Since(pod.CreationTimestamp.Time))
		}
		if len(ages) > 0 {
			shortest = min(shortest, slices.Max(ages))
		}
	}
	return shortest
}

func reportPlaintext(r recorder, caller statusapi.PlaintextStatus, mode routing.TLSMode) {
	level, verb := Warning, "would refuse"
	switch {
	case caller.Refused && caller.Minutes == 0 && mode == routing.TLSStrict:
		level, verb = Error, "refuses"
	case caller.Refused:
		verb = "refused"
	case caller.TCP && (caller.HasSidecar || !caller.Address.IsValid()):
		verb = "may refuse"
	case mode == routing.TLSStrict:
		verb = "will refuse the next connection of"
	}
	if mode == routing.TLSOff {
		level = Info
	}
	fix := "Label that caller's pod template lameduck.dev/inject=enabled, " +
		"and if it is an ingress controller, also annotate it with lameduck.dev/mode: ingress."
	if caller.HasSidecar {
		fix = "Have it call a Service's ClusterIP, " +
			"or if it picks pods for HTTP, annotate its pod template with lameduck.dev/mode: ingress."
	}
	r.addf(level, "strict TLS %s %s, which called port %d in plaintext %d min ago",
		verb, caller.Caller(), caller.Port, caller.Minutes).
		fix(fmt.Sprintf(`%s Or leave the port open: annotate the pod template of %s with `+
			`lameduck.dev/tls-exempt-ports: "%d".`, fix, caller.Name, caller.Port))
}

// hasHeadlessService reports whether a headless Service selects the named workload. It is also true for a workload that
// is not in the inventory.
func hasHeadlessService(inv *inventory, name string) bool {
	i := slices.IndexFunc(inv.workloads, func(w workload) bool { return w.kind+"/"+w.name == name })
	return i < 0 || slices.ContainsFunc(inv.services, func(s corev1.Service) bool {
		return s.Spec.ClusterIP == corev1.ClusterIPNone && workloads.Selects(s, inv.workloads[i].pod)
	})
}
