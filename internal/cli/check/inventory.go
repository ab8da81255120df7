package check

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// inventory is what one namespace holds.
type inventory struct {
	workloads []workload
	pods      []corev1.Pod
	services  []corev1.Service
	limits    []corev1.LimitRange
}

type workload struct {
	kind, name string
	// pod is what the injector would be sent.
	pod corev1.Pod
	// selector is nil for one that cannot be restarted.
	selector *metav1.LabelSelector
}

func (c *checker) readInventory(ctx context.Context, namespace string) (inventory, error) {
	core, apps, batch, all := c.client.CoreV1(), c.client.AppsV1(), c.client.BatchV1(), metav1.ListOptions{}
	deployments, err1 := apps.Deployments(namespace).List(ctx, all)
	statefulSets, err2 := apps.StatefulSets(namespace).List(ctx, all)
	daemonSets, err3 := apps.DaemonSets(namespace).List(ctx, all)
	cronJobs, err4 := batch.CronJobs(namespace).List(ctx, all)
	jobs, err5 := batch.Jobs(namespace).List(ctx, all)
	pods, err6 := core.Pods(namespace).List(ctx, metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"})
	services, err7 := core.Services(namespace).List(ctx, all)
	limits, err8 := core.LimitRanges(namespace).List(ctx, all)
	if err := cmp.Or(err1, err2, err3, err4, err5, err6, err7, err8); err != nil {
		return inventory{}, err
	}
	in := inventory{pods: pods.Items, services: services.Items, limits: limits.Items}
	add := func(kind, name string, template corev1.PodTemplateSpec, selector *metav1.LabelSelector) {
		in.workloads = append(in.workloads, workload{kind, name, corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, selector})
	}
	for _, w := range deployments.Items {
		add("deployment", w.Name, w.Spec.Template, w.Spec.Selector)
	}
	for _, w := range statefulSets.Items {
		add("statefulset", w.Name, w.Spec.Template, w.Spec.Selector)
	}
	for _, w := range daemonSets.Items {
		add("daemonset", w.Name, w.Spec.Template, w.Spec.Selector)
	}
	for _, w := range cronJobs.Items {
		add("cronjob", w.Name, w.Spec.JobTemplate.Spec.Template, nil)
	}
	for _, w := range jobs.Items {
		if metav1.GetControllerOf(&w) == nil && w.Status.CompletionTime == nil {
			add("job", w.Name, w.Spec.Template, nil)
		}
	}
	for _, p := range pods.Items {
		// The pods of other controllers stand for them.
		if owner := metav1.GetControllerOf(&p); owner == nil || !slices.Contains([]string{"ReplicaSet", "StatefulSet", "DaemonSet", "Job"}, owner.Kind) {
			add("pod", p.Name, corev1.PodTemplateSpec{ObjectMeta: p.ObjectMeta, Spec: p.Spec}, nil)
		}
	}
	return in, nil
}
