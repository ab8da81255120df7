package trace

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/loss"
)

// reportEvery keeps an outage, in which every request fails, from becoming a flood of reports.
const reportEvery = 100 * time.Millisecond

// Losses counts the requests that failed for this pod as a caller, and for its own outside callers.
type Losses struct {
	added change.Signal

	mu     sync.Mutex
	counts []loss.Count
}

func (l *Losses) add(line envoy.Trace) {
	cause := line.Loss()
	// A mesh caller counts its own.
	if cause == "" || line.Mark != "" {
		return
	}
	var service string
	if line.Kind == envoy.CallFailureTrace {
		service = cmp.Or(line.Service, line.Found, loss.Unknown)
	}
	defer l.added.Notify()
	l.mu.Lock()
	defer l.mu.Unlock()
	isIt := func(count loss.Count) bool { return count.Service == service && count.Cause == cause }
	// Room is kept for each cause of the two counts that have no Service.
	if service != "" && !slices.ContainsFunc(l.counts, isIt) && len(l.counts) >= loss.MaxCounts-2*len(loss.Causes()) {
		service = loss.Unknown
	}
	if i := slices.IndexFunc(l.counts, isIt); i >= 0 {
		l.counts[i].Total++
	} else {
		l.counts = append(l.counts, loss.Count{Service: service, Cause: cause, Total: 1})
	}
}

// Counts is a snapshot.
func (l *Losses) Counts() []loss.Count {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.counts)
}

// Follow calls report whenever the counts change, until ctx ends. What it reports while all replicas answer is
// heard.
func (l *Losses) Follow(ctx context.Context, report func([]loss.Count), allAnswer func() bool) {
	for {
		added := l.added.Next()
		counts := l.Counts()
		report(counts)
		answered := allAnswer()
		if !change.Sleep(ctx, reportEvery, nil) {
			return
		}
		isNews := func(count loss.Count) bool { return count.Heard < count.Total }
		switch {
		case !slices.ContainsFunc(counts, isNews):
			change.Sleep(ctx, time.Hour, added)
		case answered && allAnswer():
			l.markHeard(counts)
		}
	}
}

func (l *Losses) markHeard(reported []loss.Count) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, count := range reported {
		l.counts[i].Heard = count.Total
	}
}
