// Package change lets goroutines wait for shared state to change. It imports only the standard library.
package change

import (
	"context"
	"sync"
	"time"
)

// Signal wakes all who wait on it. The zero value is ready to use.
type Signal struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next is closed by the next Notify. Take it before reading the state, or a change can be missed.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

// Notify never blocks.
func (s *Signal) Notify() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// Until waits for done, which it asks after each change. It is false once ctx
// has ended, whatever done says, so that a loop over it ends too.
func (s *Signal) Until(ctx context.Context, done func() bool) bool {
	for {
		next := s.Next()
		if done() {
			return ctx.Err() == nil
		}
		select {
		case <-next:
		case <-ctx.Done():
			return false
		}
	}
}

// Sleep waits for d, or for wake, which may be nil. It is false once ctx has ended.
func Sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
