package inflight

import (
	"context"
	"time"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/filterapi"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy/wasm"
)

// Question is what the lifecycle knows of a drain, for the rule to be run on.
type Question struct {
	Hook   time.Time
	Policy drain.Policy
	// Observed holds what the control plane has said. The reading adds the counts.
	Observed drain.Observed
	// History is from the drain's last reading.
	History History
}

// Reading is the rule's decision, and all that it went by.
type Reading struct {
	Observed drain.Observed
	Decision drain.Decision
	History  History
}

// History is what one reading must pass to the next, to turn counters into the times of arrivals.
type History struct {
	byEnvoy, byFilter, rawTCP drain.Arrivals
	// LastRequest is when a request last arrived or was in flight, for the exit report. It is zero with none.
	LastRequest time.Duration
}

// Decide reads Envoy's own counters, and has the filter run the rule on those and its own.
// With no filter it runs the rule here.
func (r *Reader) Decide(ctx context.Context, q Question) Reading {
	// A slow Envoy must not push the release much past the deadline.
	untilDeadline := q.Policy.Deadline(q.Observed.Grace) - time.Since(q.Hook)
	timeout := min(CountTimeout, max(untilDeadline, 100*time.Millisecond))
	counting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	counts := r.countByEnvoy(counting)
	now := time.Since(q.Hook)
	reading := r.observe(q, counts, now)

	decided := false
	if r.Filter.Status() == wasm.On {
		asking, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		decided = r.decideInFilter(asking, q.Policy, &reading, now)
	}
	if !decided {
		reading.Observed.LastArrival = max(reading.Observed.LastArrival, reading.History.byEnvoy.Last)
		reading.Decision = drain.Decide(q.Policy, reading.Observed, now)
	}
	if counts.Known && reading.Observed.Requests > 0 {
		reading.History.LastRequest = now
	}
	return reading
}

// observe adds Envoy's own counts to what the lifecycle knows.
func (r *Reader) observe(q Question, counts Counts, now time.Duration) Reading {
	state := r.Envoy()
	history := q.History
	if counts.Known && state.Running {
		arrivals := counts.Stats[envoy.StatArrivals]
		if history.byEnvoy.Source != 0 && arrivals > history.byEnvoy.Count {
			history.LastRequest = now
		}
		history.byEnvoy = history.byEnvoy.Saw(state.Starts, arrivals, now)
		history.rawTCP = history.rawTCP.Saw(state.Starts, counts.Stats[envoy.StatTCPStarted], now)
	}
	// An earlier Envoy took its record of outside callers with it.
	knowsAllCallers := state.Running && state.Starts == 1 && !r.Restarted

	o := q.Observed
	o.Counted = counts.Known
	o.Requests = counts.Requests
	o.Streams = counts.Streams
	o.LastArrival = history.rawTCP.Last
	o.Gate = drain.NoGate
	o.Private = o.Private && knowsAllCallers && !counts.SawOutside()
	return Reading{Observed: o, History: history}
}

// decideInFilter completes a reading with the filter's counts and decision. It is false if the filter gave none.
func (r *Reader) decideInFilter(ctx context.Context, policy drain.Policy, reading *Reading, now time.Duration) bool {
	question := filterapi.Question{
		Op:       filterapi.Decide,
		Now:      now,
		Policy:   policy,
		Observed: reading.Observed,
		Arrivals: reading.History.byFilter,
	}
	question.Observed.Gate = drain.GateOpen
	if r.Filter.GateIs(true) {
		question.Observed.Gate = drain.GateClosed
	}
	answer, err := r.Filter.Ask(ctx, question)
	if err != nil || r.Filter.Status() != wasm.On {
		reading.Observed.Counted = false // Envoy's counts are old by now
		return false
	}
	reading.Decision = answer.Decision
	reading.Observed = answer.Observed
	reading.History.byFilter = answer.Arrivals
	return true
}
