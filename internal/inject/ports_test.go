package inject_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-mesh/lameduck/internal/inject"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

func TestOnlyAPlainProbeShowsThatAPortIsHTTP(t *testing.T) {
	for probe, want := range map[string]bool{
		"startupProbe: {httpGet: {port: web}}":                  true,
		"readinessProbe: {httpGet: {port: 80}}":                 true,
		"livenessProbe: {grpc: {port: 80}}":                     true,
		"livenessProbe: {grpc: {port: 80, mode: TLS}}":          false,
		"livenessProbe: {httpGet: {port: 80, scheme: HTTPS}}":   false,
		"livenessProbe: {httpGet: {port: 80, host: 192.0.2.1}}": false,
		"livenessProbe: {tcpSocket: {port: 80}}":                false,
		"livenessProbe: {exec: {command: [date]}}":              false,
		"lifecycle: {postStart: {httpGet: {port: 80}}}":         false,
	} {
		for _, mode := range []podspec.Mode{podspec.Transparent, podspec.Explicit, podspec.Ingress} {
			manifest := pod("", "containers: [{name: a, ports: [{name: web, containerPort: 80}], "+probe+"}]")
			got := injected(t, manifest, inject.Config{Mode: mode})
			spec, _ := inject.SpecOf(got)
			if len(spec.Ports) != 1 || spec.Ports[0].Probed != want || spec.Ports[0].Protocol != routing.Unknown {
				t.Errorf("%s in %s mode: got %+v", probe, mode, spec.Ports)
			}
			if again, _ := inject.PortsOf(got); !slices.Equal(again.Ports, spec.Ports) {
				t.Errorf("%s in %s mode: PortsOf has %+v", probe, mode, again.Ports)
			}
		}
	}
}

func TestOnlyCaptureAddsAProbedPortThatIsNotDeclared(t *testing.T) {
	manifest := pod(`annotations: {lameduck.dev/port-protocols: 80=tcp, lameduck.dev/skip-inbound-ports: "82"}`,
		`containers: [{name: a, ports: [{name: http, containerPort: 80}],
			readinessProbe: {httpGet: {port: 81}}, livenessProbe: {httpGet: {port: 82}}}]`)
	for mode, want := range map[podspec.Mode][]podspec.Port{
		podspec.InboundOnly: {{App: 80, Protocol: routing.TCP}, {App: 81, Protocol: routing.Unknown, Probed: true}},
		podspec.Explicit:    {{App: 80, Listen: 8012, Protocol: routing.TCP}},
	} {
		spec, _ := inject.SpecOf(injected(t, manifest, inject.Config{Mode: mode}))
		if diff := cmp.Diff(want, spec.Ports); diff != "" {
			t.Errorf("%s: %s", mode, diff)
		}
	}
}

func TestTheProbesOfAContainerThatIsAddedLaterCountToo(t *testing.T) {
	before := injected(t, pod("", "containers: [{name: a}]"), inject.Config{})
	late := parse(t, pod("", `containers: [{name: b, ports: [{name: redis, containerPort: 80}],
		readinessProbe: {httpGet: {port: 81}}}]`))
	before.Spec.Containers = append(before.Spec.Containers, late.Spec.Containers...)
	spec, _ := inject.SpecOf(patched(t, before, &corev1.Namespace{}, inject.Config{}))
	want := []podspec.Port{{App: 80, Protocol: routing.TCP}, {App: 81, Protocol: routing.Unknown, Probed: true}}
	if diff := cmp.Diff(want, spec.Ports); diff != "" {
		t.Error(diff)
	}
}

func TestExplicitModeMovesANameOnlyForHTTPOrTLS(t *testing.T) {
	const containers = `containers: [{name: a, readinessProbe: {httpGet: {port: probed}}, ports: [
		{name: http, containerPort: 80}, {name: redis, containerPort: 81},
		{name: probed, containerPort: 82}, {name: odd, containerPort: 83}]}]`
	const all = "http=8012 odd=8015 probed=8014 redis=8013"
	for _, test := range []struct {
		name, annotation string
		tls              routing.TLSMode
		want             string
		warns            bool
	}{
		{name: "by default", want: "http=8012 odd=83 probed=8014 redis=81", warns: true},
		{name: "permissive", tls: routing.TLSPermissive, want: "http=8012 odd=83 probed=8014 redis=81", warns: true},
		{
			name: "annotated", annotation: `lameduck.dev/port-protocols: "80=tcp,82=tcp,83=http"`,
			want: "http=80 odd=8015 probed=82 redis=81",
		},
		{name: "strict", tls: routing.TLSStrict, want: all},
		{name: "its own certificate", annotation: "lameduck.dev/tls-secret: web", want: all},
	} {
		t.Run(test.name, func(t *testing.T) {
			before := parse(t, pod("annotations: {"+test.annotation+"}", containers))
			config := inject.Config{Mode: podspec.Explicit, TLS: test.tls}
			var names []string
			for _, port := range patched(t, before, &corev1.Namespace{}, config).Spec.Containers[0].Ports {
				if port.Name != "" {
					names = append(names, fmt.Sprintf("%s=%d", port.Name, port.ContainerPort))
				}
			}
			slices.Sort(names)
			if got := strings.Join(names, " "); got != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
			var want []string
			if test.warns {
				want = []string{"port 83 has no known protocol, so explicit mode leaves it untouched; " +
					"set lameduck.dev/port-protocols: 83=http or 83=tcp"}
			}
			if diff := cmp.Diff(want, must(inject.Pod(before, &corev1.Namespace{}, config))(t).Warnings); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestExplicitModeAsksForANamedTargetPortOnlyForHTTP(t *testing.T) {
	for protocols, want := range map[string]string{
		"80=http": "name it, and use that name as targetPort",
		"81=tcp":  "leaves it untouched; if it is HTTP, name it http",
		"80=tcp":  "",
	} {
		annotations := "annotations: {lameduck.dev/mode: explicit, lameduck.dev/port-protocols: " + protocols + "}"
		_, warnings, err := run(pod(annotations, "containers: [{name: a, ports: [{containerPort: 80}]}]"))
		if err != nil || !strings.Contains(warnings, want) || want == "" && warnings != "" {
			t.Errorf("%s: got %q, %v", protocols, warnings, err)
		}
	}
}
