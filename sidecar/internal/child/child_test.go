package child

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// One reaper serves all the cases, since it collects every child of the process.
func TestChildren(t *testing.T) {
	reaper := NewReaper(t.Context())
	shell := func(t *testing.T, script string) *Process {
		t.Helper()
		args := []string{"sh", "-c", script}
		process, err := reaper.Start("/bin/sh", args, syscall.SIGKILL, os.Stdin, os.Stdout, os.Stderr)
		if err != nil {
			t.Fatal(err)
		}
		return process
	}

	t.Run("each gets its own exit status", func(t *testing.T) {
		three := shell(t, "exit 3")
		zero := shell(t, "exit 0")
		if got := [2]int{<-zero.Exited(), <-three.Exited()}; got != [2]int{0, 3} {
			t.Errorf("got %v", got)
		}
	})
	t.Run("one has its own process group, and a signal shows in its status", func(t *testing.T) {
		process := shell(t, "exec sleep 60")
		if group, err := syscall.Getpgid(process.pid); group != process.pid {
			t.Errorf("process %d is in group %d, %v", process.pid, group, err)
		}
		process.Signal(syscall.SIGTERM)
		if got := <-process.Exited(); got != 143 {
			t.Errorf("got %d", got)
		}
	})
	t.Run("a missing program is named", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "missing")
		_, err := reaper.Start(path, nil, syscall.SIGKILL, os.Stdin, os.Stdout, os.Stderr)
		if err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v", err)
		}
	})
}
