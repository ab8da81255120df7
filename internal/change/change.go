// Package change lets goroutines wait for shared state to change.
package change

import (
	"context"
	"sync"
	"time"
)

// Signal tells any number of goroutines that some state has changed. The zero value is ready to use.
type Signal struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next returns a channel that the next Notify closes. Call it before reading the state, or a change can be missed.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

// Notify wakes every goroutine that is waiting. It never blocks.
func (s *Signal) Notify() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// Until waits until done returns true, calling it at once and after each Notify. It returns false once ctx has ended,
// even if done is true, so that a loop around it ends too.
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

// Sleep waits for d to pass, or for wake, which may be nil. It returns false once ctx has ended.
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
