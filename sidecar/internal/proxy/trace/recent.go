package trace

import (
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/protocol"
)

// recently is how long a slow request, or a TCP client that has gone, is remembered at least.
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

// TCPCallers keeps the addresses of the clients of the pod's raw TCP ports.
type TCPCallers struct {
	mu   sync.Mutex
	open map[netip.AddrPort]bool
	// closed is when each client last closed a connection. overflowAt is when one last did not fit.
	closed     map[netip.Addr]time.Time
	overflowAt time.Time
}

func (t *TCPCallers) opened(client netip.AddrPort) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open == nil {
		t.open = map[netip.AddrPort]bool{}
		t.closed = map[netip.Addr]time.Time{}
	}
	t.open[client] = true
}

func (t *TCPCallers) ended(client netip.AddrPort) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.open[client] {
		return // it never reached the app
	}
	delete(t.open, client)
	t.closed[client.Addr()] = time.Now()
	if len(t.closed) > protocol.MaxTCPCallers {
		t.forget()
	}
	if len(t.closed) > protocol.MaxTCPCallers {
		delete(t.closed, client.Addr())
		t.overflowAt = time.Now()
	}
}

func (t *TCPCallers) forget() {
	maps.DeleteFunc(t.closed, func(_ netip.Addr, at time.Time) bool { return time.Since(at) > recently })
}

// envoyEnded forgets the open connections, which will get no line of their own.
func (t *TCPCallers) envoyEnded() {
	t.mu.Lock()
	defer t.mu.Unlock()
	clear(t.open)
}

// Recent lists, in order, the clients that have a connection or lately had one. It is false if there are too many.
func (t *TCPCallers) Recent() ([]netip.Addr, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.forget()
	clients := map[netip.Addr]bool{}
	for client := range t.open {
		clients[client.Addr().Unmap()] = true
	}
	for client := range t.closed {
		clients[client.Unmap()] = true
	}
	if len(clients) > protocol.MaxTCPCallers || time.Since(t.overflowAt) < recently {
		return nil, false
	}
	return slices.SortedFunc(maps.Keys(clients), netip.Addr.Compare), true
}
