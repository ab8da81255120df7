package app

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
)

// Actions runs probes and hooks in kubelet's place.
type Actions struct {
	// PodIP is where an action goes unless it names a host.
	PodIP netip.Addr
}

// RunHook runs a container's own preStop hook.
func (a Actions) RunHook(ctx context.Context, action podspec.Action) error {
	return a.Run(ctx, action, "kube-lifecycle/lameduck")
}

// Run does what kubelet would have: it sleeps, dials, or sends a GET.
func (a Actions) Run(ctx context.Context, action podspec.Action, userAgent string) error {
	if action.Port == 0 {
		change.Sleep(ctx, time.Duration(action.SleepSeconds)*time.Second, nil)
		return nil
	}
	address := net.JoinHostPort(cmp.Or(action.Host, a.PodIP.String()), strconv.Itoa(int(action.Port)))
	if action.Scheme == "" {
		return connect(ctx, address)
	}
	return get(ctx, address, action, userAgent)
}

func get(ctx context.Context, address string, action podspec.Action, userAgent string) error {
	url := action.Scheme + "://" + address + "/" + strings.TrimPrefix(action.Path, "/")
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	for _, header := range action.Headers {
		request.Header.Add(header[0], header[1])
	}
	if request.Header.Get("User-Agent") == "" {
		request.Header.Set("User-Agent", userAgent)
	}
	request.Host = request.Header.Get("Host")
	transport := &http.Transport{
		DialContext:       dial,
		DisableKeepAlives: true,
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // as kubelet does
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// Kubelet reads as much, and a hook may do its work while it writes.
	_, _ = io.CopyN(io.Discard, response.Body, 10<<10)
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("the app answered %d", response.StatusCode)
	}
	return nil
}

// connect opens a connection to the app, and closes it.
func connect(ctx context.Context, address string) error {
	conn, err := dial(ctx, "tcp", address)
	if err != nil {
		return err
	}
	conn.Close()
	return nil
}

// dial reaches the app itself. Its socket has the priority by which capture knows not to send it to Envoy.
func dial(ctx context.Context, network, address string) (net.Conn, error) {
	setPriority := func(_, _ string, conn syscall.RawConn) error {
		var setErr error
		err := conn.Control(func(fd uintptr) {
			setErr = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_PRIORITY, podspec.AppPriority)
		})
		return errors.Join(err, setErr)
	}
	dialer := net.Dialer{Control: setPriority}
	return dialer.DialContext(ctx, network, address)
}
