// Package protocol is what a sidecar and the control plane say to each other, beside xDS.
//
// A sidecar keeps one session open to every replica. It sends a Report whenever its state changes, and the
// replica sends an Update whenever what it knows of the pod changes.
//
// Sidecars outlive control-plane versions. Messages are JSON, so fields may be
// added freely; any other change takes a new Version.
package protocol

import (
	"github.com/lameduck-mesh/lameduck/internal/exitreport"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// Version is what this build speaks. A control plane serves every version from OldestVersion to it.
const (
	Version       = 1
	OldestVersion = 1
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
	Accepts map[uint16]routing.Acceptance `json:"accepts,omitempty"`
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
	Exit *exitreport.Exit `json:"exit,omitempty"`
}

// Update is all that one replica knows of a pod. It is sent again when it changes.
type Update struct {
	// Replicas are the addresses of all replicas, if this one knows them.
	Replicas []string `json:"replicas,omitempty"`
	// Roots are the CA certificates that the mesh trusts, in PEM.
	Roots   string          `json:"roots,omitempty"`
	TLS     routing.TLSMode `json:"tls,omitempty"`
	Settled int             `json:"settled,omitempty"`
	// Names are the Services that list the pod, outside Kubernetes.
	Names []string `json:"names,omitempty"`
	// Ports are the pod's ports that Services point at.
	Ports map[uint16]routing.Protocol `json:"ports,omitempty"`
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

// SignRequest holds a pod's public key, as PKIX. The identity comes from its token alone.
type SignRequest struct {
	PublicKey []byte `json:"publicKey"`
}

// SignResponse holds its certificate chain, in PEM.
type SignResponse struct {
	Chain string `json:"chain"`
}
