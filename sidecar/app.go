package sidecar

import (
	"context"
	"net"
	"net/netip"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/sockets"
)

// appListeners is empty for an app in another network namespace, and when the kernel will not say.
func (s *sidecar) appListeners() []uint32 {
	var at []netip.AddrPort
	for _, port := range s.proxy.Current().Ports {
		at = append(at, port.App)
	}
	inodes, _ := sockets.Listeners(at)
	return inodes
}

// appIsUp dials only if the app's sockets cannot be seen, since the app may log each connection.
func (s *sidecar) appIsUp(ctx context.Context) bool {
	if len(s.appListeners()) > 0 {
		return true
	}
	if !s.app.IsValid() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	conn, err := s.dialApp(ctx, "tcp", s.app.String())
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// dialApp reaches the app itself, not the Envoy that capture would put in its place.
func (s *sidecar) dialApp(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Control: func(_, _ string, conn syscall.RawConn) error {
		var err error
		if controlErr := conn.Control(func(fd uintptr) {
			err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_PRIORITY, podspec.AppPriority) //nolint:gosec // a descriptor
		}); controlErr != nil {
			return controlErr
		}
		return err
	}}
	return dialer.DialContext(ctx, network, address)
}

// unsent reports whether a caller may have yet to get the end of an answer. Bytes move from
// Envoy to the kernel, so the counts are read first. The kernel's queue alone is empty between two writes.
func (s *sidecar) unsent(before counts) bool {
	at := []netip.AddrPort{s.listen}
	if s.captured() {
		at = []netip.AddrPort{netip.AddrPortFrom(netip.IPv4Unspecified(), podspec.InboundPort)}
	} else if s.injected() {
		for _, port := range s.proxy.Current().Ports {
			at = append(at, port.Listen)
		}
	}
	open, inKernel, err := sockets.Sending(at)
	inEnvoy := !before.Counted || before.stats.Unsent() > 0
	return inKernel || inEnvoy && (open || err != nil)
}
