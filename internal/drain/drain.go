// Package drain is the rule that ends a drain. Read Decide first: it is the heart of lameduck.
//
// The filter runs the rule inside Envoy, and the sidecar runs it when there is no filter.
// It is pure, and every time in it is a duration since the hook.
package drain

import "time"

// Gate is how the pod treats requests that arrive. In a drain it only moves forward, unless the pod is held.
type Gate int

// The states of the gate.
const (
	GateOpen Gate = iota
	// GateClosed turns mesh requests back, for their callers to try another pod.
	GateClosed
	// GateCutOff does so too. Outside requests go to a peer, or with none to the app, and no longer hold the drain.
	GateCutOff
)

// Last says whether a pod leaves its Services without a pod, and with no replacement to wait for.
type Last int

// The kinds of last pod.
const (
	NotLast Last = iota
	// ReplacedAfterExit has a replacement that cannot start until it has gone.
	ReplacedAfterExit
	// NotReplaced is scaled to zero, or its workload or namespace is deleted.
	NotReplaced
)

// Observed is all that is known of the pod at one moment.
type Observed struct {
	// Grace is when the pod is killed.
	Grace time.Duration

	// Counted is false when the counts could not be read.
	Counted           bool
	Requests, Streams int64
	// GRPC is how many of the Requests are gRPC calls.
	GRPC int64
	// Untouched counts the open connections that do not pass through Envoy. BusyUntouched are those that are in use.
	Untouched, BusyUntouched int64
	// RecentUntouched is true if such a connection was made in the quiet period before the hook, or since.
	RecentUntouched bool
	// Latecomers came after the cut-off. They are not among the Requests, and hold nothing.
	Latecomers  int64
	LastArrival time.Duration
	// Longest is how long the longest of the pod's recent requests took.
	Longest time.Duration
	// SawOutside is true when the pod has had an outside caller, or may have.
	SawOutside bool
	// Gate is the state that is known to be in effect. Filter is true when the filter keeps it, and not only routes.
	Gate   Gate
	Filter bool

	// Unrouted is true when every mesh caller is known to have dropped the pod.
	Unrouted   bool
	UnroutedAt time.Duration
	// Held is true while the pod stays routed as one of a Service's last pods.
	Held bool
	// Private is true when the pod is known to be behind no NodePort or LoadBalancer Service.
	Private bool
	// StillDialled is true when an ingress controller goes on calling it, although it is unrouted.
	StillDialled bool
	// Alone is true when one of its Services had no other pod, as far as the pod last knew.
	Alone bool
	Last  Last
	// HasPeer is true when another pod can be reached that would take its outside requests.
	HasPeer bool
}

// Cause is what a drain waits for, or why it ended.
type Cause string

// Those of the first group can end a drain; the rest can only hold one.
const (
	Settle      Cause = "settle"
	Guard       Cause = "guard"
	QuietPeriod Cause = "quiet-period"
	// LastPod, OwnHook and HandOff end the wait for outside callers early, whether or not they have stopped.
	LastPod  Cause = "last-pod"
	OwnHook  Cause = "own-hook"
	HandOff  Cause = "hand-off"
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
	// Gate is how far the gate should be closed by now.
	Gate  Gate
	Cause Cause
	// Until is when the Cause ends by itself if nothing changes.
	Until time.Duration
}

// Decide releases when no request is in flight and the pod's wait has passed since the hook, the last arrival and
// being unrouted. The deadline overrides everything. An open gate is closed first, because a caller's workers may
// still send after its acknowledgement.
func Decide(p Policy, o Observed, now time.Duration) Decision {
	deadline := p.Deadline(o.Grace)
	gate := p.gate(o, now)
	hold := func(cause Cause, until time.Duration) Decision {
		return Decision{Gate: gate, Cause: cause, Until: min(until, deadline)}
	}
	wait, quietAt := p.wait(o)
	switch {
	case now >= deadline:
		return Decision{Release: true, Gate: max(gate, GateClosed), Cause: Deadline, Until: deadline}
	case !o.Counted:
		return hold(UnknownCount, deadline)
	case o.Requests > o.GRPC:
		return hold(Requests, deadline)
	case o.GRPC > 0 && now < p.GRPCUntil(o.Grace):
		return hold(Requests, p.GRPCUntil(o.Grace))
	case o.Held:
		return hold(Replacement, p.HoldUntil(o.Grace))
	case o.BusyUntouched > 0 && now < p.StreamWait:
		// It may hold a query, so neither a last pod nor the app's own time cuts this short.
		return hold(Streams, p.StreamWait)
	case o.Streams > 0 && now < p.streamsUntil(o):
		return hold(Streams, p.streamsUntil(o))
	case now < p.MinDrain && p.MinDrain > quietAt:
		return hold(MinDrain, p.MinDrain)
	case now < quietAt:
		return hold(wait, quietAt)
	case o.Gate == GateOpen, o.HasPeer && o.Gate < gate:
		return Decision{Gate: max(gate, GateClosed), Cause: ClosingGate, Until: now}
	}
	return Decision{Release: true, Gate: max(gate, GateClosed), Cause: wait, Until: now}
}

// ClosesIdle reports whether it is time to close idle connections. An outside caller that took one from its pool after
// the release would find no app behind it. Until the wait is nearly over, a close could only race with a request.
func (p Policy) ClosesIdle(o Observed, now time.Duration) bool {
	// Envoy closes a connection when it has been idle for a second, and takes a moment to hear that it should.
	const lead = 1500 * time.Millisecond
	_, quietAt := p.wait(o)
	releaseAt := min(max(quietAt, p.MinDrain), p.Deadline(o.Grace))
	return o.Counted && o.SawOutside && !o.Held && now >= releaseAt-lead
}

// wait names the wait that applies to the pod, and says when it ends.
func (p Policy) wait(o Observed) (Cause, time.Duration) {
	// Without the filter, nothing proves that every worker has closed the gate, so no wait is under guard.
	// Nor is any with an untouched connection open, since only time shows that it is idle.
	var least time.Duration
	if !o.Filter || o.Untouched > 0 {
		least = p.Guard
	}
	cutCause, cutAt := p.cutOff(o)
	sinceUnrouted := max(o.LastArrival, o.UnroutedAt)
	// Kube-proxy acknowledges nothing, so whoever makes untouched connections is an outside caller.
	hasNoCaller := o.Unrouted && p.MeshOnly && !o.StillDialled && !o.RecentUntouched
	switch quietAt := o.LastArrival + max(p.QuietPeriod, least); {
	case hasNoCaller && least == 0 && o.Filter:
		return Settle, min(sinceUnrouted+p.Settle, cutAt)
	case hasNoCaller:
		return Guard, min(sinceUnrouted+max(p.Settle, least), cutAt)
	case o.Unrouted && o.Private && !o.SawOutside && !o.RecentUntouched:
		return Guard, min(sinceUnrouted+p.Guard, cutAt)
	case cutCause == HandOff && quietAt < cutAt+time.Second:
		// By default the two fall together, and a pod that nobody has called did not leave for the sake of a hand-off.
		return QuietPeriod, min(quietAt, cutAt)
	case cutAt < quietAt && cutCause != Deadline:
		return cutCause, cutAt
	default:
		return QuietPeriod, quietAt
	}
}

// cutOff is when the pod stops waiting for outside callers that keep sending, and why.
//
// A last pod's outside callers have nowhere else to go, and may never stop. If no replacement is
// wanted they get one quiet period, since a load balancer may still be moving to another Service.
func (p Policy) cutOff(o Observed) (Cause, time.Duration) {
	cause := Deadline
	at := p.Deadline(o.Grace)
	if ownHookAt := p.ownHookAt(o.Grace); ownHookAt < at {
		cause = OwnHook
		at = ownHookAt
	}
	if handOffAt := p.GRPCUntil(o.Grace); o.HasPeer && handOffAt < at {
		cause = HandOff
		at = handOffAt
	}
	if lastPodAt := p.lastPodAt(o.Last, o.SawOutside); o.Last != NotLast && lastPodAt < at {
		cause = LastPod
		at = lastPodAt
	}
	return cause, at
}

// lastPodAt is how long a last pod waits for outside callers, or for streams, given whether it has had any.
func (p Policy) lastPodAt(last Last, hadAny bool) time.Duration {
	if last == NotReplaced && hadAny {
		return max(p.QuietPeriod, p.Guard, p.MinDrain)
	}
	return max(p.Guard, p.MinDrain)
}

// streamsUntil is when streams stop holding the drain.
func (p Policy) streamsUntil(o Observed) time.Duration {
	until := min(p.StreamWait, p.GRPCUntil(o.Grace))
	if o.Last != NotLast {
		return min(until, p.lastPodAt(o.Last, true))
	}
	return until
}

// gate says how far the gate must be closed while the drain still waits.
func (p Policy) gate(o Observed, now time.Duration) Gate {
	_, cutAt := p.cutOff(o)
	// Callers that never heard of the exit must be turned away in time for their requests to end.
	lastCall := min(
		p.Deadline(o.Grace)-max(p.CleanupFor(o.Grace), 2*o.Longest),
		p.ownHookAt(o.Grace)-2*o.Longest,
	)
	switch {
	case o.Held:
		return GateOpen
	case now >= cutAt:
		return GateCutOff
	case o.Last != NotLast, o.Unrouted && o.Alone:
		// Its callers now fall back to the ClusterIP, and kube-proxy leads them back here.
		return GateClosed
	case now >= lastCall && !o.Alone:
		return GateClosed
	}
	return GateOpen
}
