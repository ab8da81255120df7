package sidecar

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/exitreport"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy"
)

// report is a drain's exit report, which grows after the release.
type report struct {
	exit   exitreport.Exit
	logged bool
}

// sampleBeforeCut learns what is open shortly before the release would cut it off. Afterwards it is too late.
func (s *sidecar) sampleBeforeCut(ctx context.Context, t *tracker) {
	cause := t.decision.Cause
	near := t.decision.Until-time.Since(t.hook) < proxy.SampleTime+time.Second
	if near && cause != t.sampled && (cause == drain.Requests || cause == drain.Streams) {
		t.sampled = cause
		s.tasks.Go(func() { t.lastSample.Store(new(s.proxy.Open(ctx))) })
	}
}

// amendReport tells the control plane more of a drain that has been released and not undone.
func (s *sidecar) amendReport(p *progress, amend func(*exitreport.Exit)) {
	d := &s.drains
	d.edit(func() {
		if d.current == p {
			amend(&d.report.exit)
			s.link.Announce(&protocol.Leaving{Drain: p.number, Exit: new(d.report.exit)})
		}
	})
}

// noteAppExit keeps the first time at which the app is known to have ended. Ending is true when the sidecar is.
func (s *sidecar) noteAppExit(p *progress, listening, ending bool) {
	// An app may stop listening long before it ends. If it is kubelet's or our own, we are ended only after it.
	watched := s.injected() || len(s.command) > 0
	exited := !listening
	if watched {
		exited = ending || p.notDeleted && !listening
	}
	if !exited || s.gateway {
		return
	}
	s.amendReport(p, func(exit *exitreport.Exit) {
		if exit.AppExit == nil {
			exit.AppExit = new(seconds(time.Since(p.hook)))
		}
	})
}

// closeReport is for a sidecar that is about to end. The replicas get a moment to take its last word.
func (s *sidecar) closeReport(ctx context.Context) {
	if !s.drains.snapshot().released() {
		return
	}
	var whole bool
	s.drains.edit(func() { s.logReport(); whole = s.drains.report.exit.AppExit != nil })
	ctx, cancel := context.WithTimeout(ctx, lastWord)
	defer cancel()
	s.link.Changed.Until(ctx, func() bool {
		return !whole || !slices.ContainsFunc(s.link.View().Notices, func(n protocol.Update) bool { return !n.Recorded })
	})
}

// logReport writes the one line of the current drain. The caller holds the lock.
func (s *sidecar) logReport() {
	r := &s.drains.report
	if r.logged {
		return
	}
	r.logged = true
	orNone := func(at *float64) any {
		if at == nil {
			return "none"
		}
		return *at
	}
	exit, level, unfinished := r.exit, slog.LevelInfo, any("unknown")
	if exit.Unfinished != nil {
		unfinished = *exit.Unfinished
	}
	fields := []any{
		"hook", exit.Hook.UTC(), "unrouted", orNone(exit.Unrouted), "last_request", orNone(exit.LastRequest), "release", exit.Release,
		"app_exit", orNone(exit.AppExit), "reason", exit.Reason, "unfinished", unfinished, "streams", exit.Streams,
	}
	if exit.CutOff() {
		level, fields = slog.LevelWarn, append(fields, "open", exit.Open)
	}
	s.log.Log(context.Background(), level, "exit", fields...)
}
