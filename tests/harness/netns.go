package harness

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

// Network is the network namespace of a process.
type Network struct {
	t            testing.TB
	path         string
	theirs, ours *os.File
}

// NetworkOf opens a process's network namespace, which stays usable after the process has gone.
func NetworkOf(t testing.TB, pid int) *Network {
	t.Helper()
	n := &Network{
		t:      t,
		theirs: Must(os.Open(fmt.Sprintf("/proc/%d/ns/net", pid)))(t),
		ours:   Must(os.Open("/proc/thread-self/ns/net"))(t),
	}
	n.path = fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), n.theirs.Fd())
	t.Cleanup(func() {
		n.theirs.Close()
		n.ours.Close()
	})
	return n
}

// Dial connects from inside the namespace. It takes only IP addresses, since a name would be dialled on another thread.
func (n *Network) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = n.inside(func() (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Listen listens until the test ends.
func (n *Network) Listen(address string) (socket net.Listener) {
	n.t.Helper()
	Check(n.t, n.inside(func() (err error) {
		socket, err = new(net.ListenConfig).Listen(n.t.Context(), "tcp", address)
		return err
	}))
	n.t.Cleanup(func() { socket.Close() })
	return socket
}

// Command runs one of the host's programs there.
func (n *Network) Command(args ...string) *exec.Cmd {
	return exec.CommandContext(n.t.Context(), "nsenter", append([]string{"--net=" + n.path}, args...)...)
}

// Output runs a program to its end, which must be a success.
func (n *Network) Output(args ...string) string {
	n.t.Helper()
	output, err := n.Command(args...).CombinedOutput()
	if err != nil {
		n.t.Fatalf("%.200s: %v: %.2000s", fmt.Sprint(args), err, output)
	}
	return string(output)
}

// Do runs work on a thread that is inside the namespace. The sockets that it opens stay there.
func (n *Network) Do(work func() error) {
	n.t.Helper()
	Check(n.t, n.inside(work))
}

func (n *Network) inside(work func() error) error {
	runtime.LockOSThread()
	err := enter(n.theirs)
	if err == nil {
		err = work()
		if enter(n.ours) != nil {
			return err // the thread stays locked, and ends with its goroutine
		}
	}
	runtime.UnlockOSThread()
	return err
}

func enter(namespace *os.File) error {
	raw, err := namespace.SyscallConn()
	if err != nil {
		return err
	}
	if closed := raw.Control(func(fd uintptr) { err = unix.Setns(int(fd), unix.CLONE_NEWNET) }); closed != nil {
		return closed
	}
	return err
}
