package sidecar

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/exitreport"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
)

func (s *sidecar) serveWhy(life context.Context, w http.ResponseWriter, r *http.Request) {
	why := s.why(life)
	if !s.maySeePaths(r) {
		why.Open, why.PathsHidden = exitreport.WithoutPaths(why.Open), true
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(why) // the caller has hung up
}

// maySeePaths knows a port-forward by its coming from loopback, and outside Kubernetes our own host too.
func (s *sidecar) maySeePaths(r *http.Request) bool {
	from, err := netip.ParseAddrPort(r.RemoteAddr)
	local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if err != nil || !ok {
		return false
	}
	return from.Addr().IsLoopback() || s.pod == nil && from.Addr().Unmap() == local.AddrPort().Addr().Unmap()
}

func (s *sidecar) why(ctx context.Context) statusapi.Why {
	var why statusapi.Why
	patience := hiccup
	if p := s.drains.snapshot(); p != nil && p.decision.Cause == drain.UnknownCount {
		patience = max(hiccup-time.Since(p.countedAt), readPatience)
	}
	counts := s.count(ctx, patience)
	if counts.Requests+counts.Streams > 0 {
		why.Open = s.proxy.Open(ctx)
		if fresh := s.count(ctx, readPatience); fresh.Counted {
			counts = fresh
		}
	}
	why.Status, why.Outside = s.status(counts), s.proxy.Outside()
	why.SawOutside = counts.stats[envoy.StatOutside]+counts.stats[envoy.StatTCPStarted] > 0 || len(why.Outside) > 0
	verdict := s.link.View().Verdict
	why.Exposed, why.Unsure, why.MeshOnly = verdict.Exposed, verdict.Unsure, s.policy().MeshOnly

	d := &s.drains
	d.mu.Lock()
	p, exit := d.current, d.report.exit
	for name, hook := range d.ownHooks {
		if hook.ended.IsZero() {
			why.InOwnHook = append(why.InOwnHook, name)
		}
	}
	d.mu.Unlock()
	slices.Sort(why.InOwnHook)

	switch {
	case p.released():
		why.Exit, why.Unsent, why.Left = &exit, s.unsent(counts), seconds(max(time.Until(p.kill()), 0))
		// Kubelet tells us when the app has ended, and so does an app that is our child.
		why.AppRunning = exit.AppExit == nil && (s.injected() || len(s.command) > 0 || s.appIsUp(ctx))
		if why.Signalled = seconds(time.Since(p.hook)) - exit.Release; !d.signalled().IsZero() {
			why.Signalled = seconds(time.Since(d.signalled()))
		}
	case p != nil:
		why.Left = seconds(max(p.wait().Until-time.Since(p.hook), 0))
	}
	return why
}
