// Package hookexec is the small static program that kubelet runs inside containers.
// It is copied into every pod that has an exec hook, so it speaks HTTP by hand
// and imports only the standard library.
package hookexec

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// As in package wire, which would bring gRPC with it.
const sidecar, tokenHeader = "127.0.0.1:8022", "X-Lameduck-Token" //nolint:gosec // a header's name

// Main is lameduck-hook. It returns the exit status.
func Main(args []string) int {
	err := errors.New("the injector runs this as `poststart [DIR]` or `prestop TARGET TOKEN [COMMAND...]`")
	switch {
	case len(args) >= 1 && args[0] == "poststart":
		err = postStart(args[1:])
	case len(args) >= 3 && args[0] == "prestop":
		err = preStop(args[1], args[2], args[3:])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "lameduck-hook:", err)
		return 1
	}
	return 0
}

// postStart copies this program to where the app can run it, and holds the app back until the sidecar is ready.
// It gives up quietly, because kubelet can do nothing else with the pod meanwhile.
func postStart(dirs []string) error {
	for _, dir := range dirs {
		if err := install(dir); err != nil {
			return err
		}
	}
	for began := time.Now(); time.Since(began) < 30*time.Second; time.Sleep(10 * time.Millisecond) {
		if answer, _ := get("/ready", ""); strings.HasPrefix(answer, "HTTP/1.0 200") {
			break
		}
	}
	return nil
}

func install(dir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	program, err := os.ReadFile(self)
	if err != nil {
		return err
	}
	// By a rename, since an earlier copy may be running.
	target := filepath.Join(dir, filepath.Base(self))
	if err := os.WriteFile(target+".new", program, 0o755); err != nil { //nolint:gosec // the app's user must run it
		return err
	}
	return os.Rename(target+".new", target)
}

// preStop waits for the release and becomes the container's own hook, which runs even if the sidecar is gone.
func preStop(target, token string, command []string) error {
	if _, err := get(target, token); err != nil {
		fmt.Fprintln(os.Stderr, "lameduck-hook: waiting for the drain:", err)
	}
	if len(command) == 0 {
		return nil
	}
	path, err := exec.LookPath(command[0])
	if err != nil {
		return err
	}
	return syscall.Exec(path, command, os.Environ()) //nolint:gosec // the pod's own hook
}

func get(target, token string) (string, error) {
	conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", sidecar)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if _, err := fmt.Fprintf(conn, "GET %s HTTP/1.0\r\n%s: %s\r\n\r\n", target, tokenHeader, token); err != nil {
		return "", err
	}
	answer, err := io.ReadAll(conn)
	return string(answer), err
}
