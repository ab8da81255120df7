package drain_test

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/lameduck-mesh/lameduck/internal/drain"
)

const ms, s = time.Millisecond, time.Second

type pod struct {
	drain.Policy
	drain.Observed
}

func TestReleaseComesExactlyOnTime(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*pod)
		at     time.Duration
		cause  drain.Cause
	}{
		"mesh callers only": {func(p *pod) { p.MeshOnly = true }, 60 * ms, drain.Settle},
		"private":           {func(p *pod) { p.Private = true }, 2010 * ms, drain.Guard},
		"outside callers":   {func(*pod) {}, 30 * s, drain.QuietPeriod},
		"still routed": {func(p *pod) { p.MeshOnly, p.Private, p.Unrouted = true, true, false },
			30 * s, drain.QuietPeriod},
		"an arrival":           {func(p *pod) { p.MeshOnly, p.LastArrival = true, s }, 1050 * ms, drain.Settle},
		"no filter":            {func(p *pod) { p.MeshOnly, p.Filter = true, false }, 2010 * ms, drain.Guard},
		"no filter, 1 s quiet": {func(p *pod) { p.QuietPeriod, p.Filter = s, false }, 2 * s, drain.QuietPeriod},
		"min-drain":            {func(p *pod) { p.MeshOnly, p.MinDrain = true, 7*s }, 7 * s, drain.Settle},
		"a stream":             {func(p *pod) { p.MeshOnly, p.Streams = true, 1 }, 20 * s, drain.Settle},
		"idle and untouched":   {func(p *pod) { p.MeshOnly, p.Untouched = true, 1 }, 2010 * ms, drain.Guard},
		"busy and untouched": {func(p *pod) { p.MeshOnly, p.Untouched, p.BusyUntouched = true, 1, 1 },
			20 * s, drain.Guard},
		"a last pod's busy connection": {
			func(p *pod) { p.Last, p.Untouched, p.BusyUntouched = drain.ReplacedAfterExit, 1, 1 },
			20 * s, drain.LastPod},
		"recently untouched": {func(p *pod) { p.MeshOnly, p.RecentUntouched = true, true },
			30 * s, drain.QuietPeriod},
		"untouched, 1 s quiet": {func(p *pod) { p.QuietPeriod, p.Untouched = s, 1 }, 2 * s, drain.QuietPeriod},
		"a request":            {func(p *pod) { p.Requests = 1 }, 55 * s, drain.Deadline},
		"unknown count":        {func(p *pod) { p.Counted = false }, 55 * s, drain.Deadline},
		"held":                 {func(p *pod) { p.Held = true }, 55 * s, drain.Deadline},
		"a sixth for cleanup":  {func(p *pod) { p.Grace = 12 * s }, 10 * s, drain.Deadline},
		"a second at least":    {func(p *pod) { p.Grace = 3 * s }, 2 * s, drain.Deadline},
		"cleanup as set":       {func(p *pod) { p.Cleanup = 40 * s }, 20 * s, drain.Deadline},
	} {
		t.Run(name, func(t *testing.T) {
			p := pod{
				drain.Policy{Settle: 50 * ms, Guard: 2 * s, QuietPeriod: 30 * s, StreamWait: 20 * s},
				drain.Observed{
					Grace:      60 * s,
					Counted:    true,
					Filter:     true,
					Gate:       drain.GateClosed,
					Unrouted:   true,
					UnroutedAt: 10 * ms,
				},
			}
			c.change(&p)
			if d := drain.Decide(p.Policy, p.Observed, c.at-1); d.Release {
				t.Errorf("released early: %+v", d)
			}
			if d := drain.Decide(p.Policy, p.Observed, c.at); !d.Release || d.Cause != c.cause {
				t.Errorf("at %v: %+v, want a release on %s", c.at, d, c.cause)
			}
		})
	}
}

func TestProperties(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		span := func(name string) time.Duration { return time.Duration(rapid.IntRange(0, 90_000).Draw(t, name)) * ms }
		flip := func(name string) bool { return rapid.Bool().Draw(t, name) }
		p := drain.Policy{
			Settle: span("settle"), Guard: span("guard"), QuietPeriod: span("quiet"), MinDrain: span("min"),
			StreamWait: span("stream"), Cleanup: span("cleanup"), MeshOnly: flip("mesh"),
			AppGrace: span("original"), HasOwnHook: flip("hook"),
		}
		o := drain.Observed{
			Grace: 2 * span("grace"), Counted: flip("counted"), LastArrival: span("arrival"),
			Requests: rapid.Int64Range(0, 2).Draw(t, "requests"), Streams: rapid.Int64Range(0, 2).Draw(t, "streams"),
			Gate:     drain.Gate(rapid.IntRange(0, 2).Draw(t, "gate")),
			Unrouted: flip("unrouted"), UnroutedAt: span("unroutedAt"), Held: flip("held"), Private: flip("private"),
			Filter: flip("filter"), SawOutside: flip("outside"), Alone: flip("alone"), Longest: span("longest"),
			Last: drain.Last(rapid.IntRange(0, 2).Draw(t, "last")),
		}
		o.GRPC = rapid.Int64Range(0, o.Requests).Draw(t, "gRPC")
		o.Untouched = rapid.Int64Range(0, 2).Draw(t, "untouched")
		o.BusyUntouched = rapid.Int64Range(0, o.Untouched).Draw(t, "busy")
		o.RecentUntouched = flip("recent")
		withLatecomer := o
		withLatecomer.Latecomers = 1
		var gate drain.Gate
		deadline := p.Deadline(o.Grace)
		for now := time.Duration(0); now < deadline; now += s {
			d := drain.Decide(p, o, now)
			// Only the cut-off ends a wait while callers may still be sending.
			waitedOut := d.Release && d.Gate != drain.GateCutOff
			lastCall := deadline - max(p.CleanupFor(o.Grace), 2*o.Longest)
			switch {
			case d.Release && (o.Requests > o.GRPC || !o.Counted):
				t.Fatalf("released at %v with a request in flight, or no count", now)
			case d.Release && o.GRPC > 0 && now < p.GRPCUntil(o.Grace):
				t.Fatalf("released at %v with a gRPC call that still had time", now)
			case d.Release && (o.Gate == drain.GateOpen || d.Gate == drain.GateOpen || o.Held || now < p.MinDrain):
				t.Fatalf("released at %v with the gate open, a hold, or too soon", now)
			case waitedOut && now < o.LastArrival:
				t.Fatalf("released at %v, before the last arrival", now)
			case waitedOut && !o.Filter && now < o.LastArrival+p.Guard:
				t.Fatalf("released at %v with no filter and less than guard", now)
			case waitedOut && o.Untouched > 0 && now < o.LastArrival+p.Guard:
				t.Fatalf("released at %v with an untouched connection and less than guard", now)
			case d.Release && o.BusyUntouched > 0 && now < min(p.StreamWait, p.Deadline(o.Grace)):
				t.Fatalf("released at %v with a busy connection that still had time", now)
			case d.Gate == drain.GateCutOff && o.Last == drain.NotLast && !p.HasOwnHook:
				t.Fatalf("outside callers are cut off at %v for no reason", now)
			case o.Held && d.Gate != drain.GateOpen:
				t.Fatalf("a held pod's gate is closed at %v", now)
			case !o.Held && d.Gate == drain.GateOpen && (o.Last != drain.NotLast || !o.Alone && now >= lastCall):
				t.Fatalf("the gate is still open at %v", now)
			case d.Gate < gate:
				t.Fatalf("the gate moved back at %v", now)
			case d != drain.Decide(p, withLatecomer, now):
				t.Fatalf("a latecomer changed the decision at %v", now)
			case d.Until > deadline:
				t.Fatalf("waits until %v, past the deadline", d.Until)
			}
			gate = d.Gate
		}
		if d := drain.Decide(p, o, deadline+span("late")); !d.Release || d.Cause != drain.Deadline {
			t.Fatalf("no release by the deadline: %+v", d)
		}
	})
}

func TestANewCounterIsAnArrival(t *testing.T) {
	a := drain.Arrivals{}.Saw(1, 5, s)
	if got := a.Saw(1, 5, 2*s).Last; got != s {
		t.Errorf("no change moved the last arrival to %v", got)
	}
	if a.Saw(1, 6, 2*s).Last != 2*s || a.Saw(2, 5, 2*s).Last != 2*s {
		t.Error("a higher count and another counter must both count as arrivals")
	}
}
