package trace

import (
	"maps"
	"sync"
	"time"
)

// recently is how long a slow request is remembered at least.
const recently = 5 * time.Minute

// SlowRequests keeps the longest of the pod's recent requests.
type SlowRequests struct {
	mu sync.Mutex
	// longest holds the longest in each period of the length recently, by the period's start. Two are kept.
	longest map[time.Time]time.Duration
}

func (s *SlowRequests) add(took time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.longest == nil {
		s.longest = map[time.Time]time.Duration{}
	}
	period := time.Now().Truncate(recently)
	s.longest[period] = max(s.longest[period], took)
	s.forget()
}

// Longest is zero if all were quick.
func (s *SlowRequests) Longest() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forget()
	var longest time.Duration
	for _, took := range s.longest {
		longest = max(longest, took)
	}
	return longest
}

func (s *SlowRequests) forget() {
	maps.DeleteFunc(s.longest, func(period time.Time, _ time.Duration) bool { return time.Since(period) > 2*recently })
}
