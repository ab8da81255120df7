package e2e_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"regexp"
	"syscall"
	"testing"

	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/load"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// startInjected starts a pod's sidecar as the injector would in explicit mode, with no control plane.
func startInjected(t *testing.T, pod *Pod, protocol routing.Protocol, containers []podspec.Container, flags ...string) {
	t.Helper()
	spec := podspec.Pod{
		Mode:       podspec.Explicit,
		Ports:      []podspec.Port{{App: 19000, Listen: 18012, Protocol: protocol}},
		Containers: containers,
	}
	command := pod.SidecarCommand(append(flags, "--controlplane", "")...)
	command.Env = append(command.Env,
		podspec.PodVariable+"="+string(Must(json.Marshal(spec))(t)),
		podspec.PodIPsVariable+"="+pod.IP)
	pod.Process = Start(t, "the sidecar", command)
	pod.AwaitReady()
	pod.AwaitSettled()
}

// neverStops is outside traffic that always has a request in flight.
func neverStops(m *Mesh, pod *Pod) *Traffic {
	return m.Ledger.Load(load.Options{URL: "http://" + pod.Address + "/?sleep=300ms", Clients: 8})
}

func TestALastPodDoesNotWaitForOutsideCallersToStop(t *testing.T) {
	t.Parallel()
	withAndWithoutFilter(t, func(t *testing.T, filter string) {
		m := NewMesh(t)
		pod := m.Pod(filter, "--guard", "1s", "--grace-period", "5m", "--quiet-period", "4m")
		m.List(pod)
		outside := neverStops(m, pod)
		early := pod.Hold(pod.Call("/hold"))
		events := pod.Call("/events")
		events.Header = map[string]string{"Accept": "text/event-stream"}
		events.Start(t)
		hook := pod.Hook()
		pod.AwaitHeld("requests", 2)
		Await(t, "the cut-off", func() bool { return pod.EnvoyStats()[envoy.Latecomers.Total()] > 0 })

		// What came after the wait is served, and holds nothing.
		late := pod.Call("/?sleep=9m")
		late.Number = "late"
		late.Start(t)
		Await(t, "the late request", func() bool { return len(m.Ledger.Deliveries("late")) == 1 })
		pod.Free()
		WantOK(t, early)
		WantOK(t, hook)
		if drain := pod.WantRelease("last-pod"); *drain.Unfinished == 0 {
			t.Errorf("the report hides the late request: %+v", drain)
		}
		outside.WantNoLoss()
	})
}

func TestAnExitWithNoControlPlaneLosesNoLongRequest(t *testing.T) {
	t.Parallel()
	withAndWithoutFilter(t, func(t *testing.T, filter string) {
		m := NewMesh(t)
		pod := m.CommandPod(filter, "--grace-period", "10s", "--cleanup", "1s")
		m.List(pod, m.Pod("--filter", "off"))
		gateway := m.Gateway()
		// Each is longer than cleanup, and the app ends at once on its SIGTERM.
		long := m.Ledger.Load(
			load.Options{URL: "http://" + gateway.Address + "/?sleep=1800ms", Host: "web", Clients: 12},
		)
		m.Replicas[0].Kill()
		pod.Signal(syscall.SIGTERM)
		pod.Wait()
		// At the deadline Envoy has only a moment to give its count, so the app's ledger is the judge.
		if !regexp.MustCompile(`reason=deadline unfinished=(0|unknown) `).MatchString(pod.Log()) {
			t.Error("want a release at the deadline, with nothing unfinished")
		}
		if got, done := m.Ledger.Events(pod.Name, "got"), m.Ledger.Events(pod.Name, "done"); len(got) != len(done) {
			t.Errorf("the app finished %d of %d requests", len(done), len(got))
		}
		long.WantNoLoss()
	})
}

func TestTheOnlyPodKeepsItsGateOpenWithNoControlPlane(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pod := m.Pod("--filter", "off", "--grace-period", "10m", "--cleanup", "5m", "--quiet-period", "4m")
	m.List(pod)
	gateway := m.Gateway("--pod-wait", "0s")
	gateway.AwaitPod(pod)
	traffic := gateway.Load(4, false)
	m.Replicas[0].Kill()
	pod.AwaitStatus("the loss of the control plane", func(s statusapi.Status) bool { return s.Replicas == 0 })
	// With another pod to go to, the gate would close at the hook.
	pod.Hook()
	pod.AwaitHeld("quiet-period", 1)
	traffic.WantNoLoss()
}

func TestAGRPCStreamHoldsTheDrainUntilTheDeadline(t *testing.T) {
	t.Parallel()
	withAndWithoutFilter(t, func(t *testing.T, filter string) {
		pod := NewMesh(t).NewPod()
		ServeGRPC(t, pod.Name, Must(new(net.ListenConfig).Listen(t.Context(), "tcp", pod.AppAddress))(t))
		startInjected(t, pod, routing.HTTP, nil, filter,
			"--grace-period", "9s", "--cleanup", "3s", "--quiet-period", "2s")
		stream := Must(testpb.NewTestServiceClient(DialGRPC(t, nil, pod.Address, "web")).FullDuplexCall(t.Context()))(t)
		pod.AwaitCounts(1, 0)
		WantOK(t, pod.Hook())
		if drain := pod.WantRelease("deadline"); *drain.Unfinished != 1 || drain.Deadline != 6 {
			t.Errorf("got %+v", drain)
		}
		// The app ends it in its own way.
		Check(t, stream.Send(&testpb.StreamingOutputCallRequest{}))
		Must(stream.Recv())(t)
	})
}

func TestAnAppsOwnHookIsNotKeptWaitingByOutsideCallers(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		container podspec.Container
		reason    string
	}{
		"an exec hook": {podspec.Container{ExecHook: true}, "own-hook"},
		"a sleep":      {podspec.Container{PreStop: &podspec.Action{SleepSeconds: 1}}, "own-hook"},
		"the control":  {podspec.Container{}, "deadline"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := NewMesh(t)
			pod := m.NewPod()
			pod.StartApp()
			containers := []podspec.Container{c.container}
			startInjected(t, pod, routing.HTTP, containers, "--filter=off", "--grace-period=9s", "--quiet-period=4s")
			outside := neverStops(m, pod)
			WantOK(t, pod.Hook())
			pod.WantRelease(c.reason)
			outside.WantNoLoss()
		})
	}
}

func TestAPOSTsEventStreamIsARequest(t *testing.T) {
	t.Parallel()
	withAndWithoutFilter(t, func(t *testing.T, filter string) {
		pod := NewMesh(t).Pod(filter, "--stream-wait", "0s", "--guard", "200ms", "--quiet-period", "200ms")
		completion := pod.Call("/events")
		completion.Body = []byte("a prompt")
		completion.Header = map[string]string{"Accept": "text/event-stream"}
		response := Must(completion.Open(t.Context()))(t) //nolint:bodyclose // closed below
		defer response.Body.Close()
		pod.Hook()
		pod.AwaitHeld("requests", 1)
		pod.Free()
		WantText(t, string(Must(io.ReadAll(response.Body))(t)), "finished")
	})
}

func TestRawTCPHoldsADrainOnlyWhileBytesMove(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pod := m.NewPod()
	app := pod.AppCommand("--listen", "", "--echo", pod.AppAddress)
	Run(t, "the app", app[0], app[1:]...)
	m.Ledger.Await(pod.Name, "start", 1)
	flags := []string{"--filter=off", "--grace-period", "10m", "--stream-wait", "5m", "--quiet-period", "1s"}
	startInjected(t, pod, routing.TCP, nil, append(flags, "--guard", "2s")...)
	conn := connect(t, pod.Address)
	fmt.Fprintln(conn, "hello")
	pod.AwaitCounts(0, 1)
	hook := pod.Hook()
	pod.AwaitStatus("a drain that outlasts guard", func(s statusapi.Status) bool {
		fmt.Fprintln(conn, "a query")
		if hook.Done() {
			t.Fatal("it was released while bytes moved")
		}
		return s.Drain != nil && s.Drain.Seconds > 5
	})
	WantOK(t, hook)
	pod.WantRelease("quiet-period")
}

func TestSIGQUITDrainsAndIsPassedOn(t *testing.T) {
	t.Parallel()
	const script = `trap 'exit 3' QUIT; trap 'exit 4' TERM; echo up; while :; do sleep 0.1; done`
	sidecar := Start(t, "the sidecar", NewMesh(t).NewPod().SidecarCommand(quickly("--", "sh", "-c", script)...))
	sidecar.AwaitLog("up\n")
	sidecar.Signal(syscall.SIGQUIT)
	if status := sidecar.Wait(); status != 3 {
		t.Errorf("got status %d", status)
	}
	WantText(t, sidecar.Log(), "msg=draining", "msg=exit")
}
