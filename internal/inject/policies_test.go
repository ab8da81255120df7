package inject_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/yaml"

	"github.com/lameduck-mesh/lameduck/internal/inject"
)

func TestExplicitModeLeavesANameThatAPolicyWouldBlock(t *testing.T) {
	policy := func(namespace, spec string) string {
		return "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, " +
			"metadata: {name: guard, namespace: '" + namespace + "'}, spec: {" + spec + "}}"
	}
	rules := func(list string) string { return policy("shop", "ingress: ["+list+"]") }
	const (
		byNumber = "{ports: [{port: 80}]}"
		ingress  = "ingress: [" + byNumber + "]"
		front    = "from: [{podSelector: {matchLabels: {app: front}}}]"
		kept     = "the NetworkPolicy guard opens port 80 by its number, so explicit mode leaves that port untouched"
	)
	for name, test := range map[string]struct{ policy, annotation, warning string }{
		"by number":         {policy: rules(byNumber), warning: kept},
		"by a range":        {policy: rules("{ports: [{port: 70, endPort: 90}]}"), warning: kept},
		"in a list":         {policy: "{apiVersion: v1, kind: List, items: [" + rules(byNumber) + "]}", warning: kept},
		"with no namespace": {policy: policy("", ingress), warning: kept},
		"Envoy's for a few": {policy: rules(byNumber + ", {" + front + ", ports: [{port: 8012}]}"), warning: kept},
		"Envoy's for the same": {
			policy: rules("{" + front + ", ports: [{port: 80}]}, {" + front + ", ports: [{port: 8012}]}"),
		},
		"by name too":       {policy: rules("{ports: [{port: 80}, {port: http}]}")},
		"every port too":    {policy: rules(byNumber + ", {}")},
		"UDP":               {policy: rules("{ports: [{port: 80, protocol: UDP}]}")},
		"another namespace": {policy: policy("other", ingress)},
		"other pods":        {policy: policy("shop", "podSelector: {matchLabels: {app: db}}, "+ingress)},
		"only for egress":   {policy: policy("shop", "policyTypes: [Egress], "+ingress)},
		"unreadable":        {policy: policy("shop", "ingress: 1"), warning: "NetworkPolicy guard: it is ignored"},
		"TLS must not be lost": {
			policy: rules(byNumber), annotation: "lameduck.dev/tls-secret: web", warning: "where it is blocked",
		},
	} {
		t.Run(name, func(t *testing.T) {
			web := pod("namespace: shop, annotations: {lameduck.dev/mode: explicit, "+test.annotation+"}",
				"containers: [{name: a, ports: [{name: http, containerPort: 80}]}]")
			// The second input was injected before there was a policy.
			for _, input := range []string{web, mustRun(t, web)} {
				output, warnings, err := run(input + "---\n" + test.policy)
				if err != nil || !strings.Contains(warnings, test.warning) || test.warning == "" && warnings != "" {
					t.Fatalf("got %q, %v", warnings, err)
				}
				first, _, _ := strings.Cut(output, "\n---\n")
				stays := parse(t, first).Spec.Containers[0].Ports[0].Name == "http"
				if stays != (test.warning == kept) {
					t.Errorf("the name stays with the app: %t", stays)
				}
			}
		})
	}
}

func TestTheWebhookReadsPoliciesOnlyWhereANameWouldMove(t *testing.T) {
	webhook := inject.Webhook{
		Config:    func() inject.Config { return inject.Config{} },
		Namespace: func(context.Context, string) (*corev1.Namespace, error) { return &corev1.Namespace{}, nil },
		Policies: func(_ context.Context, namespace string) (list []networkingv1.NetworkPolicy, err error) {
			switch namespace {
			case "unreadable":
				err = errors.New("timeout")
			case "guarded":
				err = yaml.Unmarshal([]byte("[{metadata: {name: a}, spec: {ingress: [{ports: [{port: 80}]}]}}]"), &list)
			}
			return list, err
		},
	}
	for _, test := range []struct {
		namespace, mode string
		status          int
		moves           bool
	}{
		{"open", "explicit", http.StatusOK, true},
		{"guarded", "explicit", http.StatusOK, false},
		{"unreadable", "explicit", http.StatusOK, true},
		{"unreadable", "transparent", http.StatusOK, false},
	} {
		manifest := pod("annotations: {lameduck.dev/mode: "+test.mode+"}",
			"containers: [{name: a, ports: [{name: http, containerPort: 80}]}]")
		body := fmt.Sprintf(`{"request": {"namespace": %q, "object": %s}}`,
			test.namespace, must(yaml.YAMLToJSON([]byte(manifest)))(t))
		recorder := httptest.NewRecorder()
		webhook.ServeHTTP(recorder,
			httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(body)))
		var answer admissionv1.AdmissionReview
		moves := json.Unmarshal(recorder.Body.Bytes(), &answer) == nil &&
			strings.Contains(string(answer.Response.Patch), "/ports/0/name")
		if recorder.Code != test.status || moves != test.moves {
			t.Errorf("%+v: got the status %d, and the name moves: %t", test, recorder.Code, moves)
		}
	}
}
