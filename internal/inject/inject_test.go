package inject_test

import (
	"os"
	"strings"
	"testing"

	"github.com/lameduck-mesh/lameduck/internal/inject"
	"github.com/lameduck-mesh/lameduck/tests/golden"
)

func run(input string) (output, warnings string, err error) {
	config := inject.Config{Image: "lameduck:test", System: "lameduck-system"}
	text, list, err := inject.Manifests(strings.NewReader(input), config)
	return string(text), strings.Join(list, "\n"), err
}

// pod returns the manifest of a pod with more metadata and a spec, both in YAML's flow style.
func pod(metadata, spec string) string {
	return "apiVersion: v1\nkind: Pod\nmetadata: {name: p, " + metadata + "}\nspec: {" + spec + "}\n"
}

func TestGoldenAndInjectingTwice(t *testing.T) {
	input := string(must(os.ReadFile("testdata/input.yaml"))(t))
	once, warnings, err := run(input)
	if err != nil || !strings.Contains(warnings, "port 9090 has no name") {
		t.Fatalf("%v; warnings: %s", err, warnings)
	}
	golden.Check(t, "testdata/output.yaml", once)
	if twice, _, err := run(once); twice != once || err != nil {
		t.Errorf("injecting twice changed it: %v", err)
	}
	fromWindows, _, err := run("\ufeff" + strings.ReplaceAll(input, "\n", "\r\n"))
	if err != nil || fromWindows != once {
		t.Errorf("a byte order mark and CRLF changed the output: %v", err)
	}
}

func TestAPodThatOptsOutIsLeftAsItIsWithNoWarning(t *testing.T) {
	input := pod("labels: {lameduck.dev/inject: disabled}", "containers: [{name: a}]")
	if output, warnings, err := run(input); output != input || warnings != "" || err != nil {
		t.Errorf("got %q, warnings %q, %v", output, warnings, err)
	}
}

func TestAPodThatCannotTakeItIsLeftAsItIs(t *testing.T) {
	const explicit = "annotations: {lameduck.dev/mode: explicit}"
	for cause, input := range map[string]string{
		"hostNetwork": pod("", "hostNetwork: true, containers: [{name: a}]"),
		"Windows":     pod("", "os: {name: windows}, containers: [{name: a}]"),
		"on Windows":  pod("", "nodeSelector: {kubernetes.io/os: windows}, containers: [{name: a}]"),
		"runs on Windows": pod("", `affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {
			nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/os, operator: In, values: [windows]}]}]}}}`),
		"linkerd.io":   pod("annotations: {linkerd.io/inject: enabled}", "containers: [{name: a}]"),
		"its volume":   pod("", "volumes: [{name: lameduck-api}], containers: [{name: a}]"),
		"port 15001":   pod("", "containers: [{name: a, ports: [{containerPort: 15001}]}]"),
		"port 15002":   pod("", "containers: [{name: a, ports: [{containerPort: 15002}]}]"),
		"group 1337":   pod("", "securityContext: {runAsGroup: 1337}, containers: [{name: a}]"),
		"Knative":      pod("", "containers: [{name: a}, {name: queue-proxy}]"),
		"another mesh": pod("", "containers: [{name: a}], initContainers: [{name: linkerd-proxy}]"),
		"port 8012":    pod(explicit, "containers: [{name: a, ports: [{name: b, containerPort: 8012}]}]"),
	} {
		if output, warnings, err := run(input); output != input || !strings.Contains(warnings, cause) || err != nil {
			t.Errorf("%s: want a warning about %q; got %q, %v", input, cause, warnings, err)
		}
	}
}

func TestABadAnnotationIsRefusedWithARightValue(t *testing.T) {
	for annotation, want := range map[string]string{
		`guard: "2"`:               "such as 30s",
		`guard: 2`:                 "must be quoted",
		`callers: everyone`:        `"mesh" "any"`,
		`quiet-perod: 1s`:          "one of: quiet-period",
		`inject: enabled`:          "a label, not an annotation",
		`tls: strict`:              "belongs on the namespace",
		`port-protocols: 80=smoke`: "8080=http",
		`skip-inbound-ports: "0"`:  "5432,9090",
		`memory-limit: lots`:       "512Mi",
		`probe-agents: "a\nb"`:     "kube-probe/",
		`tls-secret: web`:          "mode: explicit",
	} {
		_, _, err := run(pod("annotations: {lameduck.dev/"+annotation+"}", "containers: [{name: a}]"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", annotation, err, want)
		}
	}
}

func TestDifferencesThatCanBeSeenComingAreWarnedOf(t *testing.T) {
	const ingress = "annotations: {lameduck.dev/mode: ingress}"
	for input, want := range map[string]string{
		pod("", "containers: [{name: a, image: 'traefik:v3.7'}]"): "mode: ingress",
		pod("", "containers: [{name: a, image: traefik/whoami}]"): "",
		pod(ingress, "containers: [{name: a, image: traefik}]"):   "",
		pod("", "dnsPolicy: Default, containers: [{name: a}]"):    "ClusterFirst",
	} {
		_, warnings, err := run(input)
		if err != nil || !strings.Contains(warnings, want) || want == "" && warnings != "" {
			t.Errorf("%s: got %q, %v", input, warnings, err)
		}
	}
}
