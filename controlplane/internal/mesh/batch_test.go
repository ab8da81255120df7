package mesh

import (
	"net/netip"
	"runtime"
	"sync"
	"testing"

	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// counter is a Publisher whose revision is the number of times that it was given endpoints.
type counter struct {
	Publisher
	published uint64
}

func (c *counter) Publish(routing.Service, []routing.Endpoint) uint64 {
	c.published++
	return c.published
}

func (*counter) PublishPorts(string, routing.PortTable) {}

func (*counter) IsDialled(netip.AddrPort) bool { return false }

func TestReportsThatWaitTogetherArePublishedTogether(t *testing.T) {
	web := Service{Service: routing.Service{Name: "web"}}
	for port := range uint16(20) {
		address := netip.AddrPortFrom(netip.IPv6Loopback(), port)
		e := Endpoint{Endpoint: routing.Endpoint{Address: address}, Pod: PodID(address.String()), Serving: true}
		web.Endpoints = append(web.Endpoints, e)
	}
	m := New(&counter{})
	m.Update([]Service{web}, nil)
	var registrations []*Registration
	for _, e := range web.Endpoints[1:] {
		registrations = append(registrations, m.Register([]PodID{e.Pod}, func() {}))
	}

	m.mu.Lock()
	var sessions sync.WaitGroup
	for _, r := range registrations {
		sessions.Go(func() {
			r.SetReport(Report{Intent: Leaving})
			if status := r.Status(); status.Routed || status.DroppedAt["web"] != 2 {
				t.Errorf("want it dropped in the second revision; got %+v", status)
			}
		})
	}
	for waiting := 0; waiting < len(registrations); runtime.Gosched() {
		m.inbox.mu.Lock()
		waiting = len(m.inbox.waiting)
		m.inbox.mu.Unlock()
	}
	m.mu.Unlock()
	sessions.Wait()
}
