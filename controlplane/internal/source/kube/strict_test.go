package kube

import (
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/auth"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

func shopWithTLS(annotation string) *corev1.Namespace {
	annotations := map[string]string{routing.TLSAnnotation: annotation}
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", Annotations: annotations}}
}

func TestAReplicaThatStartsWithAMistypedModeDoesNotLowerIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, out := startWithMesh(t, shopWithTLS("Strict"), newService("shop", "web"), newSlice("1", "a"), replica("a"))
		facts := c.source.WatchPod(t.Context(), auth.Peer{Namespace: "shop", UID: "a"}, func() {})
		if mode := facts().TLS; mode == routing.TLSOff {
			t.Errorf("its pods are told %q", mode)
		}
		wantTLS := func(when string, want routing.TLSUse) {
			t.Helper()
			if web := out.get("shop/web:80"); web.service.TLS != want || web.endpoints[0].TLS != want {
				t.Errorf("%s: want %q, got %+v", when, want, web)
			}
		}
		wantTLS("before the pod reports", routing.TLSRequired)

		notReady := newSlice("1", "a")
		notReady.Endpoints[0].Conditions.Ready = new(false)
		c.put(notReady)
		if web := out.get("shop/web:80"); web.service.TLS != routing.TLSRequired {
			t.Errorf("while no pod serves: got %+v", web)
		}
		c.put(newSlice("1", "a"))

		pod := out.register("a")
		for acceptance, want := range map[routing.Acceptance]routing.TLSUse{
			routing.AcceptsOnlyTLS: routing.TLSRequired,
			routing.AcceptsForNow:  routing.TLSRequired,
			routing.AcceptsEither:  routing.TLSRequired,
			"":                     "",
		} {
			pod.SetPorts(&protocol.PortsReport{Accepts: map[uint16]routing.Acceptance{8080: acceptance}})
			wantTLS("when the pod accepts "+string(acceptance), want)
		}
		c.put(shopWithTLS("off"))
		if mode := facts().TLS; mode != routing.TLSOff {
			t.Errorf("once it is corrected, its pods are told %q", mode)
		}
	})
}
