//go:build bench

package bench_test

import (
	"testing"

	"github.com/lameduck-mesh/lameduck/tests/bench/results"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

func BenchmarkWaiting(b *testing.B) {
	const waiting = 1000
	table := results.Table{Head: []string{"1,000 waiting requests", "idle, MiB", "while they wait, MiB", "each, KiB"}}
	for _, c := range []struct {
		name string
		body []byte
	}{{"GETs", nil}, {"POSTs of 10 KiB", make([]byte, 10<<10)}, {"POSTs of 100 KiB", make([]byte, 100<<10)}} {
		m := NewMesh(b)
		pod := m.Pod("--filter", "off")
		m.List(pod)
		gateway := m.Gateway("--workers", "1", "--pod-wait", "1h")
		gateway.Call("/").Want(b)
		idle := Memory(b, gateway.Family()...)

		pod.App.Kill()
		call := gateway.Call("/")
		if c.body != nil {
			call.Number = "post"
			call.Body = c.body
		}
		var calls []*Pending[Answer]
		for range waiting {
			calls = append(calls, call.Start(b))
		}
		Await(b, "all to wait", func() bool { return gateway.Metric("lameduck_waiting_requests") == waiting })
		full := Memory(b, gateway.Family()...)
		pod.StartApp()
		for _, call := range calls {
			WantOK(b, call)
		}
		table.Add(c.name, results.One(idle), results.One(full), results.One((full-idle)*1024/waiting))
	}
	table.Save(b, "waiting")
}
