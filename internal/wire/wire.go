// Package wire is all that the sidecar and the control plane share: the gRPC
// service that a pod attends, the descriptions that travel beside xDS, and what
// the injector hands to a sidecar. It imports no other package of lameduck's.
//
// Sidecars outlive control-plane versions. Messages are JSON, so fields may be
// added freely; any other change takes a new ProtocolVersion.
package wire

import "time"

// ProtocolVersion is what this build speaks. A control plane serves every version from OldestProtocol to it.
const (
	ProtocolVersion = 1
	OldestProtocol  = 1
)

// Report is a pod's whole state. It is sent to every replica, and again when it changes.
type Report struct {
	Protocol int    `json:"protocol"`
	Version  string `json:"version"`
	// Addresses are where the pod takes traffic. In Kubernetes its token says who it is instead.
	Addresses []string `json:"addresses,omitempty"`
	Leaving   *Leaving `json:"leaving,omitempty"`
	// Ports is nil until the pod knows whether it can have a certificate.
	Ports *PortsReport `json:"ports,omitempty"`
	// Name is for people. In Kubernetes the token's is used instead.
	Name string `json:"name,omitempty"`
	// Ejected are the endpoints that this caller has ejected in the last few seconds.
	Ejected []string `json:"ejected,omitempty"`
}

// PortsReport says how the pod's ports take mutual TLS.
type PortsReport struct {
	Accepts map[uint16]Acceptance `json:"accepts,omitempty"`
	// Changing, if not zero, asks for a notice with this number as Settled, once the callers know of Accepts.
	Changing int `json:"changing,omitempty"`
}

// Leaving is present from the hook until the drain is undone.
type Leaving struct {
	// Drain numbers the sidecar's drains.
	Drain int `json:"drain"`
	// MayHold is true while there is time to wait for a replacement.
	MayHold bool `json:"mayHold"`
	// Exit is present from the release on.
	Exit *Exit `json:"exit,omitempty"`
}

// Exit says how a drain ended. Times are seconds since the hook.
type Exit struct {
	Hook        time.Time `json:"hook"`
	Unrouted    *float64  `json:"unrouted,omitempty"`
	LastRequest *float64  `json:"lastRequest,omitempty"`
	Release     float64   `json:"release"`
	Reason      string    `json:"reason"`
	// Unfinished is nil when the count could not be read.
	Unfinished *int64 `json:"unfinished"`
	Streams    int64  `json:"streams"`
	// Open holds the oldest of those, never with their paths.
	Open []Exchange `json:"open,omitempty"`
	// AppExit is nil until the app is known to have ended.
	AppExit *float64 `json:"appExit,omitempty"`
	// Lingering names the containers that still run long after their SIGTERM.
	Lingering []string `json:"lingering,omitempty"`
}

// Notice is all that one replica knows of a pod. It is sent again when it changes.
type Notice struct {
	// Replicas are the addresses of all replicas, if this one knows them.
	Replicas []string `json:"replicas,omitempty"`
	// Roots are the CA certificates that the mesh trusts, in PEM.
	Roots   string  `json:"roots,omitempty"`
	TLS     TLSMode `json:"tls,omitempty"`
	Settled int     `json:"settled,omitempty"`
	// Names are the Services that list the pod, outside Kubernetes.
	Names []string `json:"names,omitempty"`
	// Ports are the pod's ports that Services point at.
	Ports map[uint16]Protocol `json:"ports,omitempty"`
	// Restarts is the sum of the app containers' restart counts.
	Restarts int32    `json:"restarts,omitempty"`
	Deleting bool     `json:"deleting,omitempty"`
	Verdict  *Verdict `json:"verdict,omitempty"`
	// Recorded is true once the replica has an Exit with its AppExit, so that the sidecar may end.
	Recorded bool `json:"recorded,omitempty"`
}

// Verdict answers a Leaving, for the replica's own callers.
type Verdict struct {
	Drain    int  `json:"drain"`
	Unrouted bool `json:"unrouted"`
	// Behind names some callers that have not acknowledged.
	Behind []string `json:"behind,omitempty"`
	Held   bool     `json:"held,omitempty"`
	// Exposed is true behind a NodePort or LoadBalancer Service.
	Exposed bool `json:"exposed,omitempty"`
	// Unsure is true when the replica's watches may have missed such a Service.
	Unsure bool `json:"unsure,omitempty"`
	// NotDeleted is true when a consistent read showed no deletionTimestamp.
	NotDeleted bool `json:"notDeleted,omitempty"`
	// GraceSeconds is the delete's own grace period, if it is known.
	GraceSeconds *int64 `json:"graceSeconds,omitempty"`
}
