//go:build bench

package bench_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/lameduck-mesh/lameduck/tests/bench/results"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

func BenchmarkDownload(b *testing.B) {
	const mebibytes = 128
	table := results.Table{Head: []string{"protocol, and round trip", "MiB a second"}}
	for _, roundTrip := range []time.Duration{0, 20 * time.Millisecond} {
		m := NewMesh(b)
		m.ListAs("web", longLink(b, m.Pod("--filter", "off").Address, roundTrip))
		gateway := m.Gateway("--filter", "off")
		for _, protocol := range []string{"HTTP/1.1", "HTTP/2"} {
			var speeds []float64
			for range 7 {
				call := gateway.Call(fmt.Sprint("/download?size=", mebibytes<<20))
				call.HTTP2 = protocol == "HTTP/2"
				began := time.Now()
				response := Must(call.Open(b.Context()))(b) //nolint:bodyclose // closed below
				Must(io.CopyN(io.Discard, response.Body, mebibytes<<20))(b)
				response.Body.Close()
				speeds = append(speeds, mebibytes/time.Since(began).Seconds())
			}
			table.Add(fmt.Sprint(protocol, ", ", roundTrip), results.Median(speeds))
		}
	}
	table.Save(b, "download")
}

func BenchmarkStalledDownloads(b *testing.B) {
	const downloads = 20
	table := results.Table{Head: []string{"protocol, and download-window", "in the pod, MiB", "in the caller, MiB"}}
	for _, row := range []struct{ protocol, window string }{
		{"HTTP/1.1", "auto"}, {"HTTP/2", "auto"}, {"HTTP/2", "1Mi"},
	} {
		var inPod, inCaller []float64
		for range 3 {
			m := NewMesh(b)
			pod := m.Pod("--filter", "off")
			m.List(pod)
			gateway := m.Gateway("--download-window", row.window)
			call := gateway.Call(fmt.Sprint("/download?size=", 64<<20))
			call.HTTP2 = row.protocol == "HTTP/2"
			podBefore := Memory(b, pod.Family()...)
			callerBefore := Memory(b, gateway.Family()...)
			ctx, cancel := context.WithCancel(b.Context())
			for range downloads {
				Must(call.Open(ctx))(b) //nolint:bodyclose // the context ends it
			}
			time.Sleep(5 * time.Second) // the clients' own stall
			inPod = append(inPod, (Memory(b, pod.Family()...)-podBefore)/downloads)
			inCaller = append(inCaller, (Memory(b, gateway.Family()...)-callerBefore)/downloads)
			cancel()
		}
		table.Add(row.protocol+", "+row.window, results.Median(inPod), results.Median(inCaller))
	}
	table.Save(b, "stalled-downloads")
}

// longLink returns an address that leads to another, and passes all bytes on late.
func longLink(b *testing.B, to string, roundTrip time.Duration) string {
	if roundTrip == 0 {
		return to
	}
	socket := Must(new(net.ListenConfig).Listen(b.Context(), "tcp", NewIP()+":0"))(b)
	b.Cleanup(func() { socket.Close() })
	go func() {
		for {
			client, err := socket.Accept()
			if err != nil {
				return
			}
			server, err := new(net.Dialer).DialContext(b.Context(), "tcp", to)
			if err != nil {
				client.Close()
				continue
			}
			go passLate(client, server, roundTrip/2)
			go passLate(server, client, roundTrip/2)
		}
	}()
	return socket.Addr().String()
}

func passLate(from, to net.Conn, delay time.Duration) {
	type packet struct {
		bytes []byte
		due   time.Time
	}
	onTheWay := make(chan packet, 1024)
	defer close(onTheWay)
	go func() {
		defer to.Close()
		for p := range onTheWay {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.bytes) // the download shows a failure
		}
	}()
	for {
		buffer := make([]byte, 64<<10)
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		onTheWay <- packet{buffer[:n], time.Now().Add(delay)}
	}
}
