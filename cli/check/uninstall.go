package check

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
)

// checkUninstall says whether anything in the cluster still relies on the control plane.
func (c *checker) checkUninstall(ctx context.Context) {
	r := c.report.about("uninstall", "uninstall")
	core := c.client.CoreV1()
	optIn := metav1.ListOptions{LabelSelector: podspec.InjectLabel + "=" + podspec.InjectEnabled}
	namespaces, err := core.Namespaces().List(ctx, optIn)
	if err != nil {
		return // checkWorkloads has already reported this error
	}
	options := metav1.ListOptions{LabelSelector: podspec.SidecarLabel, FieldSelector: unfinishedPods}
	pods, err := core.Pods(metav1.NamespaceAll).List(ctx, options)
	if err != nil {
		r.addf(Info, "not checked: %v", err)
		return
	}
	meshed := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Namespace == c.systemNamespace })
	if len(meshed) > 0 || len(namespaces.Items) > 0 || c.optedIn > 0 {
		fix := "If you want to uninstall: turn any TLS off, remove the labels, and restart the workloads."
		if len(meshed) > 0 {
			fix += " `kubectl get pods -A -l " + podspec.SidecarLabel + "` lists the pods, and any gateway's."
		}
		r.addf(Info, "not safe yet: pods with a sidecar: %d; namespaces that opt in: %d; workloads that do: %d",
			len(meshed), len(namespaces.Items), c.optedIn).fix(fix)
		return
	}
	r.okf("safe: no pod has a sidecar, and nothing opts in; a gateway would go with it")
}
