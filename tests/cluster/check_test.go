//go:build cluster

package cluster_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lameduck-mesh/lameduck/cli/check"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// wantFindings runs `lameduck check` and compares the findings that are not ok, each as "level check subject".
func wantFindings(t testing.TB, namespace string, want ...string) check.Report {
	t.Helper()
	report := LameduckJSON[check.Report](t, "check", "-n", namespace)
	var got []string
	for _, f := range report.Findings {
		if f.Level != check.OK && f.Level != check.Info && f.Fix != "" {
			got = append(got, strings.Join([]string{string(f.Level), f.Check, strings.Fields(f.Subject)[0]}, " "))
		}
	}
	text, code := Lameduck(t, "check", "-n", namespace)
	t.Log("\n" + text)
	diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got)))
	if diff != "" || (code == 1) != (report.Errors > 0) {
		t.Errorf("the status is %d; %s", code, diff)
	}
	return report
}

func TestCheckNamesWhatWillHurt(t *testing.T) {
	t.Parallel()
	s := newLabelledSpace(t, nil)
	s.deploy("early", 1, light)
	s.await("early", 1)
	wantFindings(t, s.name, "warning workloads namespace")

	s.kubectl("label", "namespace", s.name, "lameduck.dev/inject=enabled")
	s.deploy("fine", 0)
	s.deploy("opted-out", 0, unmeshed, with("guard=never"))
	s.deploy("host", 0, func(p *corev1.PodTemplateSpec) { p.Spec.HostNetwork = true })
	s.deploy("typo", 0, with("guard=never"))
	s.deploy("hasty", 0, func(p *corev1.PodTemplateSpec) { p.Spec.TerminationGracePeriodSeconds = new(int64(1)) })
	s.deploy("numeric", 0, with("mode=explicit"))
	s.expose("numeric", func(web *corev1.Service) { web.Spec.Ports[0].TargetPort = intstr.FromInt(8080) })
	s.deploy("named", 0, with("mode=explicit"))
	s.expose("named")
	wantFindings(t, s.name,
		"warning no-sidecar deployment/early", "error skipped deployment/host", "error annotation deployment/typo",
		"warning grace deployment/hasty", "error target-port deployment/numeric")

	limited := newSpace(t)
	limited.deploy("capped", 0)
	limited.deploy("own-limits", 0, with("cpu-limit=1", "memory-limit=256Mi"))
	Must(client.CoreV1().LimitRanges(limited.name).Create(t.Context(), &corev1.LimitRange{
		ObjectMeta: metav1.ObjectMeta{Name: "small"}, Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{
			Type:    corev1.LimitTypeContainer,
			Default: corev1.ResourceList{"cpu": resource.MustParse("200m"), "memory": resource.MustParse("64Mi")},
		}}},
	}, metav1.CreateOptions{}))(t)
	wantFindings(t, limited.name, "warning limits deployment/capped", "error limits deployment/capped",
		"error admission namespace")
}

// This test changes the install that every other test uses, so it does not run in parallel.
func TestCheckNamesABrokenInstall(t *testing.T) {
	t.Cleanup(func() { Check(t, install()) })
	kubectl(t, "delete", "mutatingwebhookconfiguration/lameduck", "clusterrolebinding/lameduck-controlplane")
	wantFindings(t, "default", "error webhook webhook", "error rbac control", "warning rbac control")
}
