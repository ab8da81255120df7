package inject_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/lameduck-mesh/lameduck/internal/inject"
	"github.com/lameduck-mesh/lameduck/tests/golden"
)

func run(input string) (output, warnings string, err error) {
	text, list, err := inject.Manifests(strings.NewReader(input), inject.Config{Image: "lameduck:test", System: "lameduck-system"})
	return string(text), strings.Join(list, "\n"), err
}

func TestGoldenAndInjectingTwice(t *testing.T) {
	input, err := os.ReadFile("testdata/input.yaml")
	if err != nil {
		t.Fatal(err)
	}
	token := regexp.MustCompile(`[A-Z2-7]{26}`)
	once, warnings, err := run(string(input))
	if err != nil || !strings.Contains(warnings, "targetPort to 8013") {
		t.Fatalf("%v; warnings: %s", err, warnings)
	}
	golden.Check(t, "testdata/output.yaml", token.ReplaceAllString(once, "TOKEN"))
	if twice, _, err := run(once); twice != once || err != nil {
		t.Errorf("injecting twice changed it: %v", err)
	}
	fromWindows, _, err := run("\ufeff" + strings.ReplaceAll(string(input), "\n", "\r\n"))
	if err != nil || token.ReplaceAllString(fromWindows, "") != token.ReplaceAllString(once, "") || token.FindString(fromWindows) == token.FindString(once) {
		t.Errorf("want the same but for the token: %v", err)
	}
}

func pod(metadata, spec string) string {
	return "apiVersion: v1\nkind: Pod\nmetadata: {name: p, " + metadata + "}\nspec: {" + spec + "}\n"
}

func TestAPodThatCannotTakeItIsLeftAsItIs(t *testing.T) {
	for input, cause := range map[string]string{
		pod("labels: {lameduck.dev/inject: disabled}", "containers: [{name: a}]"):                                             "",
		pod("", "hostNetwork: true, containers: [{name: a}]"):                                                                 "hostNetwork",
		pod("", "containers: [{name: a, ports: [{containerPort: 15001}]}]"):                                                   "port 15001",
		pod("", "securityContext: {runAsGroup: 1337}, containers: [{name: a}]"):                                               "group 1337",
		pod("", "containers: [{name: a}, {name: queue-proxy}]"):                                                               "Knative",
		pod("", "containers: [{name: a}], initContainers: [{name: linkerd-proxy}]"):                                           "another mesh",
		pod("annotations: {lameduck.dev/mode: explicit}", "containers: [{name: a, ports: [{name: b, containerPort: 8012}]}]"): "port 8012",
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
		`port-protocols: 80=smoke`: "8080=http",
		`skip-inbound-ports: "0"`:  "5432,9090",
		`memory-limit: lots`:       "512Mi",
		`probe-agents: "a\nb"`:     "kube-probe/",
		`tls-secret: web`:          "mode: explicit",
	} {
		if _, _, err := run(pod("annotations: {lameduck.dev/"+annotation+"}", "containers: [{name: a}]")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", annotation, err, want)
		}
	}
}
