package sidecar

import (
	"context"
	"sync"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/exitreport"
)

// drains holds the pod's state: serving, draining or released.
type drains struct {
	changed change.Signal

	mu sync.Mutex
	// current is nil while the pod serves.
	current *progress
	count   int
	// final is set once the sidecar is ending, when no drain is undone any more.
	final bool
	// hooked is set once the hook has been called in the current drain.
	hooked bool
	// ownHooks are by container.
	ownHooks map[string]*ownHook
	// report is the current drain's, from its release on.
	report report
}

// progress is a snapshot of one drain, not to be changed once it is published.
type progress struct {
	number     int
	hook       time.Time
	grace      time.Duration
	notDeleted bool
	// restarts is the containers' restart count at the hook, or -1 if it was unknown.
	restarts int32
	decision drain.Decision
	// lastCounted is the last decision that had counts to go by.
	lastCounted drain.Decision
	countedAt   time.Time
	// exit is nil until the release.
	exit *exitreport.Exit
	// app identifies the app's listening sockets at the release.
	app []uint32
}

func (p *progress) released() bool { return p != nil && p.exit != nil }

// wait is what to tell people. The rule holds on any unknown count, but one slow reading is not why a pod is still there.
func (p *progress) wait() drain.Decision {
	switch {
	case p.decision.Cause == "":
		return drain.Decision{Cause: drain.UnknownCount}
	case p.decision.Cause == drain.UnknownCount && time.Since(p.countedAt) < hiccup:
		return p.lastCounted
	}
	return p.decision
}

// kill is when the grace period ends.
func (p *progress) kill() time.Time { return p.hook.Add(p.grace) }

func (d *drains) snapshot() *progress {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.current
}

func (d *drains) edit(edit func()) {
	d.mu.Lock()
	edit()
	d.mu.Unlock()
	d.changed.Notify()
}

// awaitRelease waits for the current drain, or the next. It is nil if ctx ends first.
func (d *drains) awaitRelease(ctx context.Context) *progress {
	var p *progress
	if !d.changed.Until(ctx, func() bool { p = d.snapshot(); return p.released() }) {
		return nil
	}
	return p
}

// beginDrain starts a drain unless there is one. The drain does not depend on whoever began it.
func (s *sidecar) beginDrain(ctx context.Context, cause string) {
	d := &s.drains
	restarts, _ := s.podState()
	d.edit(func() {
		if d.current != nil {
			return
		}
		d.count++
		first := progress{number: d.count, hook: time.Now(), grace: s.grace, restarts: restarts}
		d.current, d.ownHooks, d.report = &first, map[string]*ownHook{}, report{}
		s.log.Info("draining", "cause", cause)
		s.tasks.Go(func() {
			if released := s.drain(ctx, first); released != nil {
				s.afterRelease(ctx, released)
			}
		})
	})
}
