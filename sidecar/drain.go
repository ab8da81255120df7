package sidecar

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/exitreport"
	"github.com/lameduck-mesh/lameduck/internal/filterapi"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy"
)

const (
	// readEvery is how soon a drain notices that a request has come or gone.
	readEvery = 20 * time.Millisecond
	// slowestRead is the same for a drain that has lasted, whose readings would otherwise use up the sidecar's CPU request.
	slowestRead = 100 * time.Millisecond
	// readPatience is how long a count may take before it is unknown.
	readPatience = 500 * time.Millisecond
	// hiccup is how long counts may be unknown, as on a busy node, before that is given as the cause of a wait.
	hiccup = 5 * time.Second
)

// tracker is what a drain remembers from one reading to the next.
type tracker struct {
	progress
	observed, lastCounts                drain.Observed
	graceKnown                          bool
	byEnvoy, byFilter, tcp, lastRequest drain.Arrivals
	sampled                             drain.Cause
	lastSample                          atomic.Pointer[[]exitreport.Exchange]
}

// drain runs one drain to its release. It returns nil if ctx ends first.
func (s *sidecar) drain(ctx context.Context, first progress) *progress {
	t := &tracker{progress: first}
	s.proxy.SetPosture(proxy.Leaving)
	leaving := &protocol.Leaving{Drain: t.number, MayHold: s.Policy.HoldUntil(t.grace) > 0}
	s.link.Announce(leaving)
	for {
		wake := s.link.Changed.Next()
		t.takeVerdict(s.link.View().Verdict, s.ShortGrace)
		if leaving.MayHold && time.Since(t.hook) >= s.Policy.HoldUntil(t.grace) {
			leaving = &protocol.Leaving{Drain: t.number}
			s.link.Announce(leaving)
		}
		t.observed.Held = t.observed.Held && leaving.MayHold
		s.decide(ctx, t)
		if t.decision.Release {
			return s.release(t)
		}
		if t.observed.Counted {
			t.lastCounted, t.lastCounts, t.countedAt = t.decision, t.observed, time.Now()
		}
		s.sampleBeforeCut(ctx, t)
		snapshot := t.progress
		s.drains.edit(func() { s.drains.current = &snapshot })
		now := time.Since(t.hook)
		pause := min(max(t.decision.Until-now, time.Millisecond), max(readEvery, now/100), slowestRead)
		if !change.Sleep(ctx, pause, wake) {
			return nil
		}
	}
}

func (t *tracker) takeVerdict(verdict protocol.Verdict, shortGrace time.Duration) {
	// The first answer stands: kubelet does not change a running hook's time for a later delete.
	switch {
	case t.graceKnown:
	case verdict.NotDeleted:
		t.grace, t.notDeleted, t.graceKnown = min(t.grace, shortGrace), true, true
	case verdict.GraceSeconds != nil:
		t.grace, t.graceKnown = time.Duration(*verdict.GraceSeconds)*time.Second, true
	}
	o := &t.observed
	if verdict.Unrouted && !o.Unrouted {
		o.UnroutedAt = time.Since(t.hook)
	}
	o.Grace, o.Unrouted, o.Held, o.Private = t.grace, verdict.Unrouted, verdict.Held, !verdict.Exposed && !verdict.Unsure
}

// decide reads Envoy's own counters, then has the filter run the rule on those
// and its own. With no filter it runs the rule here.
func (s *sidecar) decide(ctx context.Context, t *tracker) {
	patience := min(readPatience, max(s.Policy.Deadline(t.grace)-time.Since(t.hook), 5*readEvery))
	reading, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	stats, err := s.proxy.Stats(reading)
	state, now, o := s.proxy.State(), time.Since(t.hook), &t.observed
	o.Counted, o.Requests, o.Streams, o.Gate = err == nil, stats.Requests(), stats.Streams(), drain.NoGate
	// An earlier Envoy took its record of outside callers with it.
	o.Private = o.Private && stats[envoy.StatOutside] == 0 && stats[envoy.StatTCPStarted] == 0 && state.Life == 1 && state.Running
	if o.Counted && state.Running {
		t.byEnvoy = t.byEnvoy.Saw(state.Life, stats[envoy.StatArrivals], now)
		t.tcp = t.tcp.Saw(state.Life, stats[envoy.StatTCPStarted], now)
	}
	defer t.noteRequests(stats, now)
	o.LastArrival = t.tcp.Last

	if state.Filter == proxy.FilterOn {
		asking, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		answer, err := s.proxy.Ask(asking, filterapi.Question{Op: filterapi.Decide, Now: now, Policy: s.policy(), Observed: *o, Arrivals: t.byFilter})
		if err == nil && s.proxy.State().Filter == proxy.FilterOn {
			t.decision, t.observed, t.byFilter = answer.Decision, answer.Observed, answer.Arrivals
			return
		}
		o.Counted = false // the reading above is old by now
	}
	o.LastArrival = max(o.LastArrival, t.byEnvoy.Last)
	t.decision = drain.Decide(s.policy(), *o, now)
}

// noteRequests keeps, for the report, the last time that a request came or was in flight.
func (t *tracker) noteRequests(stats proxy.Stats, now time.Duration) {
	last := &t.lastRequest
	if stats == nil {
		return
	}
	if arrivals := stats[envoy.StatArrivals]; t.observed.Requests > 0 || last.Source != 0 && arrivals > last.Count {
		last.Last = now
	}
	last.Source, last.Count = 1, stats[envoy.StatArrivals]
}

// release answers the hook, and says how the drain ended.
func (s *sidecar) release(t *tracker) *progress {
	o := t.observed
	// The deadline leaves its own reading little time. What was in flight a moment ago is still worth a warning.
	if !o.Counted && t.lastCounts.Requests > 0 && time.Since(t.countedAt) < hiccup {
		o.Counted, o.Requests, o.Streams = true, t.lastCounts.Requests, t.lastCounts.Streams
	}
	exit := &exitreport.Exit{Hook: t.hook, Release: seconds(time.Since(t.hook)), Reason: string(t.decision.Cause), Streams: o.Streams}
	if o.Counted {
		exit.Unfinished = &o.Requests
	}
	if o.Unrouted {
		exit.Unrouted = new(seconds(o.UnroutedAt))
	}
	if t.lastRequest.Last > 0 {
		exit.LastRequest = new(seconds(t.lastRequest.Last))
	}
	if sample := t.lastSample.Load(); sample != nil && exit.CutOff() {
		exit.Open = exitreport.WithoutPaths((*sample)[:min(len(*sample), 5)])
	}
	released := t.progress
	released.exit = exit
	// Before the hook is answered, or a quick restart would pass for the same app.
	released.app = s.appListeners()
	s.metrics.observeExit(exit)
	s.link.Announce(&protocol.Leaving{Drain: t.number, Exit: exit})
	s.drains.edit(func() { s.drains.current, s.drains.report.exit = &released, *exit })
	s.log.Info("released", "seconds", exit.Release, "reason", exit.Reason)
	return &released
}

func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }
