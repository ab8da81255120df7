package check

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/lameduck-mesh/lameduck/internal/inject"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
)

func (c *checker) workloads(ctx context.Context, name string) {
	t, namespaces := c.about("workloads", "workloads"), c.client.CoreV1().Namespaces()
	if name != metav1.NamespaceAll {
		namespace, err := namespaces.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			t.add(Error, "Choose another with -n, or all with -A.", "there is no namespace %s", name)
		} else if !t.unread(err) {
			c.namespace(ctx, namespace, true)
		}
		return
	}
	list, err := namespaces.List(ctx, metav1.ListOptions{})
	if t.unread(err) {
		return
	}
	for _, namespace := range list.Items {
		if namespace.Name != c.system && !strings.HasPrefix(namespace.Name, "kube-") {
			c.namespace(ctx, &namespace, !c.Installed)
		}
	}
}

// namespace checks the workloads that have opted in, and with asIf also those that have not.
func (c *checker) namespace(ctx context.Context, namespace *corev1.Namespace, asIf bool) {
	t := c.about("workloads", "namespace "+namespace.Name)
	in, err := c.readInventory(ctx, namespace.Name)
	if t.unread(err) {
		return
	}
	checked, left := 0, 0
	for _, w := range in.workloads {
		label := w.pod.Labels[podspec.InjectLabel]
		optedIn := label == podspec.InjectEnabled || namespace.Labels[podspec.InjectLabel] == podspec.InjectEnabled || inject.HasSidecar(&w.pod)
		if label == podspec.InjectDisabled || !optedIn && !asIf {
			continue
		}
		if checked++; !optedIn {
			left++
		}
		c.workload(namespace, in, w, optedIn)
	}
	if left > 0 && c.Installed {
		t.add(Warning, fmt.Sprintf("kubectl label namespace %s %s=%s", namespace.Name, podspec.InjectLabel, podspec.InjectEnabled),
			"%d of its %d workloads have not opted in, and were checked as if they had", left, checked)
	} else if checked > 0 || asIf {
		t.add(OK, "", "workloads checked: %d", checked)
	}
}

func (c *checker) workload(namespace *corev1.Namespace, in inventory, w workload, optedIn bool) {
	about := func(check string) topic {
		return c.about(check, fmt.Sprintf("%s/%s in %s", w.kind, w.name, namespace.Name))
	}
	if spec, injected := inject.SpecOf(&w.pod); injected {
		bypasses(about("bypass"), spec, w, in.services)
		return
	}
	// It is an error only for one that counts on the mesh.
	bad := map[bool]Level{true: Error, false: Warning}[optedIn]
	result, err := inject.Pod(&w.pod, namespace, inject.Config{System: c.system})
	switch {
	case err != nil:
		about("annotation").add(bad, "Correct the annotation.", "its pods are refused: %v", err)
		return
	case result.Plan == nil:
		about("skipped").add(bad, "Remove that cause, or opt it out with the label "+podspec.InjectLabel+": "+podspec.InjectDisabled+".", "%s", result.Skipped)
		return
	}
	if optedIn && c.Installed {
		lacksSidecar(about("no-sidecar"), namespace.Name, w, in.pods)
	}
	shortGrace(about("grace"), result.Plan)
	limitRanges(about("limits"), result.Plan, in.limits)
	bypasses(about("bypass"), result.Plan.Pod, w, in.services)
}

func lacksSidecar(t topic, namespace string, w workload, pods []corev1.Pod) {
	if w.kind == "pod" {
		t.add(Warning, "Create it again.", "it has no sidecar yet")
	}
	selector, err := metav1.LabelSelectorAsSelector(w.selector)
	if err != nil {
		return
	}
	lacking := 0
	for _, pod := range pods {
		if selector.Matches(labels.Set(pod.Labels)) && !inject.HasSidecar(&pod) && pod.DeletionTimestamp == nil {
			lacking++
		}
	}
	if lacking > 0 {
		t.add(Warning, fmt.Sprintf("kubectl -n %s rollout restart %s/%s", namespace, w.kind, w.name), "pods with no sidecar yet: %d", lacking)
	}
}

// shortGrace finds a grace period in which even an idle pod could meet its deadline.
func shortGrace(t topic, plan *inject.Plan) {
	var sleep time.Duration
	for _, c := range plan.Pod.Containers {
		if c.PreStop != nil {
			sleep = max(sleep, time.Duration(c.PreStop.SleepSeconds)*time.Second)
		}
	}
	needs := max(plan.Policy.QuietPeriod, plan.Policy.MinDrain) + sleep + plan.Policy.Guard
	if deadline := plan.Policy.Deadline(plan.Grace); deadline < needs {
		t.add(Warning, fmt.Sprintf("Raise terminationGracePeriodSeconds by %.0f, plus the seconds of its longest request.", (needs-deadline).Seconds()+1),
			"its grace period is too short: the deadline comes after %v, and a drain with outside callers may need %v", deadline.Round(time.Second), needs)
	}
}

func limitRanges(t topic, plan *inject.Plan, ranges []corev1.LimitRange) {
	for _, r := range ranges {
		for _, item := range r.Spec.Limits {
			// The API server has made a Max the Default too.
			imposed := func(name corev1.ResourceName) (resource.Quantity, bool) {
				limit, ok := item.Default[name]
				_, own := plan.Resources.Limits[name]
				return limit, ok && !own && item.Type == corev1.LimitTypeContainer
			}
			if limit, ok := imposed(corev1.ResourceCPU); ok {
				t.add(Warning, `Remove its default, or annotate the namespace with lameduck.dev/cpu-limit: "1".`,
					"the LimitRange %s gives the sidecar a CPU limit of %s, which throttles its calls and slows its start", r.Name, &limit)
			}
			if limit, ok := imposed(corev1.ResourceMemory); ok && limit.Value() < plan.Resources.Requests.Memory().Value()+16<<20 {
				t.add(Error, "Annotate the namespace with lameduck.dev/memory-limit: 256Mi.",
					"the LimitRange %s gives the sidecar a memory limit of %s, which is too little", r.Name, &limit)
			}
		}
	}
}

// bypasses finds the Services that, in explicit mode, go straight to the app.
func bypasses(t topic, spec podspec.Pod, w workload, services []corev1.Service) {
	for _, service := range services {
		if spec.Mode != podspec.Explicit || len(service.Spec.Selector) == 0 || !labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(w.pod.Labels)) {
			continue
		}
		for _, port := range service.Spec.Ports {
			at := slices.IndexFunc(spec.Ports, func(p podspec.Port) bool { return int32(p.App) == port.TargetPort.IntVal })
			if at >= 0 && port.Protocol == corev1.ProtocolTCP {
				t.add(Error, fmt.Sprintf("Give the containerPort a name and use that as targetPort, or change targetPort to %d.", spec.Ports[at].Listen),
					"in explicit mode the Service %s bypasses the sidecar with targetPort %d, so its requests hold no drain", service.Name, port.TargetPort.IntVal)
			}
		}
	}
}
