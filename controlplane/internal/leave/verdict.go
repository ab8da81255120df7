// Package leave tells a leaving pod when its callers have dropped it.
//
// Each sidecar keeps one session open to this replica. The session passes the pod's reports to the mesh, and sends
// back an update whenever the pod's view would change. The decisions are the pure functions Intent and Verdict.
package leave

import (
	"github.com/lameduck-mesh/lameduck/controlplane/internal/mesh"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
)

// Departure is why a pod is leaving. Its zero value is a delete of which nothing more is known.
type Departure struct {
	// ReadFailed is true when the API server did not answer, so that it is worth asking again.
	ReadFailed bool
	// NotDeleted is true when the hook was called for another reason, such as a failed liveness probe.
	NotDeleted bool
	// GraceSeconds is the delete's own grace period, or nil.
	GraceSeconds *int64
	// Replaced is true when the pod's workload wants another in its place, and will start it without waiting.
	Replaced bool
}

// merge returns the departure after a later read. The first answer about the delete stands, because kubelet does not
// change the time of a hook that is running.
func (d Departure) merge(later Departure) Departure {
	if d.ReadFailed {
		return later
	}
	d.Replaced = later.Replaced
	return d
}

// Intent says how the mesh should treat a leaving pod. Departure is nil until it has been read. Until then a last
// pod stays routed, as a replacement may be coming; callers drop any other pod at once.
func Intent(leaving protocol.Leaving, departure *Departure) mesh.Intent {
	if leaving.MayHold && (departure == nil || departure.Replaced) {
		return mesh.LeavingIfReplaced
	}
	return mesh.Leaving
}

// Evidence is what one replica knows of a leaving pod.
type Evidence struct {
	Drain   int
	Routing mesh.RoutingStatus
	// Lagging names callers that have not acknowledged the revisions in Routing.DroppedAt.
	Lagging []string
	// Departure is nil until the first read has ended.
	Departure *Departure
	// Unsure is true when the replica's watches may have missed something.
	Unsure bool
}

// Verdict answers a leaving pod. It fails closed: the pod is unrouted only when all of these hold.
//
//   - The mesh has acted on this session's reports. It has not if another session has taken the pod over.
//   - No Service routes to the pod. That includes a pod that is in no Service.
//   - Every caller has acknowledged that.
//   - The departure has been read. Before that, neither the pod's deadline nor its hold as a last pod is decided.
func Verdict(e Evidence) protocol.Verdict {
	verdict := protocol.Verdict{Drain: e.Drain, Exposed: e.Routing.Exposed, Unsure: e.Unsure}
	// A sidecar takes the first value that it hears of these as final, so they are never guessed.
	if e.Departure != nil {
		verdict.NotDeleted = e.Departure.NotDeleted
		verdict.GraceSeconds = e.Departure.GraceSeconds
	}
	switch {
	case !e.Routing.Known:
		verdict.Unsure = true
	case e.Routing.Routed:
		verdict.Held = true
	case len(e.Lagging) > 0:
		verdict.Behind = e.Lagging
	case e.Departure != nil:
		verdict.Unrouted = true
	}
	return verdict
}
