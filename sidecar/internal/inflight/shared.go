package inflight

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

// sharedEvery is the least time between two readings for the sidecar's open routes.
const sharedEvery = 20 * time.Millisecond

// Shared is a Reader for routes that anyone may call. Their callers share readings, so that however
// many there are, Envoy's main thread stays free to answer the drain.
type Shared struct {
	*Reader

	readings singleflight.Group
	mu       sync.Mutex
	nextAt   time.Time
}

// Count joins the next reading. It never takes one that has begun, which could be older than the call.
func (s *Shared) Count(ctx context.Context, timeout time.Duration) Counts {
	const key = ""
	deadline := time.After(timeout + sharedEvery)
	reading := s.readings.DoChan(key, func() (any, error) {
		s.awaitTurn()
		s.readings.Forget(key)
		return s.Reader.Count(context.WithoutCancel(ctx), UnknownCountGrace), nil
	})
	select {
	case result := <-reading:
		counts, _ := result.Val.(Counts)
		return counts
	case <-deadline:
		return Counts{}
	case <-ctx.Done():
		return Counts{}
	}
}

func (s *Shared) awaitTurn() {
	s.mu.Lock()
	defer s.mu.Unlock()
	time.Sleep(time.Until(s.nextAt))
	s.nextAt = time.Now().Add(sharedEvery)
}
