package leave_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/leave"
	"github.com/lameduck-mesh/lameduck/controlplane/internal/mesh"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
)

func TestVerdict(t *testing.T) {
	dropped := mesh.RoutingStatus{Known: true, Services: []string{"web"}, DroppedAt: map[string]uint64{"web": 7}}
	read := &leave.Departure{}
	outage := mesh.RoutingStatus{Known: true, InOutage: true}
	unwanted := &leave.Departure{Replacement: leave.NotReplaced}
	for name, c := range map[string]struct {
		evidence leave.Evidence
		want     protocol.Verdict
	}{
		"nothing is known": {
			leave.Evidence{},
			protocol.Verdict{Unsure: true},
		},
		"taken over": {
			leave.Evidence{Departure: read},
			protocol.Verdict{Unsure: true},
		},
		"in no Service": {
			leave.Evidence{Routing: mesh.RoutingStatus{Known: true}, Departure: read},
			protocol.Verdict{Unrouted: true},
		},
		"a last pod": {
			leave.Evidence{Routing: mesh.RoutingStatus{Known: true, Routed: true}, Departure: read},
			protocol.Verdict{Held: true},
		},
		"a caller lags": {
			leave.Evidence{Routing: dropped, Lagging: []string{"a"}, Departure: read},
			protocol.Verdict{Behind: []string{"a"}},
		},
		"the departure is not read yet": {
			leave.Evidence{Routing: dropped},
			protocol.Verdict{},
		},
		"the read has failed": {
			leave.Evidence{Routing: dropped, Departure: &leave.Departure{ReadFailed: true}},
			protocol.Verdict{Unrouted: true},
		},
		"deleted": {
			leave.Evidence{Drain: 2, Routing: dropped, Departure: &leave.Departure{GraceSeconds: new(int64(9))}},
			protocol.Verdict{Drain: 2, Unrouted: true, GraceSeconds: new(int64(9))},
		},
		"not deleted": {
			leave.Evidence{Routing: dropped, Departure: &leave.Departure{NotDeleted: true}},
			protocol.Verdict{Unrouted: true, NotDeleted: true},
		},
		"the last, and not replaced": {
			leave.Evidence{Routing: outage, Departure: unwanted},
			protocol.Verdict{Unrouted: true, Last: protocol.NotReplaced},
		},
		"the last, and out of time to wait for its replacement": {
			leave.Evidence{Routing: outage, Departure: &leave.Departure{Replacement: leave.ReplacedAtOnce}},
			protocol.Verdict{Unrouted: true},
		},
		"the last, by a stale watch": {
			leave.Evidence{Routing: outage, Departure: unwanted, Unsure: true},
			protocol.Verdict{Unrouted: true, Unsure: true},
		},
		"not replaced, and not the last": {
			leave.Evidence{Routing: dropped, Departure: unwanted},
			protocol.Verdict{Unrouted: true},
		},
		"exposed, with a stale watch": {
			leave.Evidence{Routing: mesh.RoutingStatus{Known: true, Exposed: true}, Departure: read, Unsure: true},
			protocol.Verdict{Unrouted: true, Exposed: true, Unsure: true},
		},
	} {
		if diff := cmp.Diff(c.want, leave.Verdict(c.evidence)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestIntent(t *testing.T) {
	for _, c := range []struct {
		mayHold   bool
		departure *leave.Departure
		want      mesh.Intent
	}{
		{true, nil, mesh.LeavingIfReplaced},
		{true, &leave.Departure{Replacement: leave.ReplacedAtOnce}, mesh.LeavingIfReplaced},
		{true, &leave.Departure{}, mesh.Leaving},
		{false, nil, mesh.Leaving},
		{false, &leave.Departure{Replacement: leave.ReplacedAtOnce}, mesh.Leaving},
	} {
		if got := leave.Intent(protocol.Leaving{MayHold: c.mayHold}, c.departure); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
