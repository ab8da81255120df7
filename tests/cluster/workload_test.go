//go:build cluster

package cluster_test

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// workload is a controller of the pods named web, with Kubernetes' defaults.
type workload struct {
	name     string
	kind     string
	replicas int32
	// recreate is for a Deployment with that strategy.
	recreate bool
}

var (
	deploymentOfOne    = workload{name: "Deployment of 1", kind: "Deployment", replicas: 1}
	deploymentOfThree  = workload{name: "Deployment of 3", kind: "Deployment", replicas: 3}
	recreateOfOne      = workload{name: "Recreate of 1", kind: "Deployment", replicas: 1, recreate: true}
	statefulSetOfOne   = workload{name: "StatefulSet of 1", kind: "StatefulSet", replicas: 1}
	statefulSetOfThree = workload{name: "StatefulSet of 3", kind: "StatefulSet", replicas: 3}
)

// reference names the workload for kubectl.
func (w workload) reference() string { return w.kind + "/web" }

func (w workload) create(s *space, edits ...edit) {
	s.t.Helper()
	kind := metav1.TypeMeta{APIVersion: "apps/v1", Kind: w.kind}
	name := metav1.ObjectMeta{Name: "web"}
	template := s.template("web", edits...)
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
	switch w.kind {
	case "Deployment":
		spec := appsv1.DeploymentSpec{Replicas: &w.replicas, Selector: selector, Template: template}
		if w.recreate {
			spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
		}
		s.apply(&appsv1.Deployment{TypeMeta: kind, ObjectMeta: name, Spec: spec})
	case "StatefulSet":
		spec := appsv1.StatefulSetSpec{Replicas: &w.replicas, Selector: selector, Template: template}
		s.apply(&appsv1.StatefulSet{TypeMeta: kind, ObjectMeta: name, Spec: spec})
	case "DaemonSet":
		spec := appsv1.DaemonSetSpec{Selector: selector, Template: template}
		s.apply(&appsv1.DaemonSet{TypeMeta: kind, ObjectMeta: name, Spec: spec})
	case "Job":
		kind.APIVersion = "batch/v1"
		template.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
		// The app exits with 0 on SIGTERM, which would complete a Job that needs only one pod to succeed.
		spec := batchv1.JobSpec{Completions: new(int32(10)), Template: template}
		s.apply(&batchv1.Job{TypeMeta: kind, ObjectMeta: name, Spec: spec})
	default:
		s.t.Fatalf("cannot create a %s", w.kind)
	}
}
