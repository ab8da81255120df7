package leave

// This file keeps what an ended session knew, in case its sidecar connects again.

import (
	"sync"
	"time"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/mesh"
)

const (
	// reconnectWithin is how long a sidecar has to come back before its last exit report is taken for final.
	reconnectWithin = 5 * time.Second
	// rememberLosses is how long its counts are kept. A sidecar that comes later says itself what was heard.
	rememberLosses = time.Hour
)

// absentees are by pod. The zero value is ready to use.
type absentees struct {
	mu    sync.Mutex
	byPod map[mesh.PodID]*absentee
}

type absentee struct {
	run     string
	counted map[lossKey]int64
	finish  *time.Timer
}

// add takes over from a session. Unless the same run of the sidecar comes back soon, it calls finish.
func (a *absentees) add(pod mesh.PodID, left *absentee, finish func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byPod == nil {
		a.byPod = map[mesh.PodID]*absentee{}
	}
	a.byPod[pod] = left
	keepFor := reconnectWithin
	if len(left.counted) > 0 {
		keepFor = rememberLosses
	}
	time.AfterFunc(keepFor, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.byPod[pod] == left {
			delete(a.byPod, pod)
		}
	})
	left.finish = time.AfterFunc(reconnectWithin, finish)
}

// resume returns the losses that were counted for a sidecar that has come back, or nil for any other.
func (a *absentees) resume(pod mesh.PodID, run string) map[lossKey]int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	left := a.byPod[pod]
	if left == nil || left.run != run {
		return nil
	}
	delete(a.byPod, pod)
	left.finish.Stop()
	return left.counted
}
