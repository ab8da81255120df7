package e2e_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// startNginx runs nginx as the pod's app. It logs each worker that exits.
func startNginx(t *testing.T, pod *Pod) *Process {
	t.Helper()
	dir := t.TempDir()
	config := fmt.Sprintf(`daemon off; pid nginx.pid; error_log stderr notice; events {}
http { access_log off; server { listen %s; return 200 ok; } }`, pod.AppAddress)
	Check(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(config), 0o600))
	nginx := Run(t, "nginx", "nginx", "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	// A kill would leave its worker running.
	t.Cleanup(func() {
		nginx.Signal(syscall.SIGTERM)
		nginx.Wait()
	})
	Await(t, "nginx", func() bool { return Get(t, pod.AppAddress).OK() })
	return nginx
}

// postsLostToReloads reloads nginx under POSTs that each have a new connection, and counts those with no 200.
func postsLostToReloads(t *testing.T, nginx *Process, address string) (lost int64) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var sent, failed atomic.Int64
	var clients sync.WaitGroup
	for range 4 {
		clients.Go(func() {
			for ctx.Err() == nil {
				if !(Call{URL: address, Host: "web", Number: "post"}).Do(t.Context()).OK() {
					failed.Add(1)
				}
				sent.Add(1)
			}
		})
	}
	exits := func() int { return strings.Count(nginx.Log(), "exited with code") }
	for range 40 {
		exitsBefore := exits()
		sentBefore := sent.Load()
		nginx.Signal(syscall.SIGHUP)
		Await(t, "a reload under load", func() bool { return exits() > exitsBefore && sent.Load() > sentBefore+20 })
	}
	stop()
	clients.Wait()
	return failed.Load()
}

func TestNginxReloadsLoseNoPOSTThatTheyWouldNotLoseDirectly(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pod := m.NewPod()
	nginx := startNginx(t, pod)
	pod.StartSidecar("--filter", "off")
	m.List(pod)
	direct := postsLostToReloads(t, nginx, pod.AppAddress)
	for name, address := range map[string]string{"a mesh caller": m.Gateway().Address, "an outside one": pod.Address} {
		if lost := postsLostToReloads(t, nginx, address); lost > direct {
			t.Errorf("%s lost %d POSTs, and a direct client %d", name, lost, direct)
		}
	}
}
