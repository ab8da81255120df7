package compat_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/lameduck-mesh/lameduck/internal/inject"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/sidecar"
)

var modes = []string{string(podspec.Transparent), string(podspec.InboundOnly), string(podspec.Explicit)}

func parsePod(t *testing.T, manifest []byte) *corev1.Pod {
	t.Helper()
	var pod corev1.Pod
	check(t, yaml.UnmarshalStrict(manifest, &pod))
	return &pod
}

// sidecarEnv returns the variables of a pod's sidecar. Those of the downward API have the field's path as a value.
func sidecarEnv(t *testing.T, pod *corev1.Pod) map[string]string {
	t.Helper()
	i := slices.IndexFunc(pod.Spec.InitContainers, func(c corev1.Container) bool {
		return c.Name == podspec.SidecarContainer
	})
	if i < 0 {
		t.Fatalf("the pod has no container %s", podspec.SidecarContainer)
	}
	env := map[string]string{}
	for _, variable := range pod.Spec.InitContainers[i].Env {
		env[variable.Name] = variable.Value
		if variable.ValueFrom != nil {
			env[variable.Name] = variable.ValueFrom.FieldRef.FieldPath
		}
	}
	return env
}

// A manifest that was injected offline may be kept for years, with only its image changed.
func TestTodaysSidecarReadsTheReleasesEnvironment(t *testing.T) {
	names := []string{"injected/webhook"}
	for _, mode := range modes {
		names = append(names, "injected/"+mode, "injected-0.2/"+mode)
	}
	ignored := strings.NewReplacer(`,"probePaths":["/live"]`, "", `,"pinned":true`, "")
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			pod := parsePod(t, released(t, name+".yaml"))
			env := sidecarEnv(t, pod)
			spec, ok := inject.SpecOf(pod)
			if !ok {
				t.Fatalf("%s cannot be read", podspec.PodVariable)
			}
			// The fields probePaths and pinned are ignored. Every other one must be kept.
			expectKept(t, []byte(ignored.Replace(env[podspec.PodVariable])), spec)
			for _, variable := range []string{
				podspec.PodVariable, podspec.PodIPsVariable, podspec.PodUIDVariable, podspec.CPUsVariable,
			} {
				delete(env, variable)
			}
			_, err := sidecar.Flags().Parse("", nil, func(variable string) string {
				defer delete(env, variable)
				return env[variable]
			})
			if err != nil || len(env) > 0 {
				t.Errorf("these variables were not read: %v; error: %v", env, err)
			}

			result, err := inject.Pod(pod, &corev1.Namespace{}, inject.Config{})
			if err != nil || len(result.Patch) > 0 {
				t.Errorf("the webhook would inject it again: %v, %v", result.Patch, err)
			}
		})
	}
}

func TestTheReleasesManifestsAreBroughtUpToDate(t *testing.T) {
	injected := func(input []byte) *corev1.Pod {
		output, _, err := inject.Manifests(bytes.NewReader(input), inject.Config{System: "lameduck-system"})
		check(t, err)
		return parsePod(t, output)
	}
	for _, folder := range []string{"injected/", "injected-0.2/"} {
		for _, mode := range modes {
			want := injected(bytes.Replace(released(t, folder+"input.yaml"), []byte("MODE"), []byte(mode), 1))
			if diff := cmp.Diff(want, injected(released(t, folder+mode+".yaml"))); diff != "" {
				t.Errorf("%s%s: %s", folder, mode, diff)
			}
		}
	}
}
