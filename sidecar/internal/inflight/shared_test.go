package inflight_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/inflight"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy/admin"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy/supervisor"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy/wasm"
)

// numberedAdmin says that as many requests are in flight as it has had readings.
type numberedAdmin struct {
	inflight.Admin
	readings atomic.Int64
}

func (a *numberedAdmin) Stats(context.Context) (admin.Stats, error) {
	number := a.readings.Add(1)
	time.Sleep(5 * time.Millisecond)
	return admin.Stats{envoy.Requests.Active(): number, envoy.StatExchanges: number}, nil
}

type filterOff struct{ inflight.Filter }

func (filterOff) Status() wasm.Status { return wasm.Off }

func TestAThousandCallersShareReadingsThatAreFresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &numberedAdmin{}
		shared := &inflight.Shared{Reader: &inflight.Reader{
			Admin:  source,
			Filter: filterOff{},
			Envoy:  func() supervisor.State { return supervisor.State{Running: true} },
		}}
		var callers sync.WaitGroup
		for i := range 1000 {
			callers.Go(func() {
				time.Sleep(time.Duration(i) * 100 * time.Microsecond)
				begun := source.readings.Load()
				if got := shared.Count(t.Context(), inflight.CountTimeout); got.Requests <= begun {
					t.Errorf("got reading %d, when %d had begun", got.Requests, begun)
				}
			})
		}
		callers.Wait()
		if readings := source.readings.Load(); readings > 7 {
			t.Errorf("%d readings in 100 ms", readings)
		}
	})
}
