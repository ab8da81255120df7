//go:build cluster

package cluster_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lameduck-mesh/lameduck/cli/check"
	"github.com/lameduck-mesh/lameduck/cli/why"
	"github.com/lameduck-mesh/lameduck/internal/load"
	"github.com/lameduck-mesh/lameduck/internal/loss"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

func TestLongAnOperatorLearnsWhomStrictRefuses(t *testing.T) {
	t.Parallel()
	controller := startTraefik(t, 1, unmeshed)
	s := newSpace(t, "tls=permissive", "filter=off")
	web := s.expose("web", withEchoPort)
	s.route(s.name, "web")
	s.deploy("web", 1, flags("--echo", ":7000"))
	meshed, plain := s.run("meshed"), s.run("plain", unmeshed)
	p := s.await("web", 1)[0]
	s.awaitAnswer(controller.dial, s.name)
	s.awaitAnswer(meshed.dialer(), web.address)
	for _, caller := range []*pod{meshed, plain} {
		session := Must(caller.dialer()(t.Context(), "tcp", web.Spec.ClusterIP+":7000"))(t)
		defer session.Close()
	}
	// awaitFindings waits until those about plaintext are just these, each as a level, a verb and a pod.
	awaitFindings := func(meanwhile func(), want ...string) {
		t.Helper()
		Await(t, fmt.Sprint("the findings ", want), func() bool {
			meanwhile()
			var got []string
			for _, f := range LameduckJSON[check.Report](t, "check", "-n", s.name).Findings {
				if who, _, ok := strings.Cut(f.Text, " at 10."); ok && f.Check == "plaintext" {
					got = append(got, string(f.Level)+strings.TrimPrefix(who, "strict TLS"))
				}
			}
			return slices.Equal(got, want)
		})
	}
	ingress, client := controller.name+"/"+controller.pods[0].Name, s.name+"/plain"
	awaitFindings(func() {}, "warning would refuse "+client, "warning would refuse "+ingress)
	status, _ := Lameduck(t, "status", "-n", s.name)
	WantText(t, status, ingress, "would be refused")
	series := fmt.Sprintf(`lameduck_plaintext_callers{caller_service="%s/traefik",refused="false",target_namespace=%q`,
		controller.name, s.name)
	Await(t, "the metric", func() bool { return MetricSum(t, replicaAdmin(t), series) == 1 })

	s.setTLS("strict")
	p.awaitStrict(1)
	var refused int64
	awaitFindings(func() {
		if (Call{URL: s.name, Dial: controller.dial}).Do(t.Context()).Status == http.StatusForbidden {
			refused++
		}
	}, "warning will refuse the next connection of "+client, "error refuses "+ingress)
	// Bytes that are not HTTP are refused too: by Envoy on an HTTP port, and by the relay on another.
	for _, port := range []string{"8080", "7000"} {
		Await(t, "a refusal on port "+port, func() bool {
			if conn, err := plain.dialer()(t.Context(), "tcp", p.Status.PodIP+":"+port); err == nil {
				fmt.Fprint(conn, "\x01\x02 this is not HTTP\n")
				_, _ = io.ReadAll(conn) // it ends with the refusal
				conn.Close()
			}
			text, _ := Lameduck(t, "check", "-n", s.name)
			return strings.Contains(text, "refuses "+client+" at "+plain.Status.PodIP+", which called port "+port)
		})
	}
	want := []why.Loss{{Cause: loss.Plaintext, SeenBy: statusapi.ByPod, Count: refused}}
	Await(t, "the refusals to count as lost", func() bool {
		return slices.Equal(LameduckJSON[why.WorkloadAnswer](t, "why", "-n", s.name, "deployment/web").Losses, want)
	})
}

func TestAStrictNamespaceAdmitsNoPodThatMissedItsSidecar(t *testing.T) {
	t.Parallel()
	skipped := func(p *corev1.PodTemplateSpec) { p.Spec.HostNetwork = true }
	for mode, isAdmitted := range map[string]bool{"strict": false, "permissive": true} {
		s := newSpace(t, "tls="+mode)
		output, err := s.tryApply(s.podObject("web", skipped), "--dry-run=server")
		if (err == nil) != isAdmitted || strings.Contains(output, "has strict TLS") == isAdmitted {
			t.Errorf("under %s: %s", mode, output)
		}
		Must(s.tryApply(s.podObject("web", skipped, unmeshed), "--dry-run=server"))(t)
		Must(s.tryApply(s.podObject("web"), "--dry-run=server"))(t)
	}
}

func TestStrictSendsNoRequestInTheClear(t *testing.T) {
	t.Parallel()
	s, control := newPrivateMesh(t, nil, "filter=off")
	// This stands for a pod that missed the webhook on a cluster with no admission policies.
	missed := s.podObject("missed", func(p *corev1.PodTemplateSpec) { p.Labels["app"] = "web" })
	web := s.expose("web")
	near := s.expose("near", func(near *corev1.Service) {
		near.Spec.Selector["app"] = "web"
		near.Spec.TrafficDistribution = new("PreferClose") // the only value that Kubernetes 1.33 takes
	})
	p := s.run("web")
	caller := s.run("client")
	from := caller.dialer()
	tap := caller.tap(load.NumberHeader)
	loads := []*Traffic{s.load(from, web.address), s.load(from, near.address)}
	if !tap.isClear(s) {
		t.Fatal("with TLS off the capture sees no request, so the test shows nothing")
	}
	s.setTLS("strict")
	p.awaitStrict(1)
	Await(t, "TLS", func() bool { return !tap.isClear(s) })
	inTheClear := tap.inTheClear.Load()
	wantTLS := func(after string) {
		t.Helper()
		for _, traffic := range loads {
			traffic.Flow()
		}
		if tap.inTheClear.Load() != inTheClear || p.sidecar.Metric("lameduck_strict") != 1 {
			t.Fatalf("after %s, requests go in the clear", after)
		}
	}
	restart := func(meanwhile func()) {
		control.Kill()
		meanwhile()
		control.start()
		control.awaitReady()
		for _, meshed := range []*pod{p, caller} {
			meshed.sidecar.AwaitStatus("the replica", func(s statusapi.Status) bool { return s.Replicas == 1 })
		}
		Await(t, "its caller", func() bool {
			status := control.status()
			return status.Callers > 0 && len(status.Behind) == 0
		})
	}

	s.setTLS("Strict")
	restart(func() {})
	wantTLS("a typo and a restart")

	s.setTLS("strict")
	restart(func() {
		Must(client.CoreV1().Pods(s.name).Create(t.Context(), missed, metav1.CreateOptions{}))(t)
		s.kubectl("label", "pod", "missed", podspec.InjectLabel+"="+podspec.InjectEnabled)
		s.await("web", 2)
		wantTLS("a pod was made with no control plane")
	})
	wantTLS("the control plane has heard of that pod")
	if got := s.ledger.Events("missed", "got"); len(got) > 0 {
		t.Errorf("the pod with no sidecar got %d requests", len(got))
	}
}

// An ingress controller's connection is plaintext for life if it was opened before its sidecar knew the pod.
func TestARefusalEndsItsConnection(t *testing.T) {
	t.Parallel()
	s := newSpace(t, "filter=off", "tls=permissive")
	p := s.run("web")
	dial := func() net.Conn {
		conn := Must(new(net.Dialer).DialContext(t.Context(), "tcp", p.address))(t)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	want := func(conn net.Conn, status int, closes bool) {
		t.Helper()
		fmt.Fprint(conn, "GET /health HTTP/1.1\r\nHost: web\r\n\r\n")
		response := Must(http.ReadResponse(bufio.NewReader(conn), nil))(t) //nolint:bodyclose // on the next line
		defer response.Body.Close()
		if response.StatusCode != status || response.Close != closes {
			t.Errorf("got %+v", response)
		}
	}
	kept := dial()
	want(kept, http.StatusOK, false)
	s.setTLS("strict")
	p.awaitStrict(1)
	want(kept, http.StatusForbidden, true)
	want(dial(), http.StatusForbidden, true)
}
