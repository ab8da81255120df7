package sidecar

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/exitreport"
	"github.com/lameduck-mesh/lameduck/internal/filterapi"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/sockets"
)

const (
	lookEvery = 100 * time.Millisecond
	// killSlack is the longest that kubelet takes, past the grace period, to end a deleted pod's sidecar.
	killSlack = 10 * time.Second
)

// afterRelease closes idle connections, and undoes the drain if the app comes back.
func (s *sidecar) afterRelease(ctx context.Context, p *progress) {
	closing, wasDown, reported := false, false, false
	for {
		// Envoy takes a connection for idle while a slow reader still has the end of its answer to get.
		unsent := !closing && s.unsent(s.count(ctx, readPatience))
		isCurrent := false
		s.drains.edit(func() {
			if isCurrent = s.drains.current == p; isCurrent && !closing && !unsent {
				closing = true
				s.proxy.SetPosture(proxy.Closing)
			}
		})
		if !isCurrent {
			return
		}
		up := s.appIsUp(ctx)
		if s.cameBack(p, wasDown && up) && s.undo(ctx, p) {
			return
		}
		if !wasDown {
			s.noteAppExit(p, up, false)
		}
		wasDown = wasDown || !up
		reported = reported || s.reportLingering(p)
		if !change.Sleep(ctx, lookEvery, nil) {
			return
		}
	}
}

// cameBack reports whether the hook was for a restart, which has happened. Each sign covers for the others.
func (s *sidecar) cameBack(p *progress, upAgain bool) bool {
	restarts, deleting := s.podState()
	switch {
	case deleting:
		return false
	case upAgain, p.restarts >= 0 && restarts > p.restarts:
		return true
	case s.injected() && time.Since(p.hook) > s.grace+killSlack:
		return true
	}
	return slices.ContainsFunc(s.appListeners(), func(inode uint32) bool { return !slices.Contains(p.app, inode) })
}

// podState is what the control plane knows. The restart count is -1 if none can be reached.
func (s *sidecar) podState() (restarts int32, deleting bool) {
	restarts = -1
	for _, notice := range s.link.View().Notices {
		restarts, deleting = max(restarts, notice.Restarts), deleting || notice.Deleting
	}
	return restarts, deleting
}

// undo makes the pod serve again, unless the sidecar is ending or the gate cannot be opened yet.
func (s *sidecar) undo(ctx context.Context, p *progress) (done bool) {
	d := &s.drains
	d.edit(func() {
		if done = d.current != p; done || d.final {
			return
		}
		s.proxy.SetPosture(proxy.Open)
		// A failed filter may still keep its gate on other workers, until it is loaded again.
		if s.proxy.State().Filter == proxy.FilterOn {
			ctx, cancel := context.WithTimeout(ctx, readPatience)
			defer cancel()
			if _, err := s.proxy.Ask(ctx, filterapi.Question{Op: filterapi.OpenGate}); err != nil {
				return
			}
		}
		s.link.Announce(nil)
		s.logReport()
		d.current, d.hooked, done = nil, false, true
		s.log.Info("the app has restarted; serving again")
	})
	return done
}

// reportLingering names, once, the containers that seem to ignore their SIGTERM.
// One that shuts down stops listening first; one with no port gets until the kill is near.
func (s *sidecar) reportLingering(p *progress) bool {
	signalled := s.drains.signalled()
	if p.notDeleted || signalled.IsZero() {
		return false
	}
	waited, left := time.Since(signalled), p.kill().Sub(signalled)
	if waited < min(5*time.Second, left/2) {
		return false
	}
	var listening, portless []string
	for _, container := range s.pod.Containers {
		var at []netip.AddrPort
		for _, port := range container.Ports {
			at = append(at, netip.AddrPortFrom(netip.IPv4Unspecified(), port))
		}
		if inodes, _ := sockets.Listeners(at); len(inodes) > 0 {
			listening = append(listening, container.Name)
		} else if len(at) == 0 {
			portless = append(portless, container.Name)
		}
	}
	lingering := listening
	if len(listening) == 0 && waited >= min(10*time.Second, left/2) {
		lingering = portless
	}
	if len(lingering) == 0 {
		return false
	}
	s.log.Warn("the app still runs after its SIGTERM", "containers", lingering, "seconds", int(waited.Seconds()))
	s.amendReport(p, func(exit *exitreport.Exit) { exit.Lingering = lingering })
	return true
}
