package harness

import (
	"context"
	"fmt"
	"net"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

// DialFrom opens connections inside the network namespace of a process, as if that process had. It takes only IP addresses.
func DialFrom(t testing.TB, pid int) Dialer {
	t.Helper()
	theirs := Must(os.Open(fmt.Sprintf("/proc/%d/ns/net", pid)))(t)
	ours := Must(os.Open("/proc/thread-self/ns/net"))(t)
	t.Cleanup(func() { theirs.Close(); ours.Close() })
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		runtime.LockOSThread()
		if err := enter(theirs); err != nil {
			runtime.UnlockOSThread()
			return nil, err
		}
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		// A thread that cannot come back stays locked, and ends with its goroutine.
		if enter(ours) == nil {
			runtime.UnlockOSThread()
		}
		return conn, err
	}
}

func enter(namespace *os.File) (err error) {
	raw, err := namespace.SyscallConn()
	if err != nil {
		return err
	}
	if closed := raw.Control(func(fd uintptr) { err = unix.Setns(int(fd), unix.CLONE_NEWNET) }); closed != nil {
		return closed
	}
	return err
}
