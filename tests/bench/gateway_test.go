//go:build bench

package bench_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/lameduck-mesh/lameduck/tests/bench/results"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

func BenchmarkGateway(b *testing.B) {
	table := results.Table{Head: []string{"Services", "a gateway, MiB"}}
	for _, services := range []int{1, 200} {
		m := NewMesh(b)
		for n := range services {
			m.ListAs(fmt.Sprint("service-", n), podAddress(n))
		}
		gateway := m.Gateway("--workers", "1")
		time.Sleep(15 * time.Second)
		table.Add(fmt.Sprint(services), results.One(Memory(b, gateway.Family()...)))
	}
	table.Save(b, "gateway")
}
