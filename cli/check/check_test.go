package check_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/lameduck-mesh/lameduck/cli/check"
)

// expectProblems checks a report's warnings and errors. Each must read "level check: text" with an item of want as
// a prefix, and must have a fix.
func expectProblems(t *testing.T, report check.Report, want ...string) {
	t.Helper()
	var got []string
	errorCount := 0
	for _, finding := range report.Findings {
		if finding.Level == check.OK || finding.Level == check.Info {
			continue
		}
		if finding.Level == check.Error {
			errorCount++
		}
		if finding.Fix == "" || finding.Docs == "" {
			t.Errorf("%+v has no fix, or no page", finding)
		}
		got = append(got, fmt.Sprintf("%s %s: %s", finding.Level, finding.Check, finding.Text))
	}
	if !slices.EqualFunc(got, want, strings.HasPrefix) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	if report.Errors != errorCount {
		t.Errorf("Errors is %d, but %d are listed", report.Errors, errorCount)
	}
}

func TestAHealthyInstallPassesEveryCheck(t *testing.T) {
	report := cluster{}.run(t, "")
	expectProblems(t, report)
	var checks []string
	for _, finding := range report.Findings {
		checks = append(checks, finding.Check)
	}
	want := []string{"version", "install", "rbac", "certificates", "webhook", "uninstall"}
	if !report.Installed || !slices.Equal(checks, want) {
		t.Errorf("got %+v", report)
	}
}

func TestProblemsOfTheInstall(t *testing.T) {
	refused := errors.New("refused\x1b")
	webhookDown := apierrors.NewInternalError(refused)
	for want, c := range map[string]cluster{
		"error version: refused ":                       {failing: "version", failure: refused},
		"error version: v1.28.9 has no native sidecars": {version: "v1.28.9"},
		"warning version: v1.29.0-eks does not publish": {version: "v1.29.0-eks"},
		"error install: no replica is ready":            {readyReplicas: "0"},
		"warning install: only one replica":             {readyReplicas: "1"},
		"error install: there is a webhook, but no":     {noControlPlane: true},
		"warning install: not checked":                  {failing: "deployments", failure: refused},
		"error rbac: may not create namespaces":         {noControlPlane: true, noWebhook: true, denied: "namespaces"},
		"error rbac: may not create events, patch":      {denied: "events"},
		"warning rbac: may not get jobs.batch, so":      {denied: "jobs"},
		"error certificates: the control plane has":     {noCA: true},
		"error certificates: it expired":                {caLife: -time.Hour},
		"warning certificates: it expires":              {caLife: 29 * 24 * time.Hour},
		"warning certificates: not checked":             {failing: "configmaps", failure: refused},
		"error webhook: it is missing":                  {noWebhook: true},
		"error webhook: its caBundle":                   {wrongCABundle: true},
		"error webhook: a pod in a dry run got no":      {webhookSkips: true},
		"error webhook: a pod in a dry run":             {failing: "pods", failure: webhookDown},
		"warning webhook: not checked":                  {failing: "pods", failure: refused},
		"warning workloads: not checked":                {failing: "namespaces", failure: refused},
	} {
		t.Run(want, func(t *testing.T) { expectProblems(t, c.run(t, ""), want) })
	}
}

const (
	optedIn    = "apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {lameduck.dev/inject: enabled}}"
	notOptedIn = "apiVersion: v1, kind: Namespace, metadata: {name: shop}"
	plainApp   = "containers: [{name: app, ports: [{name: http, containerPort: 8080}], readinessProbe: {}}]"
)

// object returns a manifest for the namespace shop.
func object(apiVersion, kind, metadata, spec string) string {
	return fmt.Sprintf("apiVersion: %s, kind: %s, metadata: {namespace: shop, name: web, %s}, spec: {%s}",
		apiVersion, kind, metadata, spec)
}

func deployment(annotations, podSpec string) string {
	return object("apps/v1", "Deployment", "", "selector: {matchLabels: {app: web}}, "+
		"template: {metadata: {labels: {app: web}, annotations: {"+annotations+"}}, spec: {"+podSpec+"}}")
}

func hooked(preStop string) string {
	return deployment("", "containers: [{name: app, lifecycle: {preStop: {"+preStop+"}}}]")
}

func service(app, targetPort string) string {
	return object("v1", "Service", "",
		"selector: {app: "+app+"}, ports: [{protocol: TCP, port: 80, targetPort: "+targetPort+"}]")
}

func policy(port string) string {
	return object("networking.k8s.io/v1", "NetworkPolicy", "", "ingress: [{ports: [{port: "+port+"}]}]")
}

func limitRange(defaults string) string {
	return object("v1", "LimitRange", "", "limits: [{type: Container, default: {"+defaults+"}}]")
}

func TestProblemsOfWorkloads(t *testing.T) {
	const owned = "ownerReferences: [{kind: ReplicaSet, controller: true}]"
	const ofReplicaSet = "labels: {app: web, pod-template-hash: a}, " + owned
	plain := deployment("", plainApp)
	explicit := deployment("lameduck.dev/mode: explicit", plainApp)
	optedOut := object("v1", "Pod", "labels: {lameduck.dev/inject: disabled}", "hostNetwork: true")
	injectedPod := object("v1", "Pod", ofReplicaSet, "initContainers: [{name: lameduck-sidecar}]")
	onHost := "template: {spec: {hostNetwork: true}}"
	for _, test := range []struct {
		name    string
		objects []string
		want    string
	}{
		{"healthy", []string{plain, service("web", "8080")}, ""},
		{"bad annotation", []string{deployment("lameduck.dev/guard: soon", plainApp)}, "error annotation"},
		{
			"bad annotation on a Service",
			[]string{object("v1", "Service", "annotations: {lameduck.dev/replay: of}", "")},
			`error annotation: its annotation lameduck.dev/replay is "of"`,
		},
		{
			"an annotation on the Deployment itself",
			[]string{object("apps/v1", "Deployment", "annotations: {lameduck.dev/guard: 1s}", "")},
			"warning annotation: the annotation lameduck.dev/guard is on the deployment itself",
		},
		{"StatefulSet", []string{object("apps/v1", "StatefulSet", "", onHost)}, "error skipped"},
		{"DaemonSet", []string{object("apps/v1", "DaemonSet", "", onHost)}, "error skipped"},
		{"CronJob", []string{object("batch/v1", "CronJob", "", "jobTemplate: {spec: {"+onHost+"}}")}, "error skipped"},
		{"Job", []string{object("batch/v1", "Job", "", onHost)}, "error skipped"},
		{"opted out", []string{optedOut}, ""},
		{"bare pod", []string{object("v1", "Pod", "", plainApp)}, "warning no-sidecar: it has no sidecar yet"},
		{"old pod", []string{plain, object("v1", "Pod", ofReplicaSet, plainApp)}, "warning no-sidecar: pods with no"},
		{"a Rollout's pod", []string{object("v1", "Pod", owned, "hostNetwork: true")}, "error skipped"},
		{"a policy by number", []string{explicit, service("web", "http"), policy("8080")}, "warning target-port"},
		{"a policy by name", []string{explicit, policy("http")}, ""},
		{"a policy with both ports", []string{explicit, policy("8000, endPort: 8080")}, ""},
		{"a policy under capture", []string{plain, policy("8080")}, ""},
		{"new pod", []string{plain, injectedPod}, ""},
		{"no probe", []string{deployment("", "containers: [{name: a}]"), service("web", "80")}, "warning readiness"},
		{"no probe and no Service", []string{deployment("", "containers: [{name: a}]"), service("api", "80")}, ""},
		{"a sleep", []string{hooked("sleep: {seconds: 5}")}, "warning sleep"},
		{"a sleep command", []string{hooked("exec: {command: [/bin/sleep, '5']}")}, "warning sleep"},
		{"a sleep in a shell", []string{hooked("exec: {command: [/bin/bash, -c, sleep 5]}")}, "warning sleep"},
		{"more than a sleep", []string{hooked("exec: {command: [sh, -c, sleep 5; nginx -s quit]}")}, ""},
		{"enough grace", []string{deployment("", "terminationGracePeriodSeconds: 7")}, ""},
		{"short grace", []string{deployment("", "terminationGracePeriodSeconds: 1")}, "warning grace"},
		{"long sleep", []string{hooked("sleep: {seconds: 24}")}, "warning sleep"},
		{"CPU limit", []string{plain, limitRange("cpu: 100m")}, "warning limits"},
		{"own CPU limit", []string{deployment("lameduck.dev/cpu-limit: 900m", plainApp), limitRange("cpu: 100m")}, ""},
		{"enough memory", []string{plain, limitRange("memory: 128Mi")}, ""},
		{"too little memory", []string{plain, limitRange("memory: 127Mi")}, "error limits"},
		{"targetPort by number", []string{explicit, service("web", "8080")}, "error target-port"},
		{"targetPort by name", []string{explicit, service("web", "http")}, ""},
		{"another app's Service", []string{explicit, service("cart", "8080")}, ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			report := cluster{objects: append(test.objects, optedIn)}.run(t, "shop")
			if test.want == "" {
				expectProblems(t, report)
			} else {
				expectProblems(t, report, strings.Split(test.want, "\n")...)
			}
		})
	}
}

func TestAWorkloadThatHasNotOptedInGetsOnlyWarningsAndOnlyWhenAskedFor(t *testing.T) {
	installed := cluster{objects: []string{notOptedIn, deployment("", "hostNetwork: true")}}
	expectProblems(t, installed.run(t, ""))
	expectProblems(t, installed.run(t, "shop"), "warning skipped", "warning workloads: 1 of its 1 workloads")

	beforeInstall := cluster{objects: installed.objects, noControlPlane: true, noWebhook: true}
	expectProblems(t, beforeInstall.run(t, ""), "warning skipped")
}

func TestANamespaceThatCannotBeReadDoesNotPass(t *testing.T) {
	c := cluster{objects: []string{optedIn}, failing: "limitranges", failure: errors.New("forbidden")}
	expectProblems(t, c.run(t, "shop"), "warning workloads: not checked: forbidden")
	expectProblems(t, c.run(t, "shpo"), "error workloads: there is no namespace shpo")
}

func TestARefusalOfTheSidecarIsAnErrorWithItsFix(t *testing.T) {
	for refusal, fix := range map[string]string{
		`violates PodSecurity "baseline:latest"`:      "mode: explicit",
		"failed quota: team: must specify limits.cpu": "cpu-limit",
		"exceeded quota: team":                        "Raise the quota",
	} {
		report := cluster{objects: []string{optedIn}, refusal: refusal}.run(t, "")
		expectProblems(t, report, "error admission: its pods are refused once they have a sidecar: "+refusal)
		if !slices.ContainsFunc(report.Findings, func(f check.Finding) bool { return strings.Contains(f.Fix, fix) }) {
			t.Errorf("%s: no fix has %q", refusal, fix)
		}
	}
}

func TestCiliumsBalancingAtTheSocketIsNamed(t *testing.T) {
	const config = "apiVersion: v1, kind: ConfigMap, metadata: {namespace: kube-system, name: cilium-config}, " +
		"data: {kube-proxy-replacement: 'true', bpf-lb-sock-hostns-only: '%t'}"
	expectProblems(t, cluster{objects: []string{fmt.Sprintf(config, false)}}.run(t, ""), "warning network")
	expectProblems(t, cluster{objects: []string{fmt.Sprintf(config, true)}}.run(t, ""))
}

func TestAPolicyIsTriedWithTheModesThatTheWorkloadsAskFor(t *testing.T) {
	run := func(objects ...string) check.Report {
		return cluster{objects: append(objects, optedIn), forbidsCapture: true}.run(t, "shop")
	}
	explicit := deployment("lameduck.dev/mode: explicit", plainApp)
	plain := object("apps/v1", "StatefulSet", "", "template: {spec: {"+plainApp+"}}")
	expectProblems(t, run(explicit))
	expectProblems(t, run(explicit, plain), "error admission: its pods are refused")
	expectProblems(t, run(), "error admission: its pods are refused")
}

func TestAMisspeltAnnotationOnANamespaceIsNamed(t *testing.T) {
	const namespace = "apiVersion: v1, kind: Namespace, metadata: {name: shop, annotations: " +
		"{lameduck.dev/quite-period: 5s, lameduck.dev/guard: 1s, lameduck.dev/tls: strict, other.example/guard: 1s}}"
	expectProblems(t, cluster{objects: []string{namespace}}.run(t, "shop"),
		"warning annotation: the annotation lameduck.dev/quite-period is unknown")
}

func TestAnUninstallIsSafeOnceNothingReliesOnTheMesh(t *testing.T) {
	for want, objects := range map[string][]string{
		"safe:":                      {notOptedIn, deployment("", plainApp)},
		"namespaces that opt in: 1;": {optedIn},
		"pods with a sidecar: 1;":    {object("v1", "Pod", "labels: {lameduck.dev/sidecar: 0.2.0}", plainApp)},
	} {
		findings := cluster{objects: objects}.run(t, "").Findings
		if last := findings[len(findings)-1]; last.Check != "uninstall" || !strings.Contains(last.Text, want) {
			t.Errorf("want %q; got %+v", want, last)
		}
	}
}
