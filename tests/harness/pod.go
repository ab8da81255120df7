package harness

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
)

// Pod is an app, usually with a sidecar.
type Pod struct {
	Sidecar
	mesh                 *Mesh
	Name, IP, AppAddress string
	App                  *Process
}

// NewPod chooses a pod's name and addresses, and starts nothing.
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

// BadFilterPod is Pod for a test that makes the filter fail. The test fails if the filter never does.
func (m *Mesh) BadFilterPod(flags ...string) *Pod {
	m.t.Helper()
	p := m.NewPod()
	p.FilterMayFail = true
	p.StartApp()
	p.StartSidecar(flags...)
	m.t.Cleanup(func() {
		if !loggedFilterFailure(p.Process) {
			m.t.Errorf("%s logged no failure of its filter", p.Name)
		}
	})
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

// PlainPod starts an app with no sidecar.
func (m *Mesh) PlainPod() *Pod {
	m.t.Helper()
	p := m.NewPod()
	p.StartApp()
	p.Address = p.AppAddress
	p.Process = p.App
	return p
}

// AppCommand is the command line of the pod's app.
func (p *Pod) AppCommand(flags ...string) []string {
	return append([]string{
		Built(p.t, "test/app"), "--name", p.Name, "--listen", p.AppAddress, "--ledger", p.mesh.Ledger.Path,
	}, flags...)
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

// SidecarCommand is the command for the pod's sidecar.
func (p *Pod) SidecarCommand(flags ...string) *exec.Cmd {
	args := []string{"--app", p.AppAddress, "--listen", p.Address, "--hook", p.HookAddress}
	args = append(args, p.mesh.withControlPlanes(flags)...)
	return p.mesh.program("lameduck-sidecar", args...)
}

// StartSidecar starts the sidecar, and waits until it is ready.
func (p *Pod) StartSidecar(flags ...string) {
	p.t.Helper()
	p.start(p.Name+"'s sidecar", p.SidecarCommand(flags...))
}

// Call is a request from an outside caller.
func (p *Pod) Call(path string) Call { return Call{URL: p.Address + path} }

// Hold sends a request for /hold, and returns once the app has it.
func (p *Pod) Hold(call Call) *Pending[Answer] {
	p.t.Helper()
	return p.hold(p.t.Context(), call)
}

// HoldUntilAborted is Hold for a client that gives up when abort is called.
func (p *Pod) HoldUntilAborted(call Call) (abort func()) {
	p.t.Helper()
	ctx, cancel := context.WithCancel(p.t.Context())
	p.hold(ctx, call)
	return cancel
}

func (p *Pod) hold(ctx context.Context, call Call) *Pending[Answer] {
	p.t.Helper()
	before := len(p.mesh.Ledger.Events(p.Name, "holding"))
	pending := Go(func() Answer { return call.Do(ctx) })
	p.mesh.Ledger.Await(p.Name, "holding", before+1)
	return pending
}

// Free makes the app answer all that it holds, and end its event streams.
func (p *Pod) Free() {
	p.t.Helper()
	Call{URL: p.AppAddress + "/free"}.Want(p.t)
}
