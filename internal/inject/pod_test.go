package inject_test

import (
	"encoding/json"
	"slices"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-mesh/lameduck/internal/inject"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// injected returns the pod that results from injecting a manifest.
func injected(t *testing.T, manifest string, config inject.Config) *corev1.Pod {
	t.Helper()
	return patched(t, parse(t, manifest), &corev1.Namespace{}, config)
}

func patched(t *testing.T, before *corev1.Pod, namespace *corev1.Namespace, config inject.Config) *corev1.Pod {
	t.Helper()
	var after corev1.Pod
	result := must(inject.Pod(before, namespace, config))(t)
	patch := must(jsonpatch.DecodePatch(must(json.Marshal(result.Patch))(t)))(t)
	text := must(patch.Apply(must(json.Marshal(before))(t)))(t)
	if err := json.Unmarshal(text, &after); err != nil {
		t.Fatal(err)
	}
	return &after
}

func TestTheSidecarIsToldWhichContainersHaveAnExecHook(t *testing.T) {
	spec, _ := inject.SpecOf(injected(t, pod("", `containers: [
		{name: exec, lifecycle: {preStop: {exec: {command: [sleep, "15"]}}}},
		{name: sleep, lifecycle: {preStop: {sleep: {seconds: 15}}}},
		{name: get, lifecycle: {preStop: {httpGet: {port: 8080}}}},
		{name: post-start, lifecycle: {postStart: {exec: {command: [date]}}}},
		{name: none}]`), inject.Config{}))
	var got []string
	for _, container := range spec.Containers {
		if container.ExecHook {
			got = append(got, container.Name)
		}
	}
	if !slices.Equal(got, []string{"exec"}) {
		t.Errorf("ExecHook is set for %q, want only exec", got)
	}
}

// The sidecar needs the token to read new roots after the CA has been replaced.
func TestTheSidecarAlwaysGetsAnAPIToken(t *testing.T) {
	for name, config := range map[string]inject.Config{
		"offline": {},
		"webhook": {Mesh: &podspec.Mesh{Roots: "roots"}},
	} {
		for _, automount := range []string{"true", "false"} {
			t.Run(name+"/automount="+automount, func(t *testing.T) {
				manifest := pod("", "automountServiceAccountToken: "+automount+", containers: [{name: app}]")
				got := injected(t, manifest, config)
				var mountedIn []string
				for _, container := range slices.Concat(got.Spec.InitContainers, got.Spec.Containers) {
					for _, mount := range container.VolumeMounts {
						if mount.Name == "lameduck-api" && mount.MountPath == podspec.APICredentialsDir {
							mountedIn = append(mountedIn, container.Name)
						}
					}
				}
				if !slices.Contains(mountedIn, podspec.SidecarContainer) || slices.Contains(mountedIn, "app") {
					t.Errorf("the token is mounted in %q, want it in the sidecar and not in the app", mountedIn)
				}
				isAPIVolume := func(v corev1.Volume) bool { return v.Name == "lameduck-api" }
				if !slices.ContainsFunc(got.Spec.Volumes, isAPIVolume) {
					t.Error("the pod has no volume lameduck-api")
				}
			})
		}
	}
}

func TestEveryProbeThatWouldReachEnvoyGoesToTheSidecar(t *testing.T) {
	for _, test := range []struct {
		name, annotation, probe string
		toSidecar               bool
	}{
		{name: "plain HTTP", probe: "httpGet: {port: 80, path: 'ok?deep=1'}", toSidecar: true},
		{name: "gRPC", probe: "grpc: {port: 80}", toSidecar: true},
		{name: "exec", probe: "exec: {command: [date]}"},
		{name: "another host", probe: "tcpSocket: {host: 10.0.0.1, port: 80}"},
		{name: "a skipped port", annotation: `lameduck.dev/skip-inbound-ports: "80"`, probe: "tcpSocket: {port: 80}"},
		{name: "explicit mode", annotation: "lameduck.dev/mode: explicit", probe: "tcpSocket: {port: 80}"},
		{name: "TCP", probe: "tcpSocket: {port: 80}", toSidecar: true},
		{name: "HTTPS", probe: "httpGet: {port: 80, scheme: HTTPS}", toSidecar: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			containers := "containers: [{name: a, livenessProbe: {" + test.probe + "}}]"
			manifest := pod("annotations: {"+test.annotation+"}", containers)
			got := injected(t, manifest, inject.Config{})
			spec, _ := inject.SpecOf(got)
			probe := got.Spec.Containers[0].LivenessProbe
			get := probe.HTTPGet
			toSidecar := get != nil && get.Port.IntVal == podspec.HookPort && len(spec.Probes) == 1
			if toSidecar != test.toSidecar || toSidecar && (probe.GRPC != nil || probe.TCPSocket != nil) {
				t.Errorf("got %+v", probe)
			}
		})
	}
}

func TestAProbesOwnGracePeriodGrowsAsThePodsDoes(t *testing.T) {
	const probe = "{exec: {command: [date]}, terminationGracePeriodSeconds: 5}"
	container := func(name string) string {
		return "containers: [{name: " + name + ", startupProbe: " + probe + ", livenessProbe: " + probe + "}]"
	}
	manifest := pod("annotations: {lameduck.dev/min-drain: 90s}", "terminationGracePeriodSeconds: 5, "+container("a"))
	got := injected(t, manifest, inject.Config{})
	got.Spec.Containers = append(got.Spec.Containers, parse(t, pod("", container("late"))).Spec.Containers...)
	for range 2 {
		got = patched(t, got, &corev1.Namespace{}, inject.Config{})
	}
	want := *got.Spec.TerminationGracePeriodSeconds
	for _, c := range got.Spec.Containers {
		for _, probe := range []*corev1.Probe{c.StartupProbe, c.LivenessProbe} {
			if seconds := *probe.TerminationGracePeriodSeconds; seconds != want || seconds <= 5 {
				t.Errorf("a probe of %s has %d s, and the pod %d s", c.Name, seconds, want)
			}
		}
	}
}
