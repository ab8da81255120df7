package e2e_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/settings"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

func TestASlowReaderGetsItsLastByte(t *testing.T) {
	t.Parallel()
	// An HTTP/2 client takes 4 MiB unread.
	for http2, size := range map[bool]int64{false: 3 << 20, true: 7 << 20} {
		t.Run(fmt.Sprintf("http2=%t", http2), func(t *testing.T) {
			t.Parallel()
			m := NewMesh(t)
			pod := m.CommandPod(quickly()...)
			conn := Must(new(net.Dialer).DialContext(t.Context(), "tcp", pod.Address))(t)
			defer conn.Close()
			//nolint:bodyclose // closed below
			response := Must(Call{
				URL: fmt.Sprint(pod.Address, "/download?size=", size), HTTP2: http2,
				Dial: func(context.Context, string, string) (net.Conn, error) { return conn, nil },
			}.Open(t.Context()))(t)
			defer response.Body.Close()
			pod.Signal(syscall.SIGTERM)
			// It reads until the app has gone, then pauses for longer than any timer of Envoy's.
			var got int64
			for len(m.Ledger.Events(pod.Name, "exit")) == 0 && got < size {
				got += Must(io.CopyN(io.Discard, response.Body, 32<<10))(t)
				time.Sleep(100 * time.Millisecond)
			}
			time.Sleep(3 * time.Second)
			if !http2 && pod.Ended() && got < size-1<<20 {
				t.Errorf("the sidecar ended with only %d bytes read", got)
			}
			got += Must(io.Copy(io.Discard, response.Body))(t)
			conn.Close() // the sidecar stays until an HTTP/2 client has closed
			if got != size || pod.Wait() != 0 {
				t.Errorf("got %d bytes", got)
			}
		})
	}
}

func TestAnIdleHTTP2ClientDoesNotDelayALastPodsReplacement(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pod := m.CommandPod(quickly("--grace-period", "1h", "--quiet-period", "10m")...)
	m.List(pod)
	pod.AwaitStatus("the replica", func(status statusapi.Status) bool { return status.Replicas == 1 })
	// Go's client keeps this connection, also after a GOAWAY.
	//nolint:bodyclose // closed below
	response := Must(Call{URL: pod.Address + "/download?size=1000000", HTTP2: true}.Open(t.Context()))(t)
	Must(io.Copy(io.Discard, response.Body))(t)
	response.Body.Close()
	pod.Signal(syscall.SIGTERM)
	pod.Wait()
}

// The client's window takes 4 MiB, and the rest waits in the gateway's Envoy.
func TestALastPodStaysWhileAMeshCallerHoldsTheEndOfADownload(t *testing.T) {
	t.Parallel()
	const size = 5 << 20
	m := NewMesh(t)
	pod := m.CommandPod(quickly("--grace-period", "1h", "--quiet-period", "10m")...)
	m.List(pod)
	gateway := m.Gateway()
	gateway.AwaitPod(pod)
	call := gateway.Call(fmt.Sprint("/download?size=", size))
	call.HTTP2 = true
	response := Must(call.Open(t.Context()))(t) //nolint:bodyclose // on the next line
	defer response.Body.Close()
	pod.Signal(syscall.SIGTERM)
	m.Ledger.Await(pod.Name, "exit", 1)
	time.Sleep(3 * time.Second) // the client's stall
	if got, err := io.Copy(io.Discard, response.Body); got != size {
		t.Errorf("got %d bytes: %v", got, err)
	}
	pod.Wait()
}

func TestAnEmptySendQueueIsNotTheLastByte(t *testing.T) {
	t.Parallel()
	const size = 120_000 // it ends in Envoy's buffer
	m := NewMesh(t)
	pod := m.CommandPod(quickly("--dead-after", "5m")...)
	//nolint:bodyclose // closed below
	response := Must(Call{
		URL: fmt.Sprint(pod.Address, "/download?size=", size), Dial: Narrow(4096),
	}.Open(t.Context()))(t)
	defer response.Body.Close()
	pod.AwaitCounts(0, 0)
	pod.Signal(syscall.SIGTERM)
	m.Ledger.Await(pod.Name, "exit", 1)

	// The reader empties the kernel's queue while Envoy gets no CPU to fill it.
	envoy := pod.Child("envoy")
	Freeze(t, envoy)
	rest := Go(func() int64 {
		n, _ := io.Copy(io.Discard, response.Body)
		return n
	})
	time.Sleep(3 * time.Second) // Envoy's own stall
	if rest.Done() {
		t.Fatalf("it ended at %d bytes, with Envoy stopped", rest.Wait(t))
	}
	Check(t, syscall.Kill(envoy, syscall.SIGCONT))
	if got := rest.Wait(t); got != size || pod.Wait() != 0 {
		t.Errorf("got %d bytes", got)
	}
}

func TestOnlyCloseWaitCutsAReaderThatStallsOnAClosingConnection(t *testing.T) {
	t.Parallel()
	for closeWait, whole := range map[string]bool{settings.Default().CloseWait.String(): true, "100ms": false} {
		t.Run(closeWait, func(t *testing.T) {
			t.Parallel()
			m := NewMesh(t)
			p := m.Pod("--filter", "off", "--close-wait", closeWait)
			response, err := Call{
				URL:    p.Address + "/download?size=200000",
				Number: "1",
				Dial:   Narrow(64 << 10),
				Header: map[string]string{"Connection": "close"},
			}.Open(t.Context())
			Check(t, err)
			defer response.Body.Close()
			m.Ledger.Await(p.Name, "done", 1)
			p.AwaitCounts(0, 0)
			time.Sleep(2 * time.Second) // the reader's own stall
			if size, err := io.Copy(io.Discard, response.Body); (err == nil) != whole {
				t.Errorf("got %d bytes, %v", size, err)
			}
		})
	}
}

func TestAGatewayCutsNoReaderThatStallsOnAClosingConnection(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	lightPods(m, 1)
	gateway := m.Gateway()
	// Some of these sizes end in Envoy's buffer, which is where a timer would cut them.
	var bodies []io.Reader
	for size := 100_000; size <= 1_000_000; size += 50_000 {
		call := gateway.Call(fmt.Sprint("/download?size=", size))
		call.Dial = Narrow(64 << 10)
		call.Header = map[string]string{"Connection": "close"}
		bodies = append(bodies, Must(call.Open(t.Context()))(t).Body) //nolint:bodyclose // the context ends it
	}
	time.Sleep(3 * time.Second) // the readers' own stall
	for _, body := range bodies {
		if size, err := io.Copy(io.Discard, body); err != nil {
			t.Errorf("got %d bytes, %v", size, err)
		}
	}
}
