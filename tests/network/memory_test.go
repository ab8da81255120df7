//go:build network

package network_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/lameduck-mesh/lameduck/internal/traffic"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// limitMemory makes a cgroup, and has the mesh start its next sidecar there.
func limitMemory(t *testing.T, m *Mesh, mib int) {
	t.Helper()
	parent, limitFile := "/sys/fs/cgroup/memory", "memory.limit_in_bytes"
	if _, err := os.Stat(parent); err != nil {
		parent, limitFile = "/sys/fs/cgroup", "memory.max"
	}
	group := Must(os.MkdirTemp(parent, "lameduck-test-"))(t) //nolint:usetesting // it must be in this file system
	t.Cleanup(func() { Await(t, "the cgroup to empty", func() bool { return os.Remove(group) == nil }) })
	Check(t, os.WriteFile(filepath.Join(group, limitFile), []byte(strconv.Itoa(mib<<20)), 0o600))
	m.NextCgroup = group
}

func TestStalledClientsKillNothingUnderAMemoryLimit(t *testing.T) {
	t.Parallel()
	inBothProtocols(t, func(t *testing.T, http2 bool) {
		m := NewMesh(t)
		limitMemory(t, m, 128)
		pod := m.Pod("--workers", "1") // as in a pod with the default CPU request
		m.List(pod)
		limitMemory(t, m, 128)
		gateway := m.Gateway()

		const size = 8 << 20
		var downloads []*http.Response
		for range 100 {
			call := gateway.Call(fmt.Sprint("/download?size=", size))
			call.HTTP2 = http2
			call.Dial = Narrow(256 << 10)
			downloads = append(downloads, Must(call.Open(t.Context()))(t)) //nolint:bodyclose // the context ends it
		}
		var uploads []*Pending[Answer]
		body := make([]byte, 20<<20)
		for range 20 {
			call := gateway.Call("/?sleep=5s")
			call.HTTP2 = http2
			call.Body = body
			uploads = append(uploads, call.Start(t))
		}
		time.Sleep(4 * time.Second) // the clients' own stall
		t.Logf("the pod's sidecar has %.0f MiB, and the gateway %.0f",
			Memory(t, pod.Family()...), Memory(t, gateway.Family()...))

		for _, upload := range uploads {
			WantOK(t, upload)
		}
		for _, download := range downloads {
			if got, err := io.Copy(io.Discard, download.Body); got != size {
				t.Fatalf("status %d, %d bytes, %v", download.StatusCode, got, err)
			}
		}
	})
}

func TestNearItsLimitASidecarShedsAndIsNotKilled(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	limitMemory(t, m, 64)
	pod := m.Pod("--filter", "off")
	var downloads []*http.Response
	Await(t, "a request to be shed", func() bool {
		for range 30 {
			call := Call{URL: pod.Address + "/download?size=9000000", Dial: Narrow(256 << 10)}
			download := Must(call.Open(t.Context()))(t) //nolint:bodyclose // closed below
			if download.StatusCode == http.StatusServiceUnavailable {
				return true
			}
			downloads = append(downloads, download) //nolint:bodyclose // it stalls, and is closed below
		}
		return false
	})
	marked := Call{URL: pod.Address, Header: map[string]string{traffic.MarkHeader: "* secret"}}.Do(t.Context())
	if marked.Header.Get(traffic.UndeliveredHeader) != "* secret" {
		t.Errorf("want a mesh caller told to try another pod; got %+v", marked)
	}
	Must(io.Copy(io.Discard, downloads[0].Body))(t)
	for _, download := range downloads {
		download.Body.Close()
	}
	Await(t, "requests to be taken again", func() bool { return Get(t, pod.Address).OK() })
	if restarts := pod.Metric("lameduck_envoy_restarts_total"); restarts != 0 {
		t.Errorf("Envoy was started again %v times", restarts)
	}
}

// openWebSocket returns nil if the sidecar answers 503.
func openWebSocket(t *testing.T, address string) *websocket.Conn {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	//nolint:bodyclose // Dial closes it
	conn, answer, err := websocket.Dial(ctx, "ws://"+address+"/socket", &websocket.DialOptions{Host: "web"})
	if answer != nil && answer.StatusCode == http.StatusServiceUnavailable {
		return nil
	}
	Check(t, err)
	t.Cleanup(func() { _ = conn.CloseNow() })
	return conn
}

// The sidecar of a Guaranteed pod has a limit of 256 MiB, and each WebSocket takes some of it. So there is a number at
// which the sidecar refuses more, where an app with no mesh would not. It must do so before the kernel kills Envoy.
func TestAGuaranteedPodsSidecarHoldsThousandsOfIdleWebSockets(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	limitMemory(t, m, 256)
	pod := m.Pod("--workers", "1")
	first, count := openWebSocket(t, pod.Address), 1
	for ; openWebSocket(t, pod.Address) != nil; count++ {
		time.Sleep(3 * time.Millisecond) // the clients' own pace
	}
	t.Logf("it took %d", count)
	if count < 2000 {
		t.Fatal("want 2,000 at least")
	}
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	Check(t, first.Write(ctx, websocket.MessageText, []byte("still there?")))
	_, _, err := first.Read(ctx)
	Check(t, err)
}

// If a gateway counted idle WebSockets as unfinished headers, it would give each client only 250 ms for its headers.
func TestAGatewaysIdleWebSocketsCostNoOtherClient(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	m.List(m.PlainPod())
	limitMemory(t, m, 2048)
	gateway := m.Gateway()
	for range 3000 {
		if openWebSocket(t, gateway.Address) == nil {
			t.Fatal("a WebSocket was refused")
		}
	}
	conn := Must(new(net.Dialer).DialContext(t.Context(), "tcp", gateway.Address))(t)
	defer conn.Close()
	fmt.Fprint(conn, "GET / HTTP/1.1\r\n")
	time.Sleep(time.Second) // a slow client
	fmt.Fprint(conn, "Host: web\r\nConnection: close\r\n\r\n")
	WantText(t, string(Must(io.ReadAll(conn))(t)), "HTTP/1.1 200")
}
