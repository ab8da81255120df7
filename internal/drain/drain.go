// Package drain is the rule that ends a drain. Read Decide first: it is the heart of lameduck.
//
// The filter runs the rule inside Envoy, and the sidecar runs it when there is no filter.
// It is pure, and every time in it is a duration since the hook.
package drain

import "time"

// Policy is what the pod's owner has set.
type Policy struct {
	Settle, Guard, QuietPeriod time.Duration
	MinDrain, StreamWait       time.Duration
	// Cleanup is the end of the grace period that is kept for the app. Zero derives it.
	Cleanup time.Duration
	// MeshOnly is true when only mesh callers call the pod.
	MeshOnly bool
}

// Gate is the state of the filter's gate, which turns mesh requests back.
type Gate int

// The states of the gate. There is none unless the filter runs on every worker.
const (
	NoGate Gate = iota
	GateOpen
	GateClosed
)

// Observed is all that is known of the pod at one moment.
type Observed struct {
	// Grace is when the pod is killed.
	Grace time.Duration

	// Counted is false when Requests and Streams could not be read.
	Counted           bool
	Requests, Streams int64
	LastArrival       time.Duration
	Gate              Gate

	// Unrouted is true when every mesh caller is known to have dropped the pod.
	Unrouted   bool
	UnroutedAt time.Duration
	// Held is true while the pod stays routed as one of a Service's last pods.
	Held bool
	// Private is true when the pod is known to be behind no NodePort or
	// LoadBalancer Service, and to have had no outside caller.
	Private bool
}

// Cause is what a drain waits for, or why it ended.
type Cause string

// Those of the first group can end a drain; the rest can only hold one.
const (
	Settle      Cause = "settle"
	Guard       Cause = "guard"
	QuietPeriod Cause = "quiet-period"
	// LastPod and OwnHook end the wait for outside callers early, whether or not they have stopped.
	LastPod  Cause = "last-pod"
	OwnHook  Cause = "own-hook"
	Deadline Cause = "deadline"

	UnknownCount Cause = "unknown-count"
	Requests     Cause = "requests"
	Streams      Cause = "streams"
	Replacement  Cause = "replacement"
	MinDrain     Cause = "min-drain"
	ClosingGate  Cause = "gate"
)

// Decision is the rule's answer.
type Decision struct {
	Release bool
	// CloseGate asks for the gate to be closed, the counts to be read again and a new decision.
	CloseGate bool
	Cause     Cause
	// Until is when the Cause ends by itself if nothing changes.
	Until time.Duration
}

// Decide releases when no request is in flight and the pod's wait has passed
// since the hook, the last arrival and being unrouted. The deadline overrides
// everything. An open gate is closed first, because a caller's workers may
// still send after its acknowledgement.
func Decide(p Policy, o Observed, now time.Duration) Decision {
	deadline := p.Deadline(o.Grace)
	open := o.Gate == GateOpen
	if now >= deadline {
		return Decision{Release: true, CloseGate: open, Cause: Deadline, Until: deadline}
	}
	// Callers that never heard of the exit must be turned away in time for their requests to end.
	lastCall := open && now >= deadline-p.CleanupFor(o.Grace)
	hold := func(cause Cause, until time.Duration) Decision {
		return Decision{CloseGate: lastCall, Cause: cause, Until: min(until, deadline)}
	}
	wait, quietAt := p.wait(o)
	switch {
	case !o.Counted:
		return hold(UnknownCount, deadline)
	case o.Requests > 0:
		return hold(Requests, deadline)
	case o.Held:
		return hold(Replacement, p.HoldUntil(o.Grace))
	case o.Streams > 0 && now < p.StreamWait:
		return hold(Streams, p.StreamWait)
	case now < p.MinDrain && p.MinDrain > quietAt:
		return hold(MinDrain, p.MinDrain)
	case now < quietAt:
		return hold(wait, quietAt)
	case open:
		return Decision{CloseGate: true, Cause: ClosingGate, Until: now}
	}
	return Decision{Release: true, Cause: wait, Until: now}
}

// wait names the wait that applies to the pod, and says when it ends.
func (p Policy) wait(o Observed) (Cause, time.Duration) {
	// With no gate, a request that a caller's worker still sends cannot be turned back, so no wait is under guard.
	var least time.Duration
	if o.Gate == NoGate {
		least = p.Guard
	}
	sinceUnrouted := max(o.LastArrival, o.UnroutedAt)
	switch {
	case o.Unrouted && p.MeshOnly && o.Gate != NoGate:
		return Settle, sinceUnrouted + p.Settle
	case o.Unrouted && p.MeshOnly:
		return Guard, sinceUnrouted + max(p.Settle, least)
	case o.Unrouted && o.Private:
		return Guard, sinceUnrouted + p.Guard
	default:
		return QuietPeriod, o.LastArrival + max(p.QuietPeriod, least)
	}
}

// CleanupFor is how much of the grace period is kept for the app's SIGTERM.
func (p Policy) CleanupFor(grace time.Duration) time.Duration {
	if p.Cleanup > 0 {
		return p.Cleanup
	}
	return min(max(grace/6, time.Second), 5*time.Second)
}

// Deadline is the latest release.
func (p Policy) Deadline(grace time.Duration) time.Duration {
	return max(grace-p.CleanupFor(grace), 0)
}

// HoldUntil is when a last pod stops waiting for its replacement, so that a
// drain still fits before the deadline.
func (p Policy) HoldUntil(grace time.Duration) time.Duration {
	return max(p.Deadline(grace)-p.CleanupFor(grace)-p.Guard, 0)
}

// Arrivals turns readings of a counter into the time of the last arrival.
type Arrivals struct {
	// Source tells counters apart. One that has replaced another may have missed arrivals.
	Source int64
	Count  int64
	Last   time.Duration
}

// Saw takes a reading. A change counts as an arrival now, which errs towards waiting.
func (a Arrivals) Saw(source, count int64, now time.Duration) Arrivals {
	if source == a.Source && count == a.Count {
		return a
	}
	return Arrivals{Source: source, Count: count, Last: now}
}
