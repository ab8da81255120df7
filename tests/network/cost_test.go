//go:build network

package network_test

import (
	"io"
	"net"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lameduck-mesh/lameduck/tests/bench/results"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// workload is some raw TCP. A round of it is that many units.
type workload struct {
	name  string
	units int
	serve func(net.Conn)
	// prepare returns the client's side of one unit.
	prepare func(b *testing.B, dial func() net.Conn) func()
}

func workloads() []workload {
	question, block := make([]byte, 100), make([]byte, 1<<20)
	answerEach := func(size int) func(net.Conn) {
		return func(conn net.Conn) {
			for buffer := make([]byte, size); ; {
				if _, err := io.ReadFull(conn, buffer); err != nil {
					return
				}
				_, _ = conn.Write(buffer[:len(question)]) // the client's read shows a failure
			}
		}
	}
	ask := func(b *testing.B, conn net.Conn, data []byte) {
		Must(conn.Write(data))(b)
		Must(io.ReadFull(conn, question))(b)
	}
	onOneConnection := func(data []byte) func(*testing.B, func() net.Conn) func() {
		return func(b *testing.B, dial func() net.Conn) func() {
			conn := dial()
			b.Cleanup(func() { conn.Close() })
			return func() { ask(b, conn, data) }
		}
	}
	return []workload{
		{"a round trip of 100 bytes", 2000, answerEach(len(question)), onOneConnection(question)},
		{"1 MiB in bulk", 100, answerEach(len(block)), onOneConnection(block)},
		{"a connection with one round trip", 200, answerEach(len(question)),
			func(b *testing.B, dial func() net.Conn) func() {
				return func() {
					conn := dial()
					ask(b, conn, question)
					conn.Close()
				}
			}},
	}
}

// BenchmarkRawTCP has clients and servers in this process, whose CPU time holds the kernel's work on their packets.
// That is not so on a kernel with CONFIG_IRQ_TIME_ACCOUNTING, where the ratios would come out too low.
func BenchmarkRawTCP(b *testing.B) {
	// With more, the time for which idle threads spin would hide the difference.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	meshed := [2]*netPod{newNetPod(b).mesh(nil), newNetPod(b).mesh(nil)}
	pairs := [][2]*netPod{{newNetPod(b), newNetPod(b)}, {newNetPod(b), newNetPod(b)}, meshed}
	sidecars := [][]int{nil, nil, append(meshed[0].sidecar.Family(), meshed[1].sidecar.Family()...)}

	table := results.Table{Head: []string{"CPU for", "no mesh, µs", "no mesh again, the control", "two meshed pods"}}
	for n, w := range workloads() {
		port := 5000 + n
		var units []func()
		for _, pair := range pairs {
			go serveEach(pair[1].listen(port), w.serve)
			units = append(units, w.prepare(b, func() net.Conn {
				return Must(pair[0].Dial(b.Context(), "tcp", pair[1].service(ipv4, port)))(b)
			}))
		}
		cpu := make([][]float64, len(pairs))
		for round := range 1 + Number(b, "ROUNDS", 60) {
			for turn := range pairs {
				i := (round + turn) % len(pairs)
				theirs := CPU(sidecars[i]...)
				ours := ownCPU(b)
				for range w.units {
					units[i]()
				}
				took := ownCPU(b) - ours
				took += CPU(sidecars[i]...) - theirs
				if round > 0 { // the first warms them up
					cpu[i] = append(cpu[i], 1000*results.Millis(took)/float64(w.units))
				}
			}
		}
		table.Add(w.name, results.Median(cpu[0]), results.Ratio(cpu[1], cpu[0]), results.Ratio(cpu[2], cpu[0]))
	}
	table.Save(b, "raw-tcp")
}

func serveEach(listener net.Listener, serve func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			serve(conn)
		}()
	}
}

func ownCPU(b *testing.B) time.Duration {
	var spent unix.Timespec
	Check(b, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &spent))
	return time.Duration(spent.Nano())
}
