// Package loss names the failures that lameduck itself answers or causes.
//
// Each is counted once: at the mesh caller, which sees them all, or else at the pod.
package loss

// Cause is why a request failed. It is a metric's label, and the value of Header.
type Cause string

// The causes.
const (
	// NoPod is for a request that no app was there to take.
	NoPod Cause = "no-pod"
	// WaitExpired is for one that waited for a pod in vain, or found the waiting room full.
	WaitExpired Cause = "wait-expired"
	// Reset is for one whose pod or app went away while it had the request.
	Reset Cause = "reset"
	// Gate is for one that leaving pods turned back until its attempts were used up.
	Gate Cause = "gate"
	// HandOff is for an outside request that neither the app nor a peer took.
	HandOff Cause = "hand-off"
	// Overloaded is for one that a sidecar had no memory for.
	Overloaded Cause = "overloaded"
	// Plaintext is for one that a pod under strict TLS refused.
	Plaintext Cause = "plaintext"
)

// Causes lists them.
func Causes() []Cause {
	return []Cause{NoPod, WaitExpired, Reset, Gate, HandOff, Overloaded, Plaintext}
}

// Header is on each answer that lameduck gives in an app's place, and holds the Cause.
const Header = "x-lameduck-failure"

// Unknown stands for a Service that the caller could not look up.
const Unknown = "unknown"

// MaxCounts bounds the Counts that one sidecar keeps. It adds further Services to Unknown.
const MaxCounts = 256

// Count is how many requests one sidecar has seen fail in one way.
type Count struct {
	// Service is the one that was called. It is empty for the pod's own outside callers.
	Service string `json:"service,omitempty"`
	Cause   Cause  `json:"cause"`
	Total   int64  `json:"total"`
	// Heard is the part of Total that a replica has had. A replica that starts later leaves it out, or it would report
	// old losses as new.
	Heard int64 `json:"heard,omitempty"`
}
