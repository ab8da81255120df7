package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

func quickly(flags ...string) []string {
	return append([]string{"--filter", "off", "--guard", "200ms", "--quiet-period", "200ms"}, flags...)
}

func TestSIGTERMDrainsAndThenSignalsTheApp(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pod := m.CommandPod(quickly()...)
	request := pod.Hold(pod.Call("/hold"))
	pod.Signal(syscall.SIGTERM)
	pod.AwaitHeld("requests", 1)
	if len(m.Ledger.Events(pod.Name, "sigterm")) > 0 {
		t.Fatal("the app was signalled with a request in flight")
	}
	pod.Free()
	WantOK(t, request)
	if pod.Wait() != 0 || len(m.Ledger.Events(pod.Name, "sigterm")) != 1 {
		t.Error("want one SIGTERM and status 0")
	}
}

func TestTheAppsStatusIsPassedOn(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		script string
		signal bool
		status int
	}{
		"after a drain":         {`trap 'exit 7' TERM; echo up; while :; do sleep 0.1; done`, true, 7},
		"killed by the SIGTERM": {`echo up; exec sleep 600`, true, 143},
		"an exit by itself":     {`echo up; exit 3`, false, 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			command := NewMesh(t).NewPod().SidecarCommand(quickly("--", "sh", "-c", c.script)...)
			sidecar := Start(t, "the sidecar", command)
			sidecar.AwaitLog("up\n")
			if c.signal {
				sidecar.Signal(syscall.SIGTERM)
			}
			if got := sidecar.Wait(); got != c.status {
				t.Errorf("got status %d, want %d", got, c.status)
			}
		})
	}
}

func TestAnAppThatIgnoresSIGTERMIsNamedAndNotKilled(t *testing.T) {
	t.Parallel()
	pod := NewMesh(t).NewPod()
	pod.StartSidecar(append(quickly("--grace-period", "2s", "--"), pod.AppCommand("--ignore-term")...)...)
	Await(t, "the app", func() bool { return Get(t, pod.AppAddress).OK() })
	pod.Signal(syscall.SIGTERM)
	pod.AwaitLog("still runs after its SIGTERM")
	pod.Call("/").Want(t)
	Get(t, pod.AppAddress+"/exit?status=5")
	if got := pod.Wait(); got != 5 {
		t.Errorf("got status %d", got)
	}
}

func TestASignalledSidecarOutlivesTheHookAndTheApp(t *testing.T) {
	t.Parallel()
	pod := NewMesh(t).Pod(quickly()...)
	pod.Hold(pod.Call("/hold"))
	hook := pod.Hook()
	pod.AwaitHeld("requests", 0)
	pod.Signal(syscall.SIGTERM)
	pod.Free()
	WantOK(t, hook)
	for range 100 {
		pod.Call("/?sleep=5ms").Want(t)
	}
	pod.App.Kill()
	if pod.Wait() != 0 {
		t.Error("want status 0")
	}
}

func TestAsPID1TheSidecarReapsOrphans(t *testing.T) {
	t.Parallel()
	marker := filepath.Join(t.TempDir(), "go")
	script := fmt.Sprintf(`(sh -c 'until [ -e "$0" ]; do sleep 0.1; done' %q &); `+
		`echo "parent $PPID"; exec sleep 600`, marker)
	command := NewMesh(t).NewPod().SidecarCommand(quickly("--", "sh", "-c", script)...)
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
	if os.Getuid() != 0 {
		command.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		command.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{
			ContainerID: os.Getuid(), HostID: os.Getuid(), Size: 1,
		}}
		command.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{
			ContainerID: os.Getgid(), HostID: os.Getgid(), Size: 1,
		}}
	}
	sidecar := Start(t, "the sidecar", command)
	sidecar.AwaitLog("parent 1\n")
	sidecar.Child("sleep")
	orphan := sidecar.Child("sh")
	Check(t, os.WriteFile(marker, nil, 0o600))
	Await(t, "the orphan to be reaped", func() bool { return sidecar.Children()[orphan] == "" })
}

func TestNothingOutlivesAKilledSidecar(t *testing.T) {
	t.Parallel()
	pod := NewMesh(t).CommandPod(quickly()...)
	envoy := pod.Child("envoy")
	app := pod.Child("app")
	pod.Kill()
	Await(t, "Envoy and the app to end", func() bool { return !Alive(envoy) && !Alive(app) })
}

func TestMistakesAreNamedWithTheirFix(t *testing.T) {
	t.Parallel()
	old := filepath.Join(t.TempDir(), "envoy")
	//nolint:gosec // a program
	Check(t, os.WriteFile(old, []byte("#!/bin/sh\necho 'envoy  version: abc/1.27.3/Clean/RELEASE/BoringSSL'\n"), 0o700))
	taken := NewMesh(t).Pod("--filter", "off")
	const sidecar = "lameduck-sidecar"
	const controlPlane = "lameduck-controlplane"
	free := "--app 127.0.0.1:1 --listen " + NewIP() + ":18012 --hook " + NewIP() + ":18022 "
	for _, c := range []struct{ program, args, want string }{
		{sidecar, "", "--app 127.0.0.1:8080"},
		{sidecar, free + "--quiet-period 30", `--quiet-period.*such as 30s`},
		{sidecar, free + "--settle -1s", `--settle.*from 0s`},
		{sidecar, free + "--callers all", `--callers.*"mesh" "any"`},
		{sidecar, free + "--quiet 1s", `unknown flag: --quiet`},
		{sidecar, "--app web", `--app.*127.0.0.1:8080`},
		{sidecar, "--app :8012", `--listen and --app`},
		{sidecar, free + "--tls-cert a", `--tls-key`},
		{sidecar, free + "--envoy /missing", `/missing.*LAMEDUCK_ENVOY`},
		{sidecar, free + "--envoy " + old, `1.27.3.*too old.*1.40`},
		{sidecar, free + "-- no-such-program", `no-such-program`},
		{sidecar, free + "--listen " + taken.Address, `already in use`},
		{sidecar, free + "--hook " + taken.HookAddress, `--hook.*already in use`},
		{sidecar, "gateway --listen :8080", `--controlplane 127.0.0.1:15010`},
		{controlPlane, "--services s.yaml", `--listen 127.0.0.1:15010`},
		{controlPlane, "--listen 127.0.0.1:1 --services /missing.yaml", `/missing.yaml`},
		{controlPlane, "--listen :15010 --services s.yaml", `--insecure`},
	} {
		p := Run(t, c.args, Built(t, c.program), strings.Fields(c.args)...)
		if p.Wait() == 0 || !regexp.MustCompile(c.want).MatchString(p.Log()) {
			t.Errorf("%s %s: want a failure that matches %q, got %q", c.program, c.args, c.want, p.Log())
		}
	}
}
