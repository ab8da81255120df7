// Package inject gives a pod its sidecar. The webhook and `lameduck inject` share
// its one function. It imports Kubernetes' types and packages settings and wire, but no client.
package inject

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/settings"
	"github.com/lameduck-mesh/lameduck/internal/version"
)

// Config is the same for every pod.
type Config struct {
	Image      string
	PullPolicy corev1.PullPolicy
	// System is the control plane's namespace.
	System string
	// Mesh is nil when injecting offline.
	Mesh *podspec.Mesh
	// TLS is the mode of namespaces that set none.
	TLS routing.TLSMode
}

// Result is what to do with a pod.
type Result struct {
	// Patch is JSON Patch, which leaves alone the fields that this build has never heard of.
	Patch []Operation
	// Skipped is why the pod cannot take the sidecar, or empty.
	Skipped  string
	Warnings []string
	// Plan is nil unless the pod gets a sidecar.
	Plan *Plan
}

// Plan is what a pod's sidecar will run with, for `lameduck check`.
type Plan struct {
	settings.Settings
	Pod       podspec.Pod
	Grace     time.Duration
	Resources corev1.ResourceRequirements
}

// Operation is one step of a patch.
type Operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitempty"`
}

// injection is the work on one pod.
type injection struct {
	Config
	Result
	pod     *corev1.Pod
	choices *choices
	token   string
	// spec is what the sidecar will be told.
	spec podspec.Pod
	// ports are those that the sidecar takes over, in explicit mode.
	ports []corev1.ContainerPort
	// sharesHook is true when an app container needs the hook program.
	sharesHook bool
}

// Pod works out the patch for a pod. The namespace's annotations are its defaults.
// An error means a bad annotation, for which the pod is refused.
func Pod(pod *corev1.Pod, namespace *corev1.Namespace, config Config) (Result, error) {
	in := &injection{Config: config, pod: pod, token: rand.Text()}
	if pod.Labels[podspec.InjectLabel] == podspec.InjectDisabled {
		return Result{}, nil
	}
	if HasSidecar(pod) {
		if pod.Labels[podspec.SidecarLabel] == "" {
			in.label() // a copy made by kubectl debug has lost it
		}
		return in.Result, nil
	}
	var err error
	if in.choices, err = readChoices(pod, namespace); err != nil {
		return Result{}, err
	}
	in.spec = podspec.Pod{
		Mode: in.mode(namespace), System: config.System, Mesh: config.Mesh,
		SkipInbound: in.choices.skipInbound, SkipOutbound: in.choices.skipOutbound, TLS: config.TLS, ServesTLS: in.choices.tlsSecret != "",
	}
	if text := namespace.Annotations[routing.TLSAnnotation]; text != "" {
		if err := settings.Choice(&in.spec.TLS, routing.TLSModes()...)(text); err != nil {
			return Result{}, fmt.Errorf("the annotation %s: %q on its namespace: %w", routing.TLSAnnotation, text, err)
		}
	}
	if in.choices.tlsSecret != "" && in.spec.Mode != podspec.Explicit {
		return Result{}, fmt.Errorf("the annotation %stls-secret needs %[1]smode: explicit", annotationPrefix)
	}
	in.planPorts()
	if cause := in.obstacle(); cause != "" {
		message := "lameduck left this pod without a sidecar: " + cause
		return Result{Skipped: message, Warnings: []string{message}}, nil
	}
	in.eachContainer(in.rewrite)
	in.addContainers()
	in.label()
	in.set("/spec/terminationGracePeriodSeconds", in.grace())
	if in.choices.shareProcesses {
		in.set("/spec/shareProcessNamespace", true)
	}
	in.Plan = &Plan{in.choices.Settings, in.spec, time.Duration(in.grace()) * time.Second, in.resources()}
	return in.Result, nil
}

// HasSidecar reports whether a pod has been injected.
func HasSidecar(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == podspec.SidecarContainer })
}

// SpecOf reads what a pod's sidecar was told. It is false for a pod without one.
func SpecOf(pod *corev1.Pod) (spec podspec.Pod, ok bool) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, variable := range c.Env {
			if c.Name == podspec.SidecarContainer && variable.Name == podspec.PodVariable {
				ok = json.Unmarshal([]byte(variable.Value), &spec) == nil
			}
		}
	}
	return spec, ok
}

// mode avoids capture where Pod Security would refuse the pod for it.
func (in *injection) mode(namespace *corev1.Namespace) podspec.Mode {
	if in.choices.mode != autoMode {
		return in.choices.mode
	}
	if level := namespace.Labels["pod-security.kubernetes.io/enforce"]; level == "baseline" || level == "restricted" {
		in.warn("the namespace's Pod Security level %s forbids capture, so lameduck uses explicit mode; a Service must name its targetPort to pass through the sidecar", level)
		return podspec.Explicit
	}
	return podspec.Transparent
}

// grace adds the longest wait, so that the app keeps all the time that it had.
func (in *injection) grace() int64 {
	policy := in.choices.Policy
	own := ptr.Deref(in.pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	return own + int64(math.Ceil(max(policy.QuietPeriod, policy.MinDrain).Seconds()))
}

// eachContainer visits the containers that run beside the sidecar: the app's, and other native sidecars.
func (in *injection) eachContainer(visit func(path string, c *corev1.Container, isApp bool)) {
	for i := range in.pod.Spec.Containers {
		visit(fmt.Sprintf("/spec/containers/%d", i), &in.pod.Spec.Containers[i], true)
	}
	for i := range in.pod.Spec.InitContainers {
		if c := &in.pod.Spec.InitContainers[i]; c.RestartPolicy != nil {
			visit(fmt.Sprintf("/spec/initContainers/%d", i), c, false)
		}
	}
}

func (in *injection) warn(format string, args ...any) {
	in.Warnings = append(in.Warnings, fmt.Sprintf(format, args...))
}

func (in *injection) set(path string, value any) {
	in.Patch = append(in.Patch, Operation{"add", path, value})
}

func (in *injection) remove(path string) {
	in.Patch = append(in.Patch, Operation{Op: "remove", Path: path})
}

// insert puts items at the front of a list that may not exist.
func insert[T any](in *injection, path string, existing []T, items ...T) {
	if len(existing) == 0 {
		in.set(path, items)
		return
	}
	for i, item := range items {
		in.set(fmt.Sprintf("%s/%d", path, i), item)
	}
}

func (in *injection) label() {
	if len(in.pod.Labels) == 0 {
		in.set("/metadata/labels", map[string]string{podspec.SidecarLabel: version.Number})
		return
	}
	in.set("/metadata/labels/"+strings.ReplaceAll(podspec.SidecarLabel, "/", "~1"), version.Number)
}
