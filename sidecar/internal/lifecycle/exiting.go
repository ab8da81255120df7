package lifecycle

import (
	"syscall"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/inflight"
)

const (
	// finalReportTimeout is the least time that an exiting sidecar gives the control plane to act on its last report.
	finalReportTimeout = 250 * time.Millisecond
	// recordTimeout is the most that it gives a slow replica to record its exit report, if SIGKILL leaves that time.
	recordTimeout = 2 * time.Second
	// reportMargin is how long before SIGKILL a sidecar stops waiting, so that its exit report is logged and sent.
	reportMargin = 2 * finalReportTimeout
	// turnBackQuietTime is how long the gate must turn nothing back before the sidecar exits. It is shorter than an
	// ejection, so a caller that has been quiet for that long will not call again at once.
	turnBackQuietTime = 500 * time.Millisecond
	// flushEvery is how often an ending sidecar checks whether all answers have been sent.
	flushEvery = 10 * time.Millisecond
)

func (s *State) stopRequested(e StopRequested, now time.Time) {
	s.Stopping = true
	s.StopSignal = syscall.SIGTERM
	if e.Quit {
		s.StopSignal = syscall.SIGQUIT
	}
	switch {
	case s.Config.App.ByKubelet:
		// Kubelet signals a native sidecar only when the app has exited, so there is nothing to drain.
		s.appExited(0, now)
	case s.Phase == Serving:
		s.beginDrain("", now)
		s.Drain.BySignal = true
	case s.Phase == Released:
		s.NextPoll = time.Time{}
	}
}

func (s *State) appExited(status int, now time.Time) {
	if s.Phase >= Exiting {
		return
	}
	if s.Phase == Draining {
		s.release(AppEnded, Sockets{}, now)
	}
	s.noteAppExit(now)
	s.beginExit(status, now)
}

func (s *State) beginExit(status int, now time.Time) {
	s.Phase = Exiting
	s.Stopping = true
	s.Ending = Ending{Limit: s.Drain.Kill().Add(-reportMargin), Status: status}
	s.NextPoll = time.Time{}
	s.abandonOwnHooks(now)
	if s.Drain.Number != 0 {
		return
	}
	// With no drain, callers do not know yet that the pod is leaving. Give them a moment to drop it.
	s.Ending.Limit = now.Add(s.Config.Grace)
	if !s.callersHaveHeard() {
		s.NextPoll = now.Add(finalReportTimeout)
	}
}

// abandonOwnHooks treats the containers' own hooks as ended, since the app has gone. Their calls are then answered.
func (s *State) abandonOwnHooks(now time.Time) {
	for _, hook := range s.OwnHooks {
		s.ownHookEnded(OwnHookEnded{hook.Drain, hook.Container}, now)
	}
}

// callersHaveHeard reports whether all callers have dropped a pod that exits without a drain. It is also true if no
// replica is connected to tell them.
func (s State) callersHaveHeard() bool {
	return s.Mesh.Replicas == 0 || s.Mesh.Verdict.Drain == protocol.NoDrain && s.Mesh.Verdict.Unrouted
}

func (s *State) flushChecked(e FlushChecked, now time.Time) {
	if s.Phase != Exiting || !s.Ending.FlushedAt.IsZero() {
		return
	}
	s.Drain.AllSent = s.Drain.AllSent || s.Drain.Exit != nil && !e.Unsent
	s.Drain.Outside.saw(e.Outside, now)
	s.Drain.Cut.sawAfterExit(e.Counts)
	// The report lacks every connection that came after the drain's last reading, even if that was before the release.
	if d := &s.Drain; d.Exit != nil && e.LastUntouched.After(d.Hook) && e.LastUntouched.After(d.Reading.LastUntouched) {
		d.LateSessions = true
	}
	// Outside requests that a strict pod has refused are no reason to stay, once its mesh callers have dropped it.
	hasNoCaller := e.MeshOnly && s.Drain.Verdict.Unrouted && !s.Drain.Verdict.StillDialled
	s.Ending.Staying = !hasNoCaller && s.stays(now)
	if isCalled := s.isStillCalled(e.Counts, now); isCalled || s.Ending.Staying {
		s.NextPoll = now.Add(stayEvery)
		return
	}
	s.NextPoll = now.Add(flushEvery)
	// Callers get a GOAWAY only in a drain, so without one they would never close. Even with one, some outside clients
	// keep an idle connection, as Go's does. They must not hold up a replacement that waits for this pod to go.
	hasMeshCallers := e.Counts.SawMesh() || s.Drain.Verdict.StillDialled
	delaysReplacement := s.Drain.Verdict.Last == drain.ReplacedAfterExit && !hasMeshCallers
	awaitsClose := e.AwaitsClose && s.Drain.Exit != nil && !delaysReplacement
	// If this reading timed out, the report would lack the count of requests that were cut off.
	awaitsCount := s.Drain.Cut.Known && !e.Counts.Known
	if e.Flushed && !awaitsClose && !awaitsCount || !now.Before(s.Ending.Limit) {
		s.Ending.FlushedAt = now
		s.NextPoll = s.Ending.recordBy()
		s.Ending.GaveUp = e.Unsent
		s.closeReport()
	}
}

// isStillCalled reports whether the gate is still turning back a mesh caller that has not learned of the exit, as when
// that caller's Envoy is compiling the filter. Exiting now could reset a request that is just arriving, which the
// caller cannot retry.
func (s *State) isStillCalled(counts inflight.Counts, now time.Time) bool {
	ending, verdict := &s.Ending, s.Drain.Verdict
	if counts.TurnedBack > ending.TurnedBack && (ending.TurnedBackKnown || !verdict.Unrouted) {
		ending.TurnedBackAt = now
	}
	ending.TurnedBack, ending.TurnedBackKnown = max(ending.TurnedBack, counts.TurnedBack), true
	// A Service's only pod does not wait: its callers have nowhere else to go, and its replacement may need it gone.
	return !verdict.Alone && now.Sub(ending.TurnedBackAt) < turnBackQuietTime && now.Before(ending.Limit)
}

// closeReportIfFlushed makes the report final for a drain that began after the flush, which otherwise does that.
func (s *State) closeReportIfFlushed() {
	if !s.Ending.FlushedAt.IsZero() {
		s.closeReport()
	}
}

// recordBy is when the sidecar stops waiting for the replicas to record its exit report.
func (e Ending) recordBy() time.Time {
	return e.FlushedAt.Add(min(max(e.Limit.Sub(e.FlushedAt), finalReportTimeout), recordTimeout))
}

// finishExit moves to Done once everything is sent, and the replicas have the final exit report or recordBy has passed.
func (s *State) finishExit(now time.Time) {
	if s.Ending.FlushedAt.IsZero() {
		return
	}
	hasNews := s.Drain.Exit != nil && s.Drain.Exit.AppExit != nil && s.Mesh.Replicas > 0 && !s.Mesh.Recorded
	if !hasNews || !now.Before(s.Ending.recordBy()) {
		s.Phase = Done
	}
}

func (s *State) forceQuit(now time.Time) {
	if s.Phase == Draining {
		s.release(Interrupted, Sockets{}, now)
	}
	if s.Phase < Exiting && s.Config.App.Child {
		s.Ending.Status = 128 + int(syscall.SIGINT)
	}
	s.abandonOwnHooks(now)
	s.closeReport()
	s.Stopping = true
	s.Ending.FlushedAt = now
	s.Phase = Done
}
