//go:build bench

package bench_test

import (
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lameduck-mesh/lameduck/tests/bench/results"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

func BenchmarkScale(b *testing.B) {
	// The simulated sidecars share a heap, whose garbage collections would look like the control plane's delay.
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	table := results.Table{Head: []string{"measure", "100 Services, 200 sidecars", "1,000 Services, 2,000 sidecars"}}
	for _, services := range []int{100, 1000} {
		row := 0
		b.Run(fmt.Sprint(services), func(b *testing.B) {
			measureScale(b, services, func(label string, value float64) {
				if row == len(table.Rows) {
					table.Add(label)
				}
				table.Rows[row].Figures = append(table.Rows[row].Figures, results.One(value))
				row++
			})
		})
	}
	table.Save(b, "scale")
}

// measureScale has two pods in each Service. Each calls 20 at random, and all call the first.
func measureScale(b *testing.B, services int, record func(string, float64)) {
	name := func(service int) string { return fmt.Sprint("service-", service) }
	address := func(pod int) string { return fmt.Sprintf("127.250.%d.%d:8012", pod/250, 1+pod%250) }
	var file strings.Builder
	file.WriteString("services:\n")
	for s := range services {
		fmt.Fprintf(&file, "  - {name: %s, endpoints: [%q, %q]}\n", name(s), address(2*s), address(2*s+1))
	}
	m := NewMesh(b)
	ip := NewIP()
	ca := NewCA(b, nil)
	pair := ca.Issue(b, ip, time.Hour)
	m.Replicas[0].Kill()
	Check(b, os.WriteFile(m.File, []byte(file.String()), 0o600))
	replica := m.Replicas[0]
	replica.Address = ip + ":15010"
	replica.Start("--tls-cert", pair.CertFile, "--tls-key", pair.KeyFile, "--tls-ca", ca.CertFile)
	const gateways = 2
	for range gateways {
		m.Gateway("--workers", "1",
			"--controlplane-cert", pair.CertFile, "--controlplane-key", pair.KeyFile, "--controlplane-ca", ca.CertFile)
	}
	random := rand.New(rand.NewPCG(1, 1)) //nolint:gosec // it must replay
	pods := make([]*simulated, 2*services)
	for n := range pods {
		calls := []string{name(0)}
		for _, s := range random.Perm(services - 1)[:20] {
			calls = append(calls, name(s+1))
		}
		pods[n] = simulate(b, replica.Address, &tls.Config{
			RootCAs: ca.Pool(), Certificates: []tls.Certificate{pair.Certificate}, MinVersion: tls.VersionTLS13,
		}, address(n), calls)
	}
	settle := func() {
		Await(b, "every caller to catch up", func() bool {
			return Metric(b, replica.Admin, "lameduck_callers") == float64(len(pods)+gateways) &&
				Metric(b, replica.Admin, "lameduck_callers_behind") == 0
		})
	}
	settle()
	time.Sleep(5 * time.Second)

	// A pod leaves or returns every 100 ms.
	const changes = 400
	var removals []float64
	pid := replica.Command.Process.Pid
	began := time.Now()
	before := CPU(pid)
	for n := 0; n < changes; n += 2 {
		p := pods[2+random.IntN(len(pods)-2)]
		removals = append(removals, results.Millis(p.leave(b.Context())))
		time.Sleep(time.Until(began.Add(time.Duration(n+1) * 100 * time.Millisecond)))
		p.ReportLeaving(nil)
		time.Sleep(time.Until(began.Add(time.Duration(n+2) * 100 * time.Millisecond)))
	}
	record("cores, at 10 endpoint changes a second", (CPU(pid)-before).Seconds()/time.Since(began).Seconds())
	record("memory, MiB", Memory(b, pid))
	record("removal to the last ACK, median, ms", results.Percentile(removals, 50))
	record("the same, p99", results.Percentile(removals, 99))

	removals = nil
	for range 50 {
		removals = append(removals, results.Millis(pods[0].leave(b.Context())))
		pods[0].ReportLeaving(nil)
		time.Sleep(300 * time.Millisecond)
	}
	record("removal from the Service that all call, median, ms", results.Percentile(removals, 50))
	record("the same, slowest of 50", results.Percentile(removals, 100))

	var leaving sync.WaitGroup
	began = time.Now()
	for n := 0; n < len(pods); n += 10 {
		leaving.Go(func() { pods[n].leave(b.Context()) })
	}
	leaving.Wait()
	record("a tenth of the pods leave at once: until all are unrouted, s", time.Since(began).Seconds())
	record("the most memory so far, MiB", peakMemory(b, pid))

	replica.Kill()
	began = time.Now()
	replica.Start()
	settle()
	record("a restart: until all have reconnected and caught up, s", time.Since(began).Seconds())
	record("the most memory in that, MiB", peakMemory(b, replica.Command.Process.Pid))
}

// peakMemory includes the program's own pages, which Memory leaves out.
func peakMemory(b *testing.B, pid int) (kilobytes float64) {
	_, rest, _ := strings.Cut(string(Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))(b)), "VmHWM:")
	Must(fmt.Sscan(rest, &kilobytes))(b)
	return kilobytes / 1024
}
