package e2e_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

func TestAFilterFaultCostsNoRequest(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"panic", "trap"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			m := NewMesh(t)
			// One worker, so that the requests in flight are on the one that fails.
			pod := m.BadFilterPod("--wasm", Built(t, "test/faults.wasm"), "--workers", "1", "--callers", "mesh")
			m.List(pod)
			// The state "failed" is too brief to wait for.
			awaitFailures := func(count int) {
				Await(t, "the fault", func() bool { return strings.Count(pod.Log(), "the filter failed") >= count })
			}
			gateway := m.Gateway()
			load := gateway.Load(16, false)
			held := pod.Hold(gateway.Call("/hold"))
			Call{URL: pod.Address, Header: map[string]string{"X-Test-Fault": fault}}.Want(t)
			awaitFailures(1)
			load.Flow()
			pod.AwaitFilter("on")
			load.WantNoLoss()

			m.AddPeerOf(pod)
			pod.Hook()
			pod.AwaitHeld("requests", 0.5)
			Call{URL: pod.Address, Header: map[string]string{"X-Test-Fault": fault}}.Want(t)
			awaitFailures(2)
			pod.AwaitFilter("on")
			pod.AwaitHeld("requests", pod.Status().Drain.Seconds+0.5)
			pod.Free()
			WantOK(t, held)
			pod.WantRelease("settle")
		})
	}
}

func TestACorruptFilterStopsNothing(t *testing.T) {
	t.Parallel()
	good := Must(os.ReadFile(Built(t, "lameduck.wasm")))(t)
	wasm := filepath.Join(t.TempDir(), "lameduck.wasm")
	Check(t, os.WriteFile(wasm, good[:len(good)/2], 0o600))
	pod := NewMesh(t).BadFilterPod("--wasm", wasm, "--callers", "mesh", "--guard", "300ms")
	pod.AwaitFilter("failed")
	held := pod.Hold(pod.Call("/hold"))
	pod.Hook()
	pod.AwaitHeld("requests", 1)
	pod.Free()
	WantOK(t, held)
	pod.WantRelease("guard")

	Check(t, os.WriteFile(wasm, good, 0o600))
	pod.App.Kill()
	pod.StartApp()
	pod.AwaitFilter("on")
}

func TestBypassWorksWhileTheFilterHasFailed(t *testing.T) {
	t.Parallel()
	wasm := filepath.Join(t.TempDir(), "lameduck.wasm")
	Check(t, os.WriteFile(wasm, []byte("no module"), 0o600))
	m := NewMesh(t)
	pod := m.NewPod()
	pod.FilterMayFail = true
	pod.StartApp()
	startInjected(t, pod, routing.HTTP, nil, "--wasm", wasm)
	pod.AwaitFilter("failed")
	traffic := outsideLoad(m, pod, false)
	for _, word := range []string{"on", "off"} {
		Call{URL: pod.HookAddress + statusapi.BypassPath + word, Number: word}.Want(t)
		Await(t, "bypass to be "+word, func() bool {
			isProxied := strings.Contains(pod.Call("/seen").Want(t).Body, "X-Forwarded-For")
			return isProxied == (word == "off")
		})
		traffic.Flow()
	}
	traffic.WantNoLoss()
}

func TestEnvoyIsStartedAgain(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]syscall.Signal{
		"after a crash": syscall.SIGKILL, "after a freeze": syscall.SIGSTOP,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := NewMesh(t)
			pod := m.Pod("--dead-after", "12s", "--quiet-period", "1s", "--guard", "1s")
			m.ListWithAnother(pod)
			gateway := m.Gateway()
			Check(t, syscall.Kill(pod.Child("envoy"), signal))
			Await(t, "a restart", func() bool { return pod.Metric("lameduck_envoy_restarts_total") == 1 })
			pod.AwaitFilter("on")
			gateway.Call("/").Want(t)

			pod.Hold(gateway.Call("/hold"))
			pod.Hook()
			pod.AwaitHeld("requests", 0)
			Check(t, syscall.Kill(pod.Child("envoy"), signal))
			if signal == syscall.SIGSTOP {
				if status := pod.AwaitHeld("unknown-count", 2); status.Requests != nil {
					t.Errorf("a count that cannot be read is %d", *status.Requests)
				}
			}
			pod.WantRelease("quiet-period")
			Await(t, "the new Envoy to turn connections away", func() bool {
				return pod.Call("/").Do(t.Context()).Close
			})
		})
	}
}

func TestAnEnvoyThatDiesBeforeItHearsOfTheDrainIsStartedAgain(t *testing.T) {
	t.Parallel()
	pod := NewMesh(t).Pod(quickly("--dead-after", "5m", "--grace-period", "5m")...)
	envoy := pod.Child("envoy")
	Freeze(t, envoy)
	pod.Hook()
	pod.AwaitHeld("unknown-count", 0)
	Check(t, syscall.Kill(envoy, syscall.SIGKILL))
	pod.WantRelease("quiet-period")
	Await(t, "the new Envoy to turn connections away", func() bool { return pod.Call("/").Do(t.Context()).Close })
}

func TestAnEnvoyThatCannotStartDoesNotHoldThePod(t *testing.T) {
	t.Parallel()
	envoy := filepath.Join(t.TempDir(), "envoy")
	Check(t, os.Symlink(Built(t, "envoy"), envoy))
	pod := NewMesh(t).Pod(quickly("--envoy", envoy)...)
	pod.Hold(pod.Call("/hold"))
	pod.Hook()
	pod.AwaitHeld("requests", 0)
	Check(t, os.Remove(envoy))
	Check(t, syscall.Kill(pod.Child("envoy"), syscall.SIGKILL))
	pod.WantRelease("quiet-period")
}

func TestNoReleaseOnOneReplicasWordAlone(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	second := m.AddReplica()
	leaving := m.Pod("--callers", "mesh", "--quiet-period", "60s", "--grace-period", "5m")
	staying := m.Pod("--filter", "off")
	m.List(leaving)
	gateway := m.Gateway()
	held := leaving.Hold(gateway.Call("/hold"))
	m.List(leaving, staying)
	load := gateway.Load(16, false)
	leaving.Hook()
	leaving.AwaitStatus("both replicas' word", func(s statusapi.Status) bool {
		return s.Drain != nil && s.Drain.Unrouted
	})

	second.Kill()
	leaving.AwaitStatus("the loss of a replica", func(s statusapi.Status) bool { return len(s.Unreachable) == 1 })
	leaving.Free()
	WantOK(t, held)
	leaving.AwaitHeld("quiet-period", leaving.Status().Drain.Seconds+1)
	second.Start()
	leaving.WantRelease("settle")
	leaving.App.Kill()
	load.WantNoLoss()
}

func TestTrafficFlowsWithNoControlPlane(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	first := m.CommandPod("--callers", "mesh", "--grace-period", "6s", "--cleanup", "2s")
	second := m.Pod("--filter", "off")
	late := m.NewPod()
	m.List(first, second, late)
	load := m.Gateway().Load(16, false)
	m.Replicas[0].Kill()

	late.StartCommand("--filter", "off")
	m.Ledger.Await(late.Name, "got", 1)
	first.Signal(syscall.SIGTERM)
	first.Wait()
	load.Flow()
	m.Replicas[0].Start()
	Await(t, "the gateway to reconnect", func() bool { return m.Replicas[0].Status().Callers == 1 })
	load.WantNoLoss()
}

func TestASilentCallerHoldsDrainsOnlyForAWhile(t *testing.T) {
	t.Parallel()
	m := NewMesh(t, "--ack-timeout", "4s")
	pod := m.Pod("--callers", "mesh", "--quiet-period", "50s", "--grace-period", "30s")
	other := m.Pod("--filter", "off")
	m.List(pod, other)
	link := NewRelay(t, m.Replicas[0].Address)
	cutOff := m.Gateway("--controlplane", link.Address).Load(8, false)
	healthy := Subscribe(t, Dial(t, m.Replicas[0].Address), "healthy", nil, "web")
	healthy.Ack(healthy.Next())

	link.Stall(true)
	pod.Hook()
	healthy.Ack(healthy.Next())
	if len(healthy.Endpoints["web"]) != 1 || pod.Status().State != statusapi.Draining {
		t.Errorf("the healthy caller waited for the silent one, or got %v", healthy.Endpoints)
	}
	m.Replicas[0].AwaitLog("dropping a caller")
	pod.WantRelease("settle")
	pod.App.Kill()
	cutOff.WantNoLoss()
}
