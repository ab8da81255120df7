package check_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/statusapi"
)

func TestWhomStrictRefuses(t *testing.T) {
	type caller = statusapi.PlaintextCaller
	from := netip.MustParseAddr("10.0.0.9")
	const headless = `apiVersion: v1, kind: Service, metadata: {name: db, namespace: shop},
		spec: {clusterIP: None, selector: {app: web}}`
	young := fmt.Sprintf(`apiVersion: v1, kind: Pod, metadata: {name: web-1, namespace: shop, labels: {app: web},
		creationTimestamp: %q}, spec: {containers: [{name: a}]}`, time.Now().Format(time.RFC3339))
	for _, c := range []struct {
		mode       string
		caller     caller
		hasSidecar bool
		object     string
		want       string
	}{
		{"off", caller{Address: from}, false, "", "info: strict TLS would refuse 10.0.0.9"},
		{"permissive", caller{Address: from}, true, "", "warning: strict TLS would refuse 10.0.0.9"},
		{"permissive", caller{}, false, "", "warning: strict TLS would refuse clients outside"},
		{"permissive", caller{Address: from, TCP: true}, false, "", "warning: strict TLS would refuse"},
		{"permissive", caller{Address: from, TCP: true}, true, "", "ok: in the last hour"},
		{"permissive", caller{Address: from, TCP: true}, true, young, "info: its running pods saw no caller"},
		{"permissive", caller{Address: from, TCP: true}, true, headless, "warning: strict TLS may refuse"},
		{"strict", caller{Address: from, Refused: true}, false, "", "error: strict TLS refuses 10.0.0.9"},
		{"strict", caller{Address: from, Refused: true, Minutes: 9}, false, "", "warning: strict TLS refused"},
	} {
		objects := []string{fmt.Sprintf(`apiVersion: v1, kind: Namespace, metadata: {name: shop,
			labels: {lameduck.dev/inject: enabled}, annotations: {lameduck.dev/tls: %q}}`, c.mode),
			`apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop},
			spec: {selector: {matchLabels: {app: web}},
			template: {metadata: {labels: {app: web}}, spec: {containers: [{name: a}]}}}`}
		if c.object != "" {
			objects = append(objects, c.object)
		}
		web := statusapi.Workload{Namespace: "shop", Name: "deployment/web"}
		seen := []statusapi.PlaintextStatus{{Workload: web, PlaintextCaller: c.caller, HasSidecar: c.hasSidecar}}
		var got string
		for _, finding := range (cluster{objects: objects, plaintext: seen}).run(t, "shop").Findings {
			if finding.Check == "plaintext" {
				got += string(finding.Level) + ": " + finding.Text
			}
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
