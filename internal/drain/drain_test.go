package drain_test

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/lameduck-mesh/lameduck/internal/drain"
)

const ms, s = time.Millisecond, time.Second

func TestReleaseComesExactlyOnTime(t *testing.T) {
	type pod struct {
		drain.Policy
		drain.Observed
	}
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
		"an arrival":          {func(p *pod) { p.MeshOnly, p.LastArrival = true, s }, 1050 * ms, drain.Settle},
		"no gate":             {func(p *pod) { p.MeshOnly, p.Gate = true, drain.NoGate }, 2010 * ms, drain.Guard},
		"no gate, short wait": {func(p *pod) { p.QuietPeriod, p.Gate = s, drain.NoGate }, 2 * s, drain.QuietPeriod},
		"min-drain":           {func(p *pod) { p.MeshOnly, p.MinDrain = true, 7*s }, 7 * s, drain.Settle},
		"a stream":            {func(p *pod) { p.MeshOnly, p.Streams = true, 1 }, 20 * s, drain.Settle},
		"a request":           {func(p *pod) { p.Requests = 1 }, 55 * s, drain.Deadline},
		"unknown count":       {func(p *pod) { p.Counted = false }, 55 * s, drain.Deadline},
		"held":                {func(p *pod) { p.Held = true }, 55 * s, drain.Deadline},
		"a sixth for cleanup": {func(p *pod) { p.Grace = 12 * s }, 10 * s, drain.Deadline},
		"a second at least":   {func(p *pod) { p.Grace = 3 * s }, 2 * s, drain.Deadline},
		"cleanup as set":      {func(p *pod) { p.Cleanup = 40 * s }, 20 * s, drain.Deadline},
	} {
		t.Run(name, func(t *testing.T) {
			p := pod{
				drain.Policy{Settle: 50 * ms, Guard: 2 * s, QuietPeriod: 30 * s, StreamWait: 20 * s},
				drain.Observed{
					Grace:      60 * s,
					Counted:    true,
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
		}
		o := drain.Observed{
			Grace: 2 * span("grace"), Counted: flip("counted"), LastArrival: span("arrival"),
			Requests: rapid.Int64Range(0, 2).Draw(t, "requests"), Streams: rapid.Int64Range(0, 2).Draw(t, "streams"),
			Gate:     drain.Gate(rapid.IntRange(0, 2).Draw(t, "gate")),
			Unrouted: flip("unrouted"), UnroutedAt: span("unroutedAt"), Held: flip("held"), Private: flip("private"),
		}
		deadline := p.Deadline(o.Grace)
		for now := time.Duration(0); now < deadline; now += s {
			d := drain.Decide(p, o, now)
			switch {
			case d.Release && (o.Requests > 0 || !o.Counted):
				t.Fatalf("released at %v with a request in flight, or no count", now)
			case d.Release && (o.Gate == drain.GateOpen || o.Held || now < p.MinDrain || now < o.LastArrival):
				t.Fatalf("released at %v with the gate open, a hold, or too soon", now)
			case d.Release && o.Gate == drain.NoGate && now < o.LastArrival+p.Guard:
				t.Fatalf("released at %v with no gate and less than guard", now)
			case o.Gate == drain.GateOpen && now >= deadline-p.CleanupFor(o.Grace) && !d.CloseGate:
				t.Fatalf("the gate is still open at %v", now)
			case d.Until > deadline:
				t.Fatalf("waits until %v, past the deadline", d.Until)
			}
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
