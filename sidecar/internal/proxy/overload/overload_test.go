package overload

import (
	"context"
	"log/slog"
	"os"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/change"
)

func none() int64 { return 0 }

func TestSheddingBeginsNearTheLimitAndEndsWellUnderIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var limit, used, free atomic.Int64
		w := &Watcher{Actions: &Actions{Dir: envoy.Dir(t.TempDir())}, Limit: limit.Load, Used: used.Load}
		w.Log, w.Sockets = slog.New(slog.DiscardHandler), none
		w.AskEnvoy = func(context.Context) (Usage, bool) { return Usage{Free: free.Load()}, true }
		if err := w.Reset(); err != nil {
			t.Fatal(err)
		}
		go w.Run(t.Context())
		for _, step := range []struct {
			limit, used, free int64
			want              string
		}{
			{128, 111, 0, "0"}, {128, 112, 0, "0.5"}, {128, 108, 0, "0.5"}, {128, 107, 0, "0"}, {128, 111, 0, "0"},
			{128, 118, 2, "0.5"}, {128, 118, 40, "0"}, {128, 124, 40, "0.5"},
			// The container is resized in place.
			{256, 124, 0, "0"}, {128, 124, 0, "0.5"}, {0, 124, 0, "0"},
		} {
			limit.Store(step.limit << 20)
			free.Store(step.free << 20)
			used.Store(step.used << 20)
			time.Sleep(limitEvery + 2*checkEvery)
			synctest.Wait()
			if got, _ := os.ReadFile(w.Actions.Dir.RequestPressure()); string(got) != step.want {
				t.Errorf("at %+v MiB the switch is %q", step, got)
			}
		}
	})
}

func TestTheKernelsMemoryForSocketsCountsAgainstTheLimit(t *testing.T) {
	for sockets, want := range map[int64]bool{100: false, 6000: true} {
		if got := decide(measures{}, Usage{Limit: 256 << 20, Used: 210 << 20, Sockets: sockets}, 0); got.shed != want {
			t.Errorf("with %d sockets: got %+v", sockets, got)
		}
	}
}

func TestOnlyWhatIsBufferedCountsAgainstTheBound(t *testing.T) {
	for name, c := range map[string]struct {
		usage      Usage
		cut, reset bool
	}{
		"20,000 idle WebSockets":   {Usage{Used: 1200 << 20, Clients: 40_000, Unfinished: 20}, false, false},
		"1,000 Services":           {Usage{Used: 750 << 20, Clusters: 11_000, Unfinished: 20}, false, false},
		"after a peak":             {Usage{Used: 900 << 20, Free: 850 << 20, Unfinished: 20}, false, false},
		"100 stalled downloads":    {Usage{Used: 300 << 20, Clients: 101}, false, false},
		"300 of them":              {Usage{Used: 800 << 20, Clients: 301}, false, true},
		"large unfinished headers": {Usage{Used: 200 << 20, Clients: 260, Unfinished: 130}, true, false},
		"thousands of 60 KB each":  {Usage{Used: 200 << 20, Clients: 4400, Unfinished: 2200}, true, false},
		"small ones, near a limit": {Usage{Limit: 64 << 20, Used: 60 << 20, Unfinished: 400}, true, false},
	} {
		if got := decide(measures{}, c.usage, 64<<20); got.cutUnfinished != c.cut || got.resetLargest > 0 != c.reset {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestWhatCannotBeResetIsBoundedByRefusingMore(t *testing.T) {
	stalled := func(downloads int64) Usage { return Usage{Used: downloads * 400 << 10, Clients: 2 * downloads} }
	if decide(measures{}, stalled(1000), 0).shed || !decide(measures{}, stalled(3000), 0).shed {
		t.Error("want 1,000 stalled HTTP/1 downloads taken, and no more requests at 3,000")
	}
}

func TestTheDrainAndTheWatcherDoNotUndoEachOther(t *testing.T) {
	a := &Actions{Dir: envoy.Dir(t.TempDir())}
	for i, step := range []struct {
		do   func() error
		want string
	}{
		{func() error { return a.CloseIdle(true) }, "0.25 0"},
		{func() error { return a.take(measures{shed: true, cutUnfinished: true}) }, "0.25 0.5"},
		{func() error { return a.take(measures{resetLargest: 0.5}) }, "0.75 0"},
		{func() error { return a.take(measures{cutUnfinished: true}) }, "0.25 0.25"},
		{func() error { return a.CloseIdle(false) }, "0 0.25"},
	} {
		err := step.do()
		connections, _ := os.ReadFile(a.Dir.ConnectionPressure())
		requests, _ := os.ReadFile(a.Dir.RequestPressure())
		if got := string(connections) + " " + string(requests); err != nil || got != step.want {
			t.Errorf("step %d: got %s, %v; want %s", i, got, err, step.want)
		}
	}
}

func TestMemoryIsBoundedWhileEnvoyAnswersSlowly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &Watcher{Actions: &Actions{Dir: envoy.Dir(t.TempDir())}, Log: slog.New(slog.DiscardHandler)}
		w.Limit, w.Sockets, w.Used = none, none, func() int64 { return 2 << 30 }
		w.AskEnvoy = func(ctx context.Context) (Usage, bool) { return Usage{}, change.Sleep(ctx, time.Second, nil) }
		go w.Run(t.Context())
		time.Sleep(2 * time.Second)
		if !w.Shedding() {
			t.Error("2 GiB are buffered, and it still takes requests")
		}
	})
}
