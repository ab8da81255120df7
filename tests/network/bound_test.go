//go:build network

package network_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/load"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// These tests fill a sidecar as fast as they can, so they run alone.

// peakMemory is the most that a sidecar and its Envoy take, in MiB, until the work is done.
func peakMemory(t *testing.T, sidecar *Sidecar, work func()) (peak float64) {
	t.Helper()
	family := sidecar.Family()
	done := Go(func() bool { work(); return true })
	for !done.Done() {
		peak = max(peak, Memory(t, family...))
		time.Sleep(10 * time.Millisecond)
	}
	return peak
}

// sendUnfinished has each client send headers with no end, and returns when all have been cut off.
func sendUnfinished(t *testing.T, address string, clients, bytes int) {
	t.Helper()
	line := "X-Filler: " + strings.Repeat("a", 9988) + "\r\n"
	text := []byte("GET / HTTP/1.1\r\nHost: web\r\n" + strings.Repeat(line, bytes/len(line)))
	var all sync.WaitGroup
	for range clients {
		all.Go(func() {
			conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
			if err != nil {
				t.Error(err)
				return
			}
			defer conn.Close()
			// The last few may be too few to matter, and would be left for a minute.
			_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
			_, _ = conn.Write(text)
			_, _ = io.Copy(io.Discard, conn)
		})
	}
	all.Wait()
}

func TestUnfinishedHeadersTakeBoundedMemory(t *testing.T) {
	for _, c := range []struct{ limit, clients, bytes, bound int }{
		{2048, 1000, 1_000_000, 512}, {2048, 8000, 60_000, 512}, {256, 1000, 60_000, 200},
	} {
		m := NewMesh(t)
		limitMemory(t, m, c.limit)
		pod := m.Pod()
		m.List(pod)
		limitMemory(t, m, c.limit)
		gateway := m.Gateway()
		for name, sidecar := range map[string]*Sidecar{"sidecar": &pod.Sidecar, "gateway": &gateway.Sidecar} {
			ordinary := m.Ledger.Load(load.Options{
				URL: "http://" + sidecar.Address, Host: "web", Name: NewIP(), Clients: 2, Pause: 20 * time.Millisecond,
			})
			peak := peakMemory(t, sidecar, func() { sendUnfinished(t, sidecar.Address, c.clients, c.bytes) })
			t.Logf("%+v: the %s took %.0f MiB", c, name, peak)
			if peak > float64(c.bound) {
				t.Errorf("want %d MiB at most", c.bound)
			}
			ordinary.WantNoLoss()
		}
	}
}

func TestStalledStreamsTakeBoundedMemory(t *testing.T) {
	m := NewMesh(t)
	m.List(m.Pod("--filter", "off"))
	limitMemory(t, m, 2048)
	gateway := m.Gateway()
	const size = 8 << 20
	var downloads []*http.Response
	stall := func(count int) {
		for range count {
			call := gateway.Call(fmt.Sprint("/download?size=", size))
			call.HTTP2 = true
			if download, err := call.Open(t.Context()); err == nil { //nolint:bodyclose // the context ends it
				downloads = append(downloads, download) //nolint:bodyclose // likewise
			}
			time.Sleep(20 * time.Millisecond) // the clients' own pace
		}
	}
	finished := func() int {
		var whole atomic.Int64
		var readers sync.WaitGroup
		for _, download := range downloads {
			readers.Go(func() {
				if got, _ := io.Copy(io.Discard, download.Body); got == size {
					whole.Add(1)
				}
			})
		}
		readers.Wait()
		downloads = nil
		return int(whole.Load())
	}

	stall(100)
	if whole := finished(); whole != 100 {
		t.Errorf("under the bound, %d of 100 stalled downloads ended whole", whole)
	}
	ordinary := gateway.Load(2, true)
	peak := peakMemory(t, &gateway.Sidecar, func() { stall(300) })
	ordinary.WantNoLoss()
	whole := finished()
	t.Logf("the gateway took %.0f MiB, and %d of 300 ended whole", peak, whole)
	if peak > 640 || whole == 300 {
		t.Error("want some reset, and 640 MiB at most")
	}
}

// A gateway, and a pod that has a peer, keep each body for a retry until its answer begins.
func TestBodiesKeptForRetriesAreBoundedWithoutRefusingAnyone(t *testing.T) {
	const uploads = 800
	m := NewMesh(t)
	limitMemory(t, m, 2048)
	pod := m.Pod("--filter", "off")
	peer := m.AddPeerOf(pod)
	limitMemory(t, m, 2048)
	gateway := m.Gateway()
	gateway.AwaitPod(pod)
	for name, sidecar := range map[string]*Sidecar{"sidecar": &pod.Sidecar, "gateway": &gateway.Sidecar} {
		upload := Call{URL: sidecar.Address + "/hold?read", Host: "web", Body: make([]byte, 1<<20)}
		var answers []*Pending[Answer]
		held := len(m.Ledger.Events("", "holding"))
		for range uploads / 100 {
			for range 100 {
				answers = append(answers, upload.Start(t))
			}
			m.Ledger.Await("", "holding", held+len(answers))
		}
		memory := Memory(t, sidecar.Family()...)
		t.Logf("the %s took %.0f MiB", name, memory)
		if memory > 512 {
			t.Error("want 512 MiB at most")
		}
		Call{URL: sidecar.Address, Host: "web"}.Want(t)
		pod.Free()
		peer.Free()
		for _, answer := range answers {
			WantOK(t, answer)
		}
	}
}

func TestAnUploadThatGetsTheLeastMemoryIsStillRetried(t *testing.T) {
	m := NewMesh(t)
	pod := m.Pod("--filter", "off")
	m.List(pod)
	limitMemory(t, m, 2048)
	gateway := m.Gateway()
	gateway.AwaitPod(pod)
	refusals := func() float64 { return gateway.EnvoyMetric("lameduck_retry_memory_refusals_total") }
	for refusals() == 0 {
		pod.Hold(Call{URL: gateway.Address + "/hold?read", Host: "web", Body: make([]byte, 1<<20)})
	}

	m.ListAs("web", pod.Address, m.Pod("--filter", "off", "--service", "other").Address)
	const size, firstPart = 1 << 20, 100 << 10
	Await(t, "an upload to be turned back", func() bool {
		refused, held := refusals(), len(m.Ledger.Events(pod.Name, "holding"))
		conn := Must(new(net.Dialer).DialContext(t.Context(), "tcp", gateway.Address))(t)
		defer conn.Close()
		// The app says that it holds a request as soon as it has the headers.
		fmt.Fprintf(conn, "POST /hold HTTP/1.1\r\nHost: web\r\nContent-Length: %d\r\n\r\n", size)
		Must(conn.Write(make([]byte, firstPart)))(t)
		m.Ledger.Await(pod.Name, "holding", held+1)
		if refusals() == refused {
			t.Fatal("the upload got all the memory that it asked for")
		}
		return gateway.EnvoyMetric("lameduck_retries_total") > 0
	})
}
