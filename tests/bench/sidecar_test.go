//go:build bench

package bench_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/filterapi"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	"github.com/lameduck-mesh/lameduck/tests/bench/cost"
	"github.com/lameduck-mesh/lameduck/tests/bench/results"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

func BenchmarkSidecar(b *testing.B) {
	m := NewMesh(b)
	backend := startBackend(b, false)
	table := results.Table{Head: []string{
		"filter", "start to Ready, ms", "idle, millicores", "memory after load, MiB", "of which the Go sidecar, MiB",
	}}
	for _, filter := range []string{"on", "off"} {
		var ready, idle, memory, own []float64
		for range 3 {
			p := m.NewPod()
			p.AppAddress = backend
			began := time.Now()
			p.StartSidecar("--workers", "1", "--filter", filter)
			ready = append(ready, results.Millis(time.Since(began)))
			if filter == "on" {
				p.AwaitLog("the filter is on")
			}
			pids := p.Family()
			cost.Chain{Address: p.Address}.Flood(b, 50_000)
			time.Sleep(5 * time.Second)
			before := CPU(pids...)
			time.Sleep(10 * time.Second)
			idle = append(idle, results.Millis(CPU(pids...)-before)/10)
			memory = append(memory, Memory(b, pids...))
			own = append(own, Memory(b, p.Command.Process.Pid))
			p.Kill()
		}
		table.Add(filter, results.Median(ready), results.Median(idle), results.Median(memory), results.Median(own))
	}
	table.Save(b, "sidecar")
}

func BenchmarkCompile(b *testing.B) {
	var seconds []float64
	for range 7 {
		address := newAddress()
		ran := run(b, cost.Envoy(b, fmt.Sprintf(`
admin: {address: {socket_address: {address: %s, port_value: 18000}}}
bootstrap_extensions:
- name: wasm
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.wasm.v3.WasmService
    singleton: true
    config:
      configuration: {"@type": type.googleapis.com/google.protobuf.StringValue, value: %q}
      vm_config: {runtime: envoy.wasm.runtime.v8, code: {local: {filename: %q}}}
`, ipOf(address), filterapi.Config{}.Encode(), Built(b, "lameduck.wasm"))))
		Await(b, "the compile", func() bool { return Get(b, address+"/ready").OK() })
		seconds = append(seconds, CPU(ran.Family()...).Seconds())
		ran.Kill()
	}
	table := results.Table{Head: []string{"module", "CPU to compile, s"}}
	table.Add("the filter", results.Median(seconds))
	table.Save(b, "compile")
}

// drainAndUndo acts out a liveness restart, and returns the time from the hook's call to its answer.
func drainAndUndo(b *testing.B, m *Mesh, p *Pod) float64 {
	began := time.Now()
	took := WantOK(b, p.Hook()).At.Sub(began)
	p.WantRelease("settle")
	p.App.Kill()
	p.StartApp()
	p.AwaitState(statusapi.Serving)
	Await(b, "the pod to be routed", func() bool {
		return len(m.Replicas[0].Endpoints("web", true)) == 2 && len(m.Replicas[0].Status().Behind) == 0
	})
	return results.Millis(took)
}

func drainable(b *testing.B) (*Mesh, *Pod) {
	m := NewMesh(b)
	p := m.Pod("--workers", "1", "--callers", "mesh")
	m.List(p, m.PlainPod())
	m.Gateway("--workers", "1")
	return m, p
}

func BenchmarkRelease(b *testing.B) {
	table := results.Table{Head: []string{"connected callers", "hook to release, median, ms", "p99, ms"}}
	m, p := drainable(b)
	for _, callers := range []int{1, 500} {
		for n := 1; n < callers; n++ {
			simulate(b, m.Replicas[0].Address, nil, fmt.Sprintf("127.250.%d.%d:8012", n/250, 1+n%250), []string{"web"})
		}
		Await(b, "the callers", func() bool { return m.Replicas[0].Status().Callers == callers })
		var samples []float64
		for range 200 {
			samples = append(samples, drainAndUndo(b, m, p))
		}
		table.Add(fmt.Sprint(callers), results.Median(samples), results.One(results.Percentile(samples, 99)))
	}
	table.Save(b, "release")
}

func BenchmarkEndurance(b *testing.B) {
	m, p := drainable(b)
	table := results.Table{Head: []string{"after", "sidecar, MiB", "its Envoy, MiB", "control plane, MiB"}}
	for tenth := 1; tenth <= 10; tenth++ {
		cost.Chain{Address: p.Address}.Flood(b, 100_000)
		for range 20 {
			drainAndUndo(b, m, p)
		}
		if tenth == 1 || tenth%5 == 0 {
			table.Add(fmt.Sprintf("%d requests and %d drains", 100_000*tenth, 20*tenth),
				results.One(Memory(b, p.Command.Process.Pid)),
				results.One(Memory(b, p.Child("envoy"))), results.One(Memory(b, m.Replicas[0].Command.Process.Pid)))
		}
	}
	if p.Metric("lameduck_envoy_restarts_total") != 0 {
		b.Error("Envoy was started again, which hides its memory")
	}
	table.Save(b, "endurance")
}
