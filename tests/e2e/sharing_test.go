package e2e_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"testing"

	"github.com/lameduck-mesh/lameduck/internal/load"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// directlyAndMeshed runs a test against an app, and against a gateway and a sidecar before one.
// Each Envoy has one worker, so that clients share all that they can.
func directlyAndMeshed(t *testing.T, test func(t *testing.T, m *Mesh, pod *Pod, address string)) {
	t.Helper()
	t.Run("directly", func(t *testing.T) {
		t.Parallel()
		m := NewMesh(t)
		pod := m.PlainPod()
		test(t, m, pod, pod.Address)
	})
	t.Run("meshed", func(t *testing.T) {
		t.Parallel()
		m := NewMesh(t)
		pod := m.Pod("--filter", "off", "--workers", "1")
		m.List(pod)
		test(t, m, pod, m.Gateway("--workers", "1").Address)
	})
}

// http2Client has one connection, for as long as the server allows.
type http2Client struct {
	transport *http.Transport
	address   string
}

func newHTTP2Client(t *testing.T, address string) http2Client {
	t.Helper()
	transport := load.Transport(true)
	transport.MaxConnsPerHost = 1
	transport.HTTP2 = &http.HTTP2Config{StrictMaxConcurrentRequests: true, MaxReceiveBufferPerStream: 1 << 20}
	t.Cleanup(transport.CloseIdleConnections)
	return http2Client{transport, address}
}

// open returns the answer's body. The request ends with ctx.
func (c http2Client) open(ctx context.Context, method, path string) (io.Reader, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+c.address+path, nil)
	if err != nil {
		return nil, err
	}
	request.Host = "web"
	response, err := c.transport.RoundTrip(request) //nolint:bodyclose // ctx ends it
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("status %d", response.StatusCode)
	}
	return response.Body, nil
}

// cancelCalls opens that many calls on one connection, and cancels them before they are answered.
func cancelCalls(t *testing.T, m *Mesh, pod *Pod, address, method string, count int) {
	t.Helper()
	client := newHTTP2Client(t, address)
	before := len(m.Ledger.Events(pod.Name, "holding"))
	ctx, cancel := context.WithCancel(t.Context())
	var calls sync.WaitGroup
	for range count {
		calls.Go(func() { _, _ = client.open(ctx, method, "/hold") })
	}
	m.Ledger.Await(pod.Name, "holding", before+count)
	cancel()
	calls.Wait()
}

func TestCancellationsFailNoOtherClient(t *testing.T) {
	t.Parallel()
	directlyAndMeshed(t, func(t *testing.T, m *Mesh, pod *Pod, address string) {
		get := Call{
			URL:    address + "/hold",
			Host:   "web",
			HTTP2:  true,
			Header: map[string]string{load.NumberHeader: "get"},
		}
		post := Call{URL: address + "/hold", Host: "web", HTTP2: true, Number: "post"}
		patient := []*Pending[Answer]{pod.Hold(get), pod.Hold(post)}
		for range 30 {
			cancelCalls(t, m, pod, address, http.MethodGet, 20)
			cancelCalls(t, m, pod, address, http.MethodPost, 20)
		}
		pod.Free()
		for _, call := range patient {
			WantOK(t, call)
		}
		if deliveries := m.Ledger.Deliveries("get"); len(deliveries) != 1 {
			t.Errorf("the GET was delivered %d times", len(deliveries))
		}
	})
}

func TestAFloodOfCancellationsIsStillCutOff(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pod := lightPods(m, 1)[0]
	client := newHTTP2Client(t, pod.Address)
	stream := Must(client.open(t.Context(), http.MethodGet, "/events"))(t)
	ended := Go(func() error {
		_, err := io.ReadAll(stream)
		return err
	})
	sent := 0
	Await(t, "the connection to be closed", func() bool {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var calls []*Pending[error]
		for range 20 {
			calls = append(calls, Go(func() error {
				_, err := client.open(ctx, http.MethodGet, "/hold")
				return err
			}))
		}
		sent += len(calls)
		Await(t, "the calls to arrive", func() bool {
			return ended.Done() || len(m.Ledger.Events(pod.Name, "holding")) >= sent
		})
		return ended.Done()
	})
	if ended.Wait(t) == nil {
		t.Error("the flooding client's own stream ended well")
	}
}

func TestPausedDownloadsHoldUpNoOtherClient(t *testing.T) {
	t.Parallel()
	directlyAndMeshed(t, func(t *testing.T, _ *Mesh, _ *Pod, address string) {
		const size = 40 << 20
		path := "/download?size=" + strconv.Itoa(size)
		paused := newHTTP2Client(t, address)
		var bodies []io.Reader
		for range 3 {
			bodies = append(bodies, Must(paused.open(t.Context(), http.MethodGet, path))(t))
		}
		// While the other client reads, the paused downloads fill every buffer that they can.
		other := Must(newHTTP2Client(t, address).open(t.Context(), http.MethodGet, path))(t)
		for _, body := range []io.Reader{other, bodies[0]} {
			read := Go(func() int64 {
				got, _ := io.Copy(io.Discard, body)
				return got
			})
			if got := read.Wait(t); got != size {
				t.Errorf("got %d bytes", got)
			}
		}
	})
}

func TestAnUnreadUploadHoldsUpNoOtherClient(t *testing.T) {
	t.Parallel()
	directlyAndMeshed(t, func(t *testing.T, _ *Mesh, pod *Pod, address string) {
		upload := Call{URL: address + "/hold", Host: "web", HTTP2: true, Body: make([]byte, 5<<20)}
		pod.Hold(upload)
		// The unread one has had time to fill the app's window before the last of these.
		upload.URL = address + "/"
		for range 3 {
			upload.Want(t)
		}
	})
}

func TestOneConnectionCarriesMoreThan1024Streams(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pod := lightPods(m, 1)[0]
	for _, address := range []string{pod.Address, m.Gateway("--trusted-proxies", "auto").Address} {
		client := newHTTP2Client(t, address)
		Check(t, Go(func() error {
			for range 1100 {
				if _, err := client.open(t.Context(), http.MethodGet, "/events"); err != nil {
					return err
				}
			}
			return nil
		}).Wait(t))
	}
}

func TestDownloadsArriveWithTheLeastAndTheLargestWindow(t *testing.T) {
	t.Parallel()
	// With the largest window, a caller puts 15 streams on a connection.
	for window, connections := range map[string]int64{"1Mi": 1, "64Mi": 3} {
		m := NewMesh(t)
		relay := NewRelay(t, m.Pod("--filter", "off").Address)
		m.ListAs("web", relay.Address)
		gateway := m.Gateway("--download-window", window, "--workers", "1")
		gateway.AwaitEndpoint(relay.Address)
		client := newHTTP2Client(t, gateway.Address)
		for range 40 {
			Must(client.open(t.Context(), http.MethodGet, "/events"))(t)
		}
		const size = 70 << 20
		body := Must(client.open(t.Context(), http.MethodGet, "/download?size="+strconv.Itoa(size)))(t)
		if got, err := io.Copy(io.Discard, body); got != size {
			t.Errorf("%s: got %d bytes, and %v", window, got, err)
		}
		if got := relay.Connections.Load(); got != connections {
			t.Errorf("%s: the caller opened %d connections, want %d", window, got, connections)
		}
	}
}
