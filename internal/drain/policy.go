package drain

import "time"

// grpcKeeps is the most of the app's own grace period that is kept from gRPC calls and streams.
const grpcKeeps = 30 * time.Second

// Policy is what the pod's owner has set.
type Policy struct {
	Settle, Guard, QuietPeriod time.Duration
	MinDrain, StreamWait       time.Duration
	// Cleanup is the end of the grace period that is kept for the app. Zero derives it.
	Cleanup time.Duration
	// MeshOnly is true when only mesh callers call the pod.
	MeshOnly bool

	// AppGrace is an injected pod's grace period before the injector added to it. It is zero for other pods.
	AppGrace time.Duration
	// HasOwnHook is true when the app has a preStop hook of its own, which runs after the drain.
	HasOwnHook bool
}

// AddedGrace is what the injector adds to a pod's grace period: the longest wait, in whole seconds.
func (p Policy) AddedGrace() time.Duration {
	return (max(p.QuietPeriod, p.MinDrain) + time.Second - 1).Truncate(time.Second)
}

// CleanupFor is how much of the grace period is kept for the app's SIGTERM, whatever is in flight.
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

// HoldUntil is when a last pod stops waiting for its replacement, so that
// a drain still fits before the deadline, and the app's own hook after it.
func (p Policy) HoldUntil(grace time.Duration) time.Duration {
	return min(max(p.Deadline(grace)-p.CleanupFor(grace)-p.Guard, 0), p.ownHookAt(grace))
}

// GRPCUntil is when gRPC calls stop holding the drain. One may be a watch that ends only at the app's SIGTERM.
func (p Policy) GRPCUntil(grace time.Duration) time.Duration {
	return p.leavingAppWith(min(p.AppGrace, grpcKeeps), grace)
}

// ownHookAt is when an app's own hook must begin, to have all the time that it had without lameduck.
// It may be what tells outside callers to stop.
func (p Policy) ownHookAt(grace time.Duration) time.Duration {
	if !p.HasOwnHook {
		return p.Deadline(grace)
	}
	return p.leavingAppWith(p.AppGrace, grace)
}

// leavingAppWith is the time at which a wait must end for the app to keep some time before the kill.
// A delete may shorten the grace period below what the injector gave it, and then the drain keeps up to half.
func (p Policy) leavingAppWith(kept, grace time.Duration) time.Duration {
	if p.AppGrace == 0 || p.Cleanup > 0 {
		return p.Deadline(grace)
	}
	return min(max(grace-kept, min(grace/2, p.AddedGrace())), p.Deadline(grace))
}
