package lifecycle_test

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/lifecycle"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy/connpolicy"
)

// TestAnySequenceOfEvents runs the real runner through random lives. A failure prints its seed, for -rapid.seed.
func TestAnySequenceOfEvents(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			life := newLife(t)
			defer life.stop()
			for range rapid.IntRange(1, 40).Draw(t, "steps") {
				life.step(t)
				life.check(t)
			}
			life.end(t)
		})
	})
}

// life is a world, with a record of every call of its hook.
type life struct {
	*world
	calls   []recordedCall
	sockets uint32
}

type recordedCall struct {
	*call
	// earliest is the first drain that may answer it.
	earliest int
	// excused is true if it hung up, or came after the sidecar had ended.
	excused bool
}

func newLife(t *rapid.T) *life {
	c := config(rapid.SampledFrom([]lifecycle.Traits{injected, command, external, gateway}).Draw(t, "kind"))
	// Short times let many drains fit in one life.
	c.Grace = 6 * s
	c.ShortGrace = 3 * s
	c.Policy.QuietPeriod = 2 * s
	c.Policy.Guard = s
	if c.App.ByKubelet && rapid.Bool().Draw(t, "own hook") {
		c.Containers[0].PreStop = &podspec.Action{SleepSeconds: 1}
	}
	return &life{world: newWorld(c), sockets: 1}
}

func (l *life) step(t *rapid.T) {
	flip := func(name string) bool { return rapid.Bool().Draw(t, name) }
	switch action := rapid.IntRange(0, 19).Draw(t, "action"); {
	case action < 5:
		l.pass(rapid.SampledFrom([]time.Duration{ms, 60 * ms, s, 3 * s}).Draw(t, "time"))
	case action < 9:
		l.callHook(rapid.SampledFrom([]string{"a", "b"}).Draw(t, "container"))
	case action < 12:
		verdicts := []protocol.Verdict{
			notDeleted, {Unrouted: true}, {}, {Held: true}, deleted(4), lastPod(protocol.ReplacedAfterExit, 4),
		}
		l.says(rapid.SampledFrom(verdicts).Draw(t, "verdict"))
	case action < 14:
		requests := rapid.Int64Range(0, 1).Draw(t, "requests")
		unknown, unsent, gateStuck := flip("unknown"), flip("unsent"), flip("gate stuck")
		l.set(func(f *facts) {
			f.requests = requests
			f.unknown = unknown
			f.unsent = unsent
			f.gateStuck = gateStuck
		})
	case action < 16 && !l.traits.Absent:
		l.sockets++
		l.set(func(f *facts) { f.sockets = listening(l.sockets) })
	case action < 17 && len(l.calls) > 0:
		last := &l.calls[len(l.calls)-1]
		last.excused = true
		last.hangUp()
	case action < 18:
		l.controlPlaneGoes()
	case action == 18 && flip("stop"):
		l.send(lifecycle.StopRequested{})
	case action == 19 && l.traits.Child:
		l.send(lifecycle.AppExited{})
	case action == 19 && l.State().Stopping:
		l.send(lifecycle.ForceQuit{})
	}
}

// callHook notes which drain must answer: never one that was over before the call, unless the same app still runs.
func (l *life) callHook(container string) {
	state := l.State()
	earliest := state.Drains
	sockets := state.Drain.Sockets
	hasRestarted := state.Phase == lifecycle.Released && !state.Deleted && !state.Stopping &&
		len(sockets.Inodes) > 0 && sockets.Inodes[0] != l.sockets
	if state.Drain.Number == 0 || hasRestarted {
		earliest++
	}
	l.calls = append(l.calls, recordedCall{l.hook(container), earliest, state.Phase == lifecycle.Done})
}

func (l *life) check(t *rapid.T) {
	state := l.State()
	f := l.facts.Get()
	turnsAway := f.wantsClosed() || f.leaving != nil || f.connections != connpolicy.KeepAlive
	if state.Phase == lifecycle.Serving && turnsAway {
		t.Fatalf("a serving pod turns callers away: %+v", f)
	}
	if state.Phase == lifecycle.Released && !f.wantsClosed() {
		t.Fatal("a released pod's gate is open")
	}
	for i, call := range l.calls {
		got := call.answer.Get()
		if got == nil || !got.ok {
			continue
		}
		if got.Drain < call.earliest || got.Drain > state.LastRelease.Drain {
			t.Fatalf("call %d was answered by drain %d; want one from %d on that is over", i, got.Drain, call.earliest)
		}
	}
}

// end checks that every call is answered in time, and then that the sidecar can end with all its reports.
func (l *life) end(t *rapid.T) {
	// A call can wait out one short drain, and then a whole one.
	l.pass(10 * s)
	for i, call := range l.calls {
		if got := call.answer.Get(); !call.excused && (got == nil || !got.ok) {
			t.Fatalf("call %d was never answered", i)
		}
	}
	if calls := l.State().Calls; len(calls) > 0 && l.status.Get() == nil {
		l.send(lifecycle.Tick{})
		if calls = l.State().Calls; len(calls) > 0 {
			t.Fatalf("these would be answered again: %+v", calls)
		}
	}
	l.send(lifecycle.StopRequested{})
	l.pass(7 * s)
	if l.traits.Child {
		l.send(lifecycle.AppExited{})
		l.pass(7 * s)
	}
	if l.status.Get() == nil {
		t.Fatalf("the sidecar does not end: %+v", l.State())
	}
	drains := l.State().Drains
	got := fmt.Sprint(l.log.count("msg=exit"), " reports, ", l.facts.Get().releases, " releases")
	if want := fmt.Sprint(drains, " reports, ", drains, " releases"); got != want {
		t.Fatalf("got %s, want %s:\n%s", got, want, &l.log.text)
	}
	if signals := l.facts.Get().signals; len(signals) > 1 {
		t.Fatalf("the app got %v", signals)
	}
}
