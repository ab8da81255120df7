package e2e_test

import (
	"net"
	"net/http"
	"sync"
	"syscall"
	"testing"
	"time"

	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// podOf starts a sidecar beside an app that answers every request in one way.
func podOf(t *testing.T, m *Mesh, status int, takes time.Duration) *Pod {
	t.Helper()
	pod := m.NewPod()
	server := &http.Server{ReadHeaderTimeout: Patience}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(takes)
		w.Header().Set("Pod", pod.Name)
		w.WriteHeader(status)
	})
	socket := Must(new(net.ListenConfig).Listen(t.Context(), "tcp", pod.AppAddress))(t)
	go server.Serve(socket) //nolint:errcheck // it ends with Close
	t.Cleanup(func() { server.Close() })
	pod.StartSidecar("--filter", "off")
	return pod
}

// shares sends 300 calls, 12 at a time, and returns the part of them that each pod answered.
func shares(t *testing.T, gateway *Gateway) map[string]float64 {
	t.Helper()
	var mu sync.Mutex
	var clients sync.WaitGroup
	got := map[string]float64{}
	for range 12 {
		clients.Go(func() {
			for range 25 {
				pod := gateway.Call("/").Do(t.Context()).Header.Get("Pod")
				mu.Lock()
				got[pod] += 1.0 / 300
				mu.Unlock()
			}
		})
	}
	clients.Wait()
	return got
}

func awaitFailing(t *testing.T, m *Mesh, gateway *Gateway, count int) {
	t.Helper()
	Await(t, "the callers to hear of the failing pods", func() bool {
		for range 10 {
			gateway.Call("/").Do(t.Context())
		}
		status := m.Replicas[0].Status()
		failing := 0
		for _, endpoint := range status.Services[0].Endpoints {
			if endpoint.Failing {
				failing++
			}
		}
		return failing == count && len(status.Behind) == 0
	})
}

func TestAPodThatFailsFastGetsNoMoreThanItsShare(t *testing.T) {
	t.Parallel()
	for name, status := range map[string]int{"failing": http.StatusBadGateway, "the control": http.StatusOK} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := NewMesh(t)
			const slow = 100 * time.Millisecond
			fast := podOf(t, m, status, 0)
			m.List(fast, podOf(t, m, http.StatusOK, slow), podOf(t, m, http.StatusOK, slow))
			gateway := m.Gateway()
			if status != http.StatusOK {
				awaitFailing(t, m, gateway, 1)
			}
			// A pod that is fast and well does attract traffic.
			if share := shares(t, gateway)[fast.Name]; share > 0.34 != (status == http.StatusOK) || share == 0 {
				t.Errorf("it got %.2f of the calls", share)
			}
		})
	}
}

func TestASlowPodIsRoutedAround(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	slow := podOf(t, m, http.StatusOK, time.Second)
	m.List(slow, podOf(t, m, http.StatusOK, 0), podOf(t, m, http.StatusOK, 0))
	if share := shares(t, m.Gateway())[slow.Name]; share > 0.25 {
		t.Errorf("it got %.2f of the calls", share)
	}
}

func TestAServiceWhosePodsAllFailStillReachesThemAll(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pods := []*Pod{podOf(t, m, 500, 0), podOf(t, m, 502, 0), podOf(t, m, 503, 20*time.Millisecond)}
	m.List(pods...)
	gateway := m.Gateway()
	awaitFailing(t, m, gateway, 3)
	got := shares(t, gateway)
	for _, pod := range pods {
		if got[pod.Name] < 0.3 {
			t.Errorf("got %v", got)
		}
	}
}

func TestSlowStartGivesANewPodLess(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	old, added := podOf(t, m, http.StatusOK, 0), podOf(t, m, http.StatusOK, 0)
	m.List(old, added)
	gateway := setOnWeb(t, m, "slow-start: 20s")
	// A pod that leaves and returns is a new one to its callers.
	added.Signal(syscall.SIGTERM)
	added.Wait()
	began := time.Now()
	Await(
		t,
		"the old pod to be well into its own slow start",
		func() bool { return time.Since(began) > 12*time.Second },
	)
	added.StartSidecar("--filter", "off")
	Await(t, "the new pod's first call", func() bool {
		return gateway.Call("/").Want(t).Header.Get("Pod") == added.Name
	})
	if share := shares(t, gateway)[added.Name]; share > 0.4 {
		t.Errorf("it got %.2f of the calls", share)
	}
}
