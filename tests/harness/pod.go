package harness

import (
	"fmt"
	"os/exec"
	"slices"
	"testing"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
)

// Sidecar is what a pod and a gateway have in common.
type Sidecar struct {
	*Process
	t                    testing.TB
	Address, HookAddress string
}

// SidecarAt is one that the test did not start itself.
func SidecarAt(t testing.TB, hookAddress string) *Sidecar {
	return &Sidecar{t: t, HookAddress: hookAddress}
}

// AwaitReady waits for /ready.
func (s *Sidecar) AwaitReady() {
	s.t.Helper()
	Await(s.t, "/ready", func() bool { return Get(s.t, s.HookAddress+"/ready").OK() })
}

// Status is /status, or the zero value if that cannot be read.
func (s *Sidecar) Status() statusapi.Status {
	return GetJSON[statusapi.Status](s.t, s.HookAddress+"/status")
}

// AwaitStatus waits for a status, and returns it.
func (s *Sidecar) AwaitStatus(what string, done func(statusapi.Status) bool) (status statusapi.Status) {
	s.t.Helper()
	Await(s.t, what, func() bool { status = s.Status(); return status.State != "" && done(status) })
	return status
}

// AwaitState waits for serving, draining or released.
func (s *Sidecar) AwaitState(state statusapi.State) statusapi.Status {
	s.t.Helper()
	return s.AwaitStatus("the state "+string(state), func(status statusapi.Status) bool { return status.State == state })
}

// AwaitFilter waits for the filter's state.
func (s *Sidecar) AwaitFilter(state string) {
	s.t.Helper()
	s.AwaitStatus("the filter to be "+state, func(status statusapi.Status) bool { return status.Filter == state })
}

// AwaitCounts waits for exact counts.
func (s *Sidecar) AwaitCounts(requests, streams int64) {
	s.t.Helper()
	s.AwaitStatus(fmt.Sprintf("%d requests and %d streams", requests, streams), func(status statusapi.Status) bool {
		return status.Requests != nil && *status.Requests == requests && *status.Streams == streams
	})
}

// AwaitHeld waits until a drain has lasted some seconds and is held by cause. A release fails the test.
func (s *Sidecar) AwaitHeld(cause string, seconds float64) statusapi.Status {
	s.t.Helper()
	return s.AwaitStatus("a drain held by "+cause, func(status statusapi.Status) bool {
		if status.State == statusapi.Released {
			s.t.Fatalf("released while %s should hold it: %+v", cause, *status.Drain)
		}
		return status.Drain != nil && status.Drain.WaitingFor == cause && status.Drain.Seconds >= seconds
	})
}

// WantRelease waits for the release, and fails the test if it had another reason.
func (s *Sidecar) WantRelease(reason string) statusapi.DrainStatus {
	s.t.Helper()
	drain := *s.AwaitState(statusapi.Released).Drain
	if drain.Reason != reason {
		s.t.Fatalf("want a release on %s, got %+v", reason, drain)
	}
	return drain
}

// Hook calls the hook as kubelet does.
func (s *Sidecar) Hook() *Pending[Answer] {
	return Call{URL: s.HookAddress + podspec.HookPath}.Start(s.t)
}

// Metric reads one series.
func (s *Sidecar) Metric(series string) float64 { return Metric(s.t, s.HookAddress, series) }

// Pod is an app, usually with a sidecar.
type Pod struct {
	Sidecar
	mesh                 *Mesh
	Name, IP, AppAddress string
	App                  *Process
}

// NewPod only chooses the addresses.
func (m *Mesh) NewPod() *Pod {
	m.pods++
	ip := NewIP()
	return &Pod{
		Sidecar: Sidecar{t: m.t, Address: ip + ":18012", HookAddress: ip + ":18022"},
		mesh:    m, Name: fmt.Sprint("pod-", m.pods), IP: ip, AppAddress: ip + ":19000",
	}
}

// Pod starts an app and its sidecar side by side, and waits for the filter.
func (m *Mesh) Pod(flags ...string) *Pod {
	m.t.Helper()
	p := m.NewPod()
	p.StartApp()
	p.StartSidecar(flags...)
	p.AwaitSettled()
	return p
}

// CommandPod starts a sidecar that runs its app, and waits for the filter.
func (m *Mesh) CommandPod(flags ...string) *Pod {
	m.t.Helper()
	p := m.NewPod()
	p.StartCommand(flags...)
	p.AwaitSettled()
	return p
}

// PlainPod has no sidecar.
func (m *Mesh) PlainPod() *Pod {
	m.t.Helper()
	p := m.NewPod()
	p.StartApp()
	p.Address, p.Process = p.AppAddress, p.App
	return p
}

// AppCommand runs the pod's app.
func (p *Pod) AppCommand(flags ...string) []string {
	return append([]string{Built(p.t, "test/app"), "--name", p.Name, "--listen", p.AppAddress, "--ledger", p.mesh.Ledger.Path}, flags...)
}

// StartApp starts the app, or starts it again.
func (p *Pod) StartApp(flags ...string) {
	p.t.Helper()
	command := p.AppCommand(flags...)
	p.App = Run(p.t, p.Name+"'s app", command[0], command[1:]...)
	p.awaitApp()
}

func (p *Pod) awaitApp() {
	p.t.Helper()
	Await(p.t, p.Name+"'s app", func() bool { return Get(p.t, p.AppAddress).OK() })
}

// StartCommand starts a sidecar that runs the app.
func (p *Pod) StartCommand(flags ...string) {
	p.t.Helper()
	p.StartSidecar(slices.Concat(flags, []string{"--"}, p.AppCommand())...)
	p.awaitApp()
}

// SidecarCommand runs the pod's sidecar.
func (p *Pod) SidecarCommand(flags ...string) *exec.Cmd {
	args := append([]string{"--app", p.AppAddress, "--listen", p.Address, "--hook", p.HookAddress}, p.mesh.withControlPlanes(flags)...)
	return p.mesh.program("lameduck-sidecar", args...)
}

// StartSidecar starts the sidecar, and waits until it is ready.
func (p *Pod) StartSidecar(flags ...string) {
	p.t.Helper()
	p.Process = Start(p.t, p.Name+"'s sidecar", p.SidecarCommand(flags...))
	p.AwaitReady()
}

// AwaitSettled waits until the filter has loaded, or will not.
func (p *Pod) AwaitSettled() {
	p.t.Helper()
	p.AwaitStatus("the filter", func(status statusapi.Status) bool { return status.Filter != "loading" })
}

// Call is a request from an outside caller.
func (p *Pod) Call(path string) Call { return Call{URL: p.Address + path} }

// Hold sends a request for /hold, and returns once the app has it.
func (p *Pod) Hold(call Call) *Pending[Answer] {
	p.t.Helper()
	before := len(p.mesh.Ledger.Events(p.Name, "holding"))
	pending := call.Start(p.t)
	p.mesh.Ledger.Await(p.Name, "holding", before+1)
	return pending
}

// Free makes the app answer all that it holds, and end its event streams.
func (p *Pod) Free() {
	p.t.Helper()
	Call{URL: p.AppAddress + "/free"}.Want(p.t)
}
