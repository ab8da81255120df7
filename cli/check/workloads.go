package check

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/lameduck-mesh/lameduck/internal/inject"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// memoryHeadroom is how far, in bytes, the sidecar's memory limit must be above its request.
const memoryHeadroom = 32 << 20

// checkWorkload runs the injector on a workload's pod, and checks the result.
func (c *checker) checkWorkload(inv *inventory, w workload, optedIn bool) {
	subject := fmt.Sprintf("%s/%s in %s", w.kind, w.name, inv.namespace.Name)
	about := func(check string) recorder { return c.report.about(check, subject) }
	// A failed injection or a wrong mode is an error only for a workload that relies on the mesh.
	level := Warning
	if optedIn {
		level = Error
	}
	checkTraffic := func(spec podspec.Pod) {
		ports := portsOf(spec, w.pod, inv)
		reportPorts(about("ports"), spec, ports)
		checkTargetPorts(about("target-port"), ports, c.isStrict(inv.namespace))
		checkPolicies(about("policy"), ports, w, inv)
		if !inject.IsGateway(w.pod) {
			checkStrictMode(about("strict"), level, spec, c.isStrict(inv.namespace))
		}
		c.checkPortWaits(about("wait"), spec, w, inv)
	}
	if spec, injected := inject.PortsOf(w.pod); injected {
		checkTraffic(spec)
		return
	}
	result, err := c.inject(inv, w)
	if err != nil {
		about("annotation").addf(level, "its pods are refused: %v", err).fix("Correct the annotation.")
		return
	}
	if result.Plan == nil {
		label := podspec.InjectLabel + ": " + podspec.InjectDisabled
		about("skipped").addf(level, "%s", result.Skipped).
			fix("Remove that cause, or opt it out with the label " + label + ".")
		return
	}
	if optedIn && c.report.Installed {
		checkPodsHaveSidecars(about("no-sidecar"), inv, w)
	}
	for _, difference := range result.Plan.Differences {
		about("difference").warnf("%s", difference)
	}
	checkReadinessProbe(about("readiness"), w, inv.services)
	checkSleeps(about("sleep"), w)
	checkGracePeriod(about("grace"), result.Plan)
	checkLimitRanges(about("limits"), result.Plan, inv.limitRanges)
	checkTraffic(result.Plan.Pod)
}

// inject runs the injector as the installed webhook would.
func (c *checker) inject(inv *inventory, w workload) (inject.Result, error) {
	config := inject.Config{System: c.systemNamespace, Mode: c.defaultMode, TLS: c.defaultTLS, Policies: inv.policies}
	return inject.Pod(w.pod, inv.namespace, config)
}

func (c *checker) tlsMode(namespace *corev1.Namespace) routing.TLSMode {
	return cmp.Or(routing.TLSMode(namespace.Annotations[routing.TLSAnnotation]), c.defaultTLS, routing.TLSOff)
}

func (c *checker) isStrict(namespace *corev1.Namespace) bool {
	return c.tlsMode(namespace) == routing.TLSStrict
}

// checkPodsHaveSidecars warns of pods that were created before their workload opted in.
func checkPodsHaveSidecars(r recorder, inv *inventory, w workload) {
	if w.kind == "pod" || w.kind == "replicaset" {
		r.warnf("it has no sidecar yet").fix("Create it again, or restart what made it.")
		return
	}
	lacking := len(slices.DeleteFunc(inv.podsOf(w), inject.HasSidecar))
	if lacking > 0 {
		r.warnf("pods with no sidecar yet: %d", lacking).
			fix(fmt.Sprintf("kubectl -n %s rollout restart %s/%s", inv.namespace.Name, w.kind, w.name))
	}
}

// checkGracePeriod warns of a grace period so short that even an idle pod could reach its deadline.
func checkGracePeriod(r recorder, plan *inject.Plan) {
	needed := plan.Policy.LongestWait() + plan.Policy.Guard
	deadline := plan.Policy.Deadline(plan.Grace)
	if deadline >= needed {
		return
	}
	fix := fmt.Sprintf("Raise terminationGracePeriodSeconds by %.0f, plus the seconds of its longest request.",
		(needed-deadline).Seconds()+1)
	r.warnf("its grace period is too short: the deadline comes after %v, and a drain with outside callers may need %v",
		deadline.Round(time.Second), needed).fix(fix)
}

// checkLimitRanges finds the LimitRanges that would give the sidecar a harmful limit.
func checkLimitRanges(r recorder, plan *inject.Plan, limitRanges []corev1.LimitRange) {
	neededMemory := plan.Resources.Requests.Memory().Value() + memoryHeadroom
	for _, limitRange := range limitRanges {
		for _, item := range limitRange.Spec.Limits {
			if limit, ok := imposedLimit(item, plan, corev1.ResourceCPU); ok {
				r.warnf("the LimitRange %s gives the sidecar a CPU limit of %s, "+
					"which throttles its calls and slows its start", limitRange.Name, &limit).
					fix(`Remove its default, or annotate the namespace with lameduck.dev/cpu-limit: "1".`)
			}
			if limit, ok := imposedLimit(item, plan, corev1.ResourceMemory); ok && limit.Value() < neededMemory {
				r.failf("the LimitRange %s gives the sidecar a memory limit of %s, which is too little",
					limitRange.Name, &limit).
					fix("Annotate the namespace with lameduck.dev/memory-limit: 256Mi.")
			}
		}
	}
}

// imposedLimit returns the limit that item gives a sidecar with none of its own. It reads only Default, because the
// API server fills that in from Max.
func imposedLimit(item corev1.LimitRangeItem, plan *inject.Plan, name corev1.ResourceName) (resource.Quantity, bool) {
	limit, hasDefault := item.Default[name]
	_, hasOwn := plan.Resources.Limits[name]
	return limit, item.Type == corev1.LimitTypeContainer && hasDefault && !hasOwn
}
