package check_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/lameduck-mesh/lameduck/cli/check"
)

const strict = "apiVersion: v1, kind: Namespace, " +
	"metadata: {name: shop, labels: {lameduck.dev/inject: enabled}, annotations: {lameduck.dev/tls: strict}}"

// webService selects the Deployment. Each port is the inside of a YAML flow mapping.
func webService(ports ...string) string {
	list := "{protocol: TCP, " + strings.Join(ports, "}, {protocol: TCP, ") + "}"
	return object("v1", "Service", "", "selector: {app: web}, ports: ["+list+"]")
}

// expectPorts checks the findings on ports. Each must read "level: text" with an item of want as a prefix.
func expectPorts(t *testing.T, report check.Report, want ...string) {
	t.Helper()
	var got []string
	for _, finding := range report.Findings {
		if finding.Check == "ports" {
			got = append(got, fmt.Sprintf("%s: %s", finding.Level, finding.Text))
		}
	}
	if !slices.EqualFunc(got, want, strings.HasPrefix) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestEachPortIsListedWithItsReason(t *testing.T) {
	web := deployment(`lameduck.dev/skip-inbound-ports: "85"`, `containers: [{name: app,
		readinessProbe: {httpGet: {port: 82}},
		ports: [{name: http, containerPort: 80}, {name: redis, containerPort: 83}, {name: odd, containerPort: 84}]}]`)
	services := webService("name: grpc, port: 1, targetPort: 81", "name: http, port: 83", "port: 85", "port: 86")
	report := cluster{objects: []string{optedIn, web, services}}.run(t, "shop")
	expectProblems(t, report)
	expectPorts(t, report,
		"ok: Envoy carries ports 80 (declared by the pod), 81 (declared by a Service), "+
			"82 (has an HTTP or gRPC probe); "+
			"Envoy does not carry ports 83 (declared by the pod), 85 (in skip-inbound-ports)",
		"info: no protocol is known for ports 84, 86; Envoy carries such a port only if it turns out to answer HTTP")

	ingress := deployment("lameduck.dev/mode: ingress", plainApp)
	expectPorts(t, cluster{objects: []string{optedIn, ingress}}.run(t, "shop"))
}

func TestThePortsOfAPodFromBeforeAnUpgradeAreListed(t *testing.T) {
	const carried = "ok: Envoy carries ports 8080 (declared by the pod), 8081 (has an HTTP or gRPC probe)"
	for mode, want := range map[string]string{
		"transparent": "info: no protocol is known for ports 7001, 9090; Envoy carries",
		"explicit":    "info: no protocol is known for ports 7001, 9090, and explicit mode",
	} {
		stored, err := os.ReadFile("../../tests/compat/testdata/injected-0.2/" + mode + ".yaml")
		if err != nil {
			t.Fatal(err)
		}
		pod, err := yaml.YAMLToJSON(stored)
		if err != nil {
			t.Fatal(err)
		}
		report := cluster{objects: []string{optedIn, string(pod[1 : len(pod)-1])}}.run(t, "shop")
		expectProblems(t, report)
		expectPorts(t, report, carried, want)
	}
}

func TestExplicitModeNeedsEnvoyOnlyForHTTPAndTLS(t *testing.T) {
	web := deployment("lameduck.dev/mode: explicit",
		"containers: [{name: app, ports: [{name: odd, containerPort: 8080}], readinessProbe: {}}]")
	const injectedPod = `apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: web, labels: {app: web}},
		spec: {containers: [{name: app, ports: [{name: odd, containerPort: 8080}]}],
		initContainers: [{name: lameduck-sidecar, env: [{name: LAMEDUCK_POD,
		value: '{"mode": "explicit", "ports": [{"app": 8080, "listen": 8012, "protocol": "sniff"}]}'}]}]}`
	const breaks = "warning target-port: the Service web has targetPort 8012, which is the sidecar's"
	const notStrict = "error strict: strict TLS does not hold in explicit mode"
	byName := webService("port: 80, targetPort: odd")
	byNumber := webService("port: 80, targetPort: 8080")
	atListener := webService("name: http, port: 80, targetPort: 8012")
	for name, test := range map[string]struct{ objects, want []string }{
		"unknown, by number":   {objects: []string{optedIn, web, byNumber, policy("8080")}},
		"unknown, by name":     {objects: []string{optedIn, web, byName, policy("8080")}},
		"HTTP at the listener": {[]string{optedIn, web, atListener}, []string{breaks}},
		"strict, by name":      {[]string{strict, web, byName}, []string{notStrict}},
		"a policy on a listener": {
			[]string{optedIn, web, atListener, policy("8080")}, []string{breaks, "error policy"},
		},
		"strict, by number":     {[]string{strict, web, byNumber}, []string{"error target-port", notStrict}},
		"strict, with a policy": {[]string{strict, web, byName, policy("8080")}, []string{"error policy", notStrict}},
		"strict since the injection": {
			[]string{strict, injectedPod, byName},
			[]string{"error target-port: it was not injected for strict TLS", notStrict},
		},
		"HTTP only by its Service": {
			[]string{optedIn, web, webService("name: http, port: 80, targetPort: odd")},
			[]string{"warning target-port: only the Service web says that port 8080 is HTTP"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			report := cluster{objects: test.objects}.run(t, "shop")
			expectProblems(t, report, test.want...)
			for _, finding := range report.Findings {
				if strings.Contains(finding.Fix, "targetPort") && strings.Contains(finding.Fix, "8012") {
					t.Errorf("it advises the sidecar's port: %s", finding.Fix)
				}
			}
		})
	}
}

func TestAPolicyByNumberIsAnErrorOnlyWhereTheNameHasMoved(t *testing.T) {
	web := deployment("lameduck.dev/mode: explicit", plainApp)
	pod := func(metadata, ports string) string {
		return object("v1", "Pod", metadata, `containers: [{name: app, ports: [`+ports+`]}],
			initContainers: [{name: lameduck-sidecar, env: [{name: LAMEDUCK_POD,
			value: '{"mode": "explicit", "ports": [{"app": 8080, "listen": 8012, "protocol": "http"}]}'}]}]`)
	}
	const (
		bare    = "labels: {app: web}"
		owned   = "labels: {app: web, pod-template-hash: a}, ownerReferences: [{kind: ReplicaSet, controller: true}]"
		moved   = "{containerPort: 8080}, {name: http, containerPort: 8012}"
		stayed  = "{name: http, containerPort: 8080}"
		kept    = "warning target-port: the name of port 8080 stays with the app"
		blocked = "error policy: the NetworkPolicy web opens port 8080"
	)
	for name, test := range map[string]struct{ objects, want []string }{
		"no pod yet":               {[]string{web}, []string{kept}},
		"the policy came first":    {[]string{web, pod(owned, stayed)}, []string{kept}},
		"the policy came later":    {[]string{web, pod(owned, moved)}, []string{kept, blocked}},
		"a bare pod, policy first": {[]string{pod(bare, stayed)}, []string{kept}},
		"a bare pod, policy later": {[]string{pod(bare, moved)}, []string{blocked}},
	} {
		t.Run(name, func(t *testing.T) {
			objects := slices.Concat(test.objects, []string{optedIn, service("web", "http"), policy("8080")})
			expectProblems(t, cluster{objects: objects}.run(t, "shop"), test.want...)
		})
	}
}

func TestOnlyAWaitForAnHTTPServiceIsWarnedOf(t *testing.T) {
	services := webService("port: 80, targetPort: 8080", "name: http, port: 81", "name: redis, port: 82", "port: 83")
	for _, test := range []struct {
		command, annotation string
		warns               bool
	}{
		{command: "until nc -z web 80; do sleep 1; done", warns: true},
		{command: "nc -w 1 -vz web.shop.svc.cluster.local 81", warns: true},
		{command: "echo >/dev/tcp/web/80", warns: true},
		{command: "./wait-for-it.sh web:80", warns: true},
		{command: "nc -z web 82; curl web:80"},
		{command: "nc -z web 83"},
		{command: "nc -z web 8000"},
		{command: "nc -z old-web 80"},
		{command: "nc -z web.elsewhere 80"},
		{command: "rsync -z web:80 b"},
		{command: "nc -z web 80", annotation: `lameduck.dev/skip-outbound-ports: "80"`},
		{command: "nc -z web 80", annotation: "lameduck.dev/mode: inbound-only"},
		{command: "nc -z web 81", annotation: "lameduck.dev/port-protocols: 81=tcp"},
	} {
		t.Run(test.command+test.annotation, func(t *testing.T) {
			waiting := plainApp + ", initContainers: [{name: wait, command: [sh, -c, '" + test.command + "']}]"
			var want []string
			if test.warns {
				want = []string{"warning wait: the container wait seems to wait for web:8"}
			}
			objects := []string{optedIn, deployment(test.annotation, waiting), services}
			expectProblems(t, cluster{objects: objects}.run(t, "shop"), want...)
		})
	}
}
