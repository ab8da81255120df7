package overload

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/change"
)

const (
	checkEvery = 100 * time.Millisecond
	// limitEvery is how often the limit is read, since a container can be resized in place.
	limitEvery = 5 * time.Second
)

// Watcher bounds what Envoy buffers, and keeps it under the sidecar's memory limit if there is one.
//
// Envoy's own resource monitors do not fit. The cgroup monitor counts the page cache, which the kernel can reclaim. The
// heap monitor misses the filter's memory, and counts that of idle connections.
type Watcher struct {
	Actions     *Actions
	RetryMemory int64
	// These return the fields of a Usage that have their names.
	Limit, Used, Sockets func() int64
	// AskEnvoy returns the other fields. It returns false if Envoy does not answer.
	AskEnvoy func(context.Context) (Usage, bool)
	// Tell, if set, is called when shedding begins or ends.
	Tell func(shedding bool)
	Log  *slog.Logger

	shedding atomic.Bool
}

// Shedding reports whether new requests are being refused.
func (w *Watcher) Shedding() bool { return w.shedding.Load() }

// Reset prepares for a new Envoy.
func (w *Watcher) Reset() error { return w.apply(measures{}) }

// Run watches one Envoy, until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	var current measures
	var limit int64
	var limitAt time.Time
	for change.Sleep(ctx, checkEvery, nil) {
		if time.Since(limitAt) >= limitEvery {
			limit, limitAt = w.Limit(), time.Now()
		}
		next := w.look(ctx, current, limit)
		if next == current {
			continue
		}
		if err := w.apply(next); err != nil {
			w.Log.Warn("telling Envoy how short memory is", "cause", err)
			continue
		}
		w.logChange(current, next)
		current = next
	}
}

// look returns the next measures. It asks Envoy only if the worst possible answer would need one, so a pod of the usual
// size never asks.
func (w *Watcher) look(ctx context.Context, current measures, limit int64) measures {
	atWorst := Usage{Limit: limit, Used: w.Used(), Sockets: w.Sockets(), Unfinished: manyUnfinished}
	if decide(current, atWorst, w.RetryMemory) == (measures{}) {
		return measures{}
	}
	// Envoy's main thread is slow on a busy node. Only a sidecar near its memory limit cannot wait for the answer.
	patience := 5 * time.Second
	if limit > 0 && atWorst.Used > limit/2 {
		patience = checkEvery
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	usage, known := w.AskEnvoy(ctx)
	if !known {
		current.shed = current.shed || isNearLimit(atWorst, false)
		return current
	}
	usage.Limit, usage.Used, usage.Sockets = limit, atWorst.Used, w.Sockets()
	return decide(current, usage, w.RetryMemory)
}

func (w *Watcher) apply(m measures) error {
	if w.shedding.Swap(m.shed) != m.shed && w.Tell != nil {
		w.Tell(m.shed)
	}
	return w.Actions.take(m)
}

func (w *Watcher) logChange(before, after measures) {
	if after.shed && !before.shed {
		w.Log.Warn("refusing new requests, as memory is short; raise any limit of the sidecar",
			"mib", w.Used()>>20, "sockets", w.Sockets())
	}
	if before.shed && !after.shed {
		w.Log.Info("taking new requests again")
	}
	if after.cutUnfinished && !before.cutUnfinished {
		w.Log.Warn("cutting off clients that are slow to send their headers, as they hold too much memory")
	}
	if after.resetLargest > 0 && before.resetLargest == 0 {
		w.Log.Warn("resetting the HTTP/2 streams that buffer most; a smaller download-window lets more of them stall")
	}
}
