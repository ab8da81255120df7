package drain_test

import (
	"testing"

	"github.com/lameduck-mesh/lameduck/internal/drain"
)

// With the control plane down, only the gate stops mesh callers. The app's own hook brings the release forward,
// and by then gRPC calls no longer hold it.
func TestTheGateClosesInTimeForGRPCCallsToEndBeforeAnOwnHook(t *testing.T) {
	p := injected(30*s, 60*s)
	p.HasOwnHook = true
	p.Unrouted = false
	p.Gate = drain.GateOpen
	p.Longest = s
	// Calls of 1 s keep arriving for as long as the gate is open.
	for now := 0 * s; ; now += 20 * ms {
		if p.Gate == drain.GateOpen {
			p.LastArrival = now
		}
		p.GRPC = 0
		if now < p.LastArrival+p.Longest {
			p.GRPC = 1
		}
		p.Requests = p.GRPC
		d := drain.Decide(p.Policy, p.Observed, now)
		if d.Release {
			if p.GRPC > 0 {
				t.Errorf("released at %v, %v after the gate let a call in", now, now-p.LastArrival)
			}
			return
		}
		p.Gate = d.Gate
	}
}
