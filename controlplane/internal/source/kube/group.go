package kube

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
)

// templateHashes are the labels in which the old and the new pods of a Deployment, or of an Argo Rollout, differ.
var templateHashes = []string{appsv1.DefaultDeploymentUniqueLabelKey, "rollouts-pod-template-hash"}

// cronJobRun matches the end of the name of a CronJob's Job, which is a time in minutes.
var cronJobRun = regexp.MustCompile(`-\d{8}$`)

// workloadOf names what made a pod as kubectl would, by a name that stays the same from one rollout or run to the next.
// All bare pods of a namespace count as one.
func workloadOf(pod *corev1.Pod) string {
	owner := metav1.GetControllerOf(pod)
	if owner == nil {
		return "pod"
	}
	if owner.Kind == "Job" && cronJobRun.MatchString(owner.Name) {
		return "cronjob/" + cronJobRun.ReplaceAllString(owner.Name, "")
	}
	// A ReplicaSet's name is its workload's and the hash.
	for i, kind := range []string{"deployment", "rollout"} {
		name, hasHash := strings.CutSuffix(owner.Name, "-"+pod.Labels[templateHashes[i]])
		if owner.Kind == "ReplicaSet" && hasHash {
			return kind + "/" + name
		}
	}
	return strings.ToLower(owner.Kind) + "/" + owner.Name
}

// groupOf is the same for pods of one workload that have the same labels. It is empty for a pod with an identity of
// its own.
func groupOf(pod *corev1.Pod) string {
	owner := metav1.GetControllerOf(pod)
	// Operators have kinds of their own with these names, and with the same meaning.
	if owner == nil || strings.HasSuffix(owner.Kind, "StatefulSet") || strings.HasSuffix(owner.Kind, "DaemonSet") {
		return ""
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 }) {
			return ""
		}
	}
	kept := labels.Set(maps.Clone(pod.Labels))
	for _, label := range templateHashes {
		delete(kept, label)
	}
	delete(kept, podspec.SidecarLabel) // it holds a version
	sum := sha256.Sum256([]byte(strings.Join([]string{pod.Namespace, workloadOf(pod), kept.String()}, " ")))
	return hex.EncodeToString(sum[:12])
}

// templateOf is the same for pods that run the same programs with the same settings. Unlike Kubernetes' own hash of a
// template, it stays the same through `kubectl rollout restart`.
func templateOf(pod *corev1.Pod) string {
	hash := sha256.New()
	for _, c := range pod.Spec.Containers {
		program, _ := json.Marshal([]any{c.Image, c.Command, c.Args, c.Env, c.EnvFrom}) //nolint:errchkjson // plain
		hash.Write(program)
	}
	return hex.EncodeToString(hash.Sum(nil)[:12])
}

// isPinned is true when a Service's callers may want one of its pods and no other.
func isPinned(service *corev1.Service) bool {
	spec := service.Spec
	isLocal := spec.InternalTrafficPolicy != nil &&
		*spec.InternalTrafficPolicy == corev1.ServiceInternalTrafficPolicyLocal
	return spec.ClusterIP == corev1.ClusterIPNone ||
		spec.SessionAffinity == corev1.ServiceAffinityClientIP ||
		spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal ||
		isLocal
}
