// Package inject adds the sidecar to a pod.
//
// Pod computes the change as a JSON Patch. The admission webhook (Webhook), `lameduck inject` (Manifests) and
// `lameduck check` all call it, so they always agree.
package inject

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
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

// Config is the part of an injection that is the same for every pod.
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

// Result is the outcome of injecting one pod.
type Result struct {
	// Patch changes the pod. A patch, unlike a rewritten pod, keeps the fields that this build does not know.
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
	// SharesProcesses is true if the app is not PID 1.
	SharesProcesses bool
	// Differences are those of the warnings that say how the pod would work worse than with no mesh.
	Differences []string
}

// injection is the state of one call of Pod.
type injection struct {
	config  Config
	pod     *corev1.Pod
	options *options
	// hookToken is the secret with which this pod's hooks call its sidecar.
	hookToken string

	patch    patch
	warnings []string
	// spec is what the sidecar will be told about the pod.
	spec podspec.Pod
	// movedPorts are the container ports that the sidecar takes over in explicit mode.
	movedPorts []corev1.ContainerPort
}

// Pod computes the patch that adds the sidecar to a pod. The namespace's annotations are the defaults for the pod's.
// An error means that an annotation is wrong, and that the pod should be refused.
func Pod(pod *corev1.Pod, namespace *corev1.Namespace, config Config) (Result, error) {
	if pod.Labels[podspec.InjectLabel] == podspec.InjectDisabled {
		return Result{}, nil
	}
	if HasSidecar(pod) {
		var p patch
		// A copy made by `kubectl debug` keeps the sidecar but loses its label.
		if pod.Labels[podspec.SidecarLabel] == "" {
			addSidecarLabel(&p, pod)
		}
		return Result{Patch: p}, nil
	}

	in, err := newInjection(pod, namespace, config)
	if err != nil {
		return Result{}, err
	}
	in.planPorts()
	if reason := skipReason(pod, in.spec); reason != "" {
		message := "lameduck left this pod without a sidecar: " + reason
		return Result{Skipped: message, Warnings: []string{message}}, nil
	}

	// Rewriting comes first: it completes in.spec, and its paths use the indexes from before our containers are added.
	for _, c := range longRunningContainers(pod) {
		in.rewriteProbes(c)
		if in.spec.Mode == podspec.Explicit {
			in.movePorts(c)
		}
		in.rewriteHooks(c)
	}
	in.addContainers()
	addSidecarLabel(&in.patch, pod)
	in.patch.set("/spec/terminationGracePeriodSeconds", in.graceSeconds())
	if in.options.shareProcesses {
		in.patch.set("/spec/shareProcessNamespace", true)
	}
	plan := &Plan{
		Settings:        in.options.Settings,
		Pod:             in.spec,
		Grace:           time.Duration(in.graceSeconds()) * time.Second,
		Resources:       in.options.resources(),
		SharesProcesses: in.options.shareProcesses || ptr.Deref(pod.Spec.ShareProcessNamespace, false),
		Differences:     in.differences(),
	}
	return Result{Patch: in.patch, Warnings: append(in.warnings, plan.Differences...), Plan: plan}, nil
}

// HasSidecar reports whether a pod has been injected.
func HasSidecar(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool {
		return c.Name == podspec.SidecarContainer
	})
}

// SpecOf returns what a pod's sidecar was told about the pod. It returns false if there is no sidecar.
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

// newInjection reads and validates the annotations.
func newInjection(pod *corev1.Pod, namespace *corev1.Namespace, config Config) (*injection, error) {
	options, err := readOptions(pod, namespace)
	if err != nil {
		return nil, err
	}
	tlsMode, err := readTLSMode(namespace, config.TLS)
	if err != nil {
		return nil, err
	}
	in := &injection{config: config, pod: pod, options: options, hookToken: rand.Text()}
	in.spec = podspec.Pod{
		Mode:         in.chooseMode(namespace),
		System:       config.System,
		Mesh:         config.Mesh,
		TLS:          tlsMode,
		ServesTLS:    options.tlsSecret != "",
		SkipInbound:  options.skipInbound,
		SkipOutbound: options.skipOutbound,
	}
	if in.spec.ServesTLS && in.spec.Mode != podspec.Explicit {
		return nil, fmt.Errorf("the annotation %stls-secret needs %[1]smode: explicit", settings.AnnotationPrefix)
	}
	return in, nil
}

// chooseMode resolves the mode "auto". That means transparent, unless Pod Security would refuse the pod for the
// privileges of the capture container.
func (in *injection) chooseMode(namespace *corev1.Namespace) podspec.Mode {
	if in.options.mode != autoMode {
		return in.options.mode
	}
	level := namespace.Labels["pod-security.kubernetes.io/enforce"]
	if level == "baseline" || level == "restricted" {
		in.warn("the namespace's Pod Security level %s forbids capture, so lameduck uses explicit mode; "+
			"a Service must name its targetPort to pass through the sidecar", level)
		return podspec.Explicit
	}
	return podspec.Transparent
}

// graceSeconds returns the pod's own grace period plus the drain's longest wait, so that the app keeps all the time
// that it had.
func (in *injection) graceSeconds() int64 {
	own := ptr.Deref(in.pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	return own + int64(in.options.Policy.AddedGrace()/time.Second)
}

func (in *injection) warn(format string, args ...any) {
	in.warnings = append(in.warnings, fmt.Sprintf(format, args...))
}

// podContainer is one of the pod's own containers.
type podContainer struct {
	*corev1.Container
	// path is its JSON Pointer in the pod.
	path string
	// isApp is false for a native sidecar.
	isApp bool
}

// longRunningContainers returns the containers that run beside our sidecar: the app's, then other native sidecars.
func longRunningContainers(pod *corev1.Pod) []podContainer {
	var all []podContainer
	for i, c := range pod.Spec.Containers {
		all = append(all, podContainer{Container: &c, path: fmt.Sprintf("/spec/containers/%d", i), isApp: true})
	}
	for i, c := range pod.Spec.InitContainers {
		if c.RestartPolicy != nil {
			all = append(all, podContainer{Container: &c, path: fmt.Sprintf("/spec/initContainers/%d", i)})
		}
	}
	return all
}

func addSidecarLabel(p *patch, pod *corev1.Pod) {
	if len(pod.Labels) == 0 {
		p.set("/metadata/labels", map[string]string{podspec.SidecarLabel: version.Number})
		return
	}
	// A JSON Pointer writes a slash in a key as ~1.
	p.set("/metadata/labels/"+strings.ReplaceAll(podspec.SidecarLabel, "/", "~1"), version.Number)
}
