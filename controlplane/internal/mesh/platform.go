package mesh

import (
	"context"

	"github.com/lameduck-mesh/lameduck/internal/exitreport"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// Platform is what the pods run on: Kubernetes, or hosts that a file lists.
type Platform interface {
	// Identify says who is calling, or refuses with a gRPC status.
	Identify(ctx context.Context) (Caller, error)
	// Problem is why the mesh may be out of date, or empty.
	Problem() string
	// WatchAge is the seconds for which it may have missed something, or nil if it has no watch.
	WatchAge() *float64
}

// Caller is a pod that has been identified.
type Caller interface {
	// Name is for people. It is empty if only the caller can say.
	Name() string
	// Identity is what its certificate may say, or empty if it may have none.
	Identity() string
	// Own returns the pods that the caller may speak for, given the addresses that it claims.
	Own(addresses []string) []PodID
	// Follow calls wake, which must not block, when Facts may have changed, until ctx ends.
	Follow(ctx context.Context, wake func())
	Facts() Facts
	// Departure finds out, by consistent reads, why the pod is leaving.
	Departure(ctx context.Context) Departure
	// Record keeps an exit where it outlives the pod.
	Record(ctx context.Context, exit exitreport.Exit)
}

// Facts are what the platform's watches say of a pod.
type Facts struct {
	// Unsure is true when they may have missed something.
	Unsure   bool
	Replicas []string
	Restarts int32
	Deleting bool
	TLS      routing.TLSMode
}

// Departure is why a pod is leaving. Its zero value is a delete of which nothing more is known.
type Departure struct {
	// Unread is true when it is worth asking again.
	Unread       bool
	NotDeleted   bool
	GraceSeconds *int64
	// Replaced is true when the pod's workload wants another in its place, and will start it without waiting.
	Replaced bool
}
