package kube

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
)

func TestWhichPodsAreOfOneGroup(t *testing.T) {
	web := func(change func(*corev1.Pod)) string {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Labels:          map[string]string{"app": "web", "pod-template-hash": "old", podspec.SidecarLabel: "0.1"},
			OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web-old", Controller: new(true)}},
		}}
		change(pod)
		return groupOf(pod)
	}
	const same, other, none = "the same", "another", "none"
	for name, c := range map[string]struct {
		change func(*corev1.Pod)
		want   string
	}{
		"a new template": {func(p *corev1.Pod) {
			p.Labels["pod-template-hash"] = "new"
			p.OwnerReferences[0].Name = "web-new"
		}, same},
		"a new sidecar":    {func(p *corev1.Pod) { p.Labels[podspec.SidecarLabel] = "0.2" }, same},
		"a canary":         {func(p *corev1.Pod) { p.Labels["track"] = "canary" }, other},
		"another workload": {func(p *corev1.Pod) { p.OwnerReferences[0].Name = "web-eu-old" }, other},
		"a bare pod":       {func(p *corev1.Pod) { p.OwnerReferences = nil }, none},
		"a StatefulSet's":  {func(p *corev1.Pod) { p.OwnerReferences[0].Kind = "StatefulSet" }, none},
		"a DaemonSet's":    {func(p *corev1.Pod) { p.OwnerReferences[0].Kind = "DaemonSet" }, none},
		"a hostPort": {func(p *corev1.Pod) {
			p.Spec.Containers = []corev1.Container{{Ports: []corev1.ContainerPort{{HostPort: 80}}}}
		}, none},
	} {
		got := other
		switch web(c.change) {
		case "":
			got = none
		case web(func(*corev1.Pod) {}):
			got = same
		}
		if got != c.want {
			t.Errorf("%s: want %s group, got %s", name, c.want, got)
		}
	}
}

func TestWhichServicesPinTheirPods(t *testing.T) {
	for name, spec := range map[string]corev1.ServiceSpec{
		"headless":       {ClusterIP: corev1.ClusterIPNone},
		"affinity":       {SessionAffinity: corev1.ServiceAffinityClientIP},
		"local, inside":  {InternalTrafficPolicy: new(corev1.ServiceInternalTrafficPolicyLocal)},
		"local, outside": {ExternalTrafficPolicy: corev1.ServiceExternalTrafficPolicyLocal},
		"plain":          {ClusterIP: "10.96.0.7", TrafficDistribution: new("PreferClose")},
	} {
		if got := translatePort(&corev1.Service{Spec: spec}, corev1.ServicePort{}, 0).Pinned; got != (name != "plain") {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAWorkloadsNameOutlastsItsRollouts(t *testing.T) {
	for want, owner := range map[string]metav1.OwnerReference{
		"deployment/web": {Kind: "ReplicaSet", Name: "web-7d9f"},
		"rollout/web":    {Kind: "ReplicaSet", Name: "web-5c4b"},
		"replicaset/web": {Kind: "ReplicaSet", Name: "web"},
		"statefulset/db": {Kind: "StatefulSet", Name: "db"},
		"cronjob/backup": {Kind: "Job", Name: "backup-29971200"},
		"job/migrate-2":  {Kind: "Job", Name: "migrate-2"},
	} {
		owner.Controller = new(true)
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Labels:          map[string]string{"pod-template-hash": "7d9f", "rollouts-pod-template-hash": "5c4b"},
			OwnerReferences: []metav1.OwnerReference{owner},
		}}
		if got := workloadOf(pod); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestWhichPodsAreOfOneTemplate(t *testing.T) {
	template := func(text string) string { return templateOf(parse[corev1.Pod](t, text)) }
	web := template("spec: {containers: [{image: web}]}")
	for text, same := range map[string]bool{
		"{metadata: {annotations: {restartedAt: now}}, spec: {containers: [{image: web}]}}": true,
		"spec: {containers: [{image: web, resources: {limits: {cpu: 1}}}], nodeName: b}":    true,
		"spec: {containers: [{image: web}], initContainers: [{image: lameduck}]}":           true,
		"spec: {containers: [{image: 'web:2'}]}":                                            false,
		"spec: {containers: [{image: web, command: [serve]}]}":                              false,
		"spec: {containers: [{image: web, args: [--tls]}]}":                                 false,
		"spec: {containers: [{image: web, env: [{name: TLS, value: required}]}]}":           false,
		"spec: {containers: [{image: web, envFrom: [{configMapRef: {name: tls}}]}]}":        false,
		"spec: {containers: [{image: web}, {image: proxy}]}":                                false,
	} {
		if got := template(text) == web; got != same {
			t.Errorf("%s: the same template: %t", text, got)
		}
	}
}
