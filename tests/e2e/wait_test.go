package e2e_test

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"syscall"
	"testing"
	"time"

	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// maxWaiting is the documented bound on one caller's waiting requests.
const maxWaiting = 1024

func awaitWaiting(t *testing.T, gateway *Gateway, count int) {
	t.Helper()
	Await(t, fmt.Sprint(count, " waiting requests"), func() bool {
		return gateway.Metric("lameduck_waiting_requests") == float64(count)
	})
}

func waitsThatEnded(gateway *Gateway, outcome string) float64 {
	return gateway.Metric(fmt.Sprintf("lameduck_pod_waits_total{outcome=%q}", outcome))
}

func TestCallersWaitWhileTheOnlyPodRestarts(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		podWait string
		http2   bool
	}{"HTTP/1": {"5m", false}, "HTTP/2": {"5m", true}, "the control": {"0s", false}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := NewMesh(t)
			// A last pod cuts its callers off after guard, and the gateway must have dropped it by then.
			pod := m.CommandPod(quickly("--callers", "mesh", "--guard", "3s")...)
			m.List(pod)
			gateway := m.Gateway("--pod-wait", c.podWait)
			load := gateway.Load(16, c.http2)
			pod.Signal(syscall.SIGTERM)
			pod.Wait()
			WantText(t, pod.Log(), "reason=guard")
			if c.podWait == "0s" {
				Await(t, "a call to fail", func() bool { return waitsThatEnded(gateway, "expired") > 0 })
				pod.StartCommand(quickly()...)
				load.WantLoss()
				return
			}
			awaitWaiting(t, gateway, 16)
			pod.StartCommand(quickly()...)
			load.WantNoLoss()
		})
	}
}

func TestCallersWaitForACrashedAppWithOrWithoutAControlPlane(t *testing.T) {
	t.Parallel()
	for _, controlPlaneUp := range []bool{true, false} {
		t.Run(fmt.Sprint("control plane up: ", controlPlaneUp), func(t *testing.T) {
			t.Parallel()
			m := NewMesh(t)
			pod := lightPods(m, 1)[0]
			gateway := m.Gateway()
			inside := pod.Hold(gateway.Call("/hold"))
			if !controlPlaneUp {
				m.Replicas[0].Kill()
			}
			pod.App.Kill()
			upload := gateway.Call("/")
			upload.Number = "upload"
			upload.Body = make([]byte, 8<<20)
			later := upload.Start(t)
			awaitWaiting(t, gateway, 2)

			pod.StartApp()
			m.Ledger.Await(pod.Name, "holding", 2)
			pod.Free()
			WantOK(t, inside)
			size := WantOK(t, later).Header.Get("X-Body-Size")
			if size != strconv.Itoa(8<<20) || len(m.Ledger.Deliveries("upload")) != 1 {
				t.Errorf("want the upload whole and once; got %s bytes", size)
			}
		})
	}
}

func TestAServiceThatStaysDownOrLoopsMakesCallersWaitOnce(t *testing.T) {
	t.Parallel()
	const podWait = 6 * time.Second
	m := NewMesh(t)
	pod := lightPods(m, 1)[0]
	gateway := m.Gateway("--pod-wait", podWait.String())
	gateway.Call("/").Want(t)
	fails := func() time.Duration {
		t.Helper()
		began := time.Now()
		answer := gateway.Call("/").Do(t.Context())
		if answer.Status != http.StatusServiceUnavailable {
			t.Fatalf("got %+v", answer)
		}
		return answer.At.Sub(began)
	}

	pod.App.Kill()
	if waited := fails(); waited < podWait-time.Second {
		t.Errorf("the first call waited only %v", waited)
	}
	// A call that waited would take the whole limit again.
	if waited := fails(); waited >= podWait {
		t.Errorf("a call to a Service that stays down waited %v", waited)
	}
	pod.StartApp()
	Await(t, "the app's short life", func() bool { return gateway.Call("/").Do(t.Context()).OK() })
	pod.App.Kill()
	if waited := fails(); waited >= podWait {
		t.Errorf("a call to a Service in a crash loop waited %v", waited)
	}
}

func TestCallsFailOnceNoPodIsWanted(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pod := lightPods(m, 1)[0]
	gateway := m.Gateway("--pod-wait", "1h")
	pod.App.Kill()
	waiting := gateway.Call("/").Start(t)
	awaitWaiting(t, gateway, 1)
	m.List()
	for _, answer := range []Answer{waiting.Wait(t), gateway.Call("/").Do(t.Context())} {
		if answer.Status != http.StatusServiceUnavailable {
			t.Errorf("got %+v", answer)
		}
		WantText(t, answer.Body, "none is on its way")
	}
}

func TestAClientThatGivesUpEndsItsWait(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pod := lightPods(m, 1)[0]
	gateway := m.Gateway("--pod-wait", "1h")
	pod.App.Kill()
	ctx, giveUp := context.WithCancel(t.Context())
	for _, http2 := range []bool{false, true} {
		call := gateway.Call("/")
		call.Number = "abandoned"
		call.HTTP2 = http2
		Go(func() Answer { return call.Do(ctx) })
	}
	awaitWaiting(t, gateway, 2)
	giveUp()
	awaitWaiting(t, gateway, 0)
	pod.StartApp()
	gateway.Call("/").Want(t)
	if got := m.Ledger.Deliveries("abandoned"); len(got) > 0 {
		t.Errorf("a cancelled request reached %v", got)
	}
}

func TestWaitingRequestsAreBounded(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pod := lightPods(m, 1)[0]
	gateway := m.Gateway("--pod-wait", "1h")
	pod.Signal(syscall.SIGTERM)
	pod.Wait()
	var calls []*Pending[Answer]
	Await(t, "the room to be full", func() bool {
		for range 100 {
			calls = append(calls, gateway.Call("/").Start(t))
		}
		return waitsThatEnded(gateway, "full") > 0
	})
	pod.StartSidecar("--filter", "off")
	answered := 0
	for _, call := range calls {
		if answer := call.Wait(t); answer.OK() {
			answered++
		} else {
			WantText(t, answer.Body, "too many requests are waiting")
		}
	}
	if answered < maxWaiting || answered == len(calls) {
		t.Errorf("%d of %d were answered", answered, len(calls))
	}
}

func TestUploadsOfAnySizeWaitAtTheirClients(t *testing.T) {
	t.Parallel()
	const uploads, size = 4, 40 << 20
	m := NewMesh(t)
	pod := m.CommandPod(quickly("--callers", "mesh")...)
	m.List(pod)
	gateway := m.Gateway("--pod-wait", "5m", "--retry-memory", "1Mi")
	pod.Signal(syscall.SIGTERM)
	pod.Wait()
	upload := gateway.Call("/")
	upload.Body = make([]byte, size)
	var calls []*Pending[Answer]
	for n := range uploads {
		upload.Number = fmt.Sprint(n)
		calls = append(calls, upload.Start(t))
	}
	awaitWaiting(t, gateway, uploads)
	pod.StartCommand(quickly()...)
	for _, call := range calls {
		if got := WantOK(t, call).Header.Get("X-Body-Size"); got != strconv.Itoa(size) {
			t.Errorf("the app got %s bytes", got)
		}
	}
}
