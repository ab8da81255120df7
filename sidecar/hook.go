package sidecar

import (
	"context"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
)

// serveHook is plain HTTP whatever else is TLS: kubelet takes a failed handshake for a release.
func (s *sidecar) serveHook(ctx context.Context, socket net.Listener) {
	routes := http.NewServeMux()
	// Any method, since an error would be an answer too.
	routes.HandleFunc(podspec.HookPath, func(w http.ResponseWriter, r *http.Request) { s.waitForDrain(ctx, w, r) })
	routes.HandleFunc("GET /ready", s.serveReady)
	routes.HandleFunc("GET /status", s.serveStatus)
	routes.HandleFunc("GET "+statusapi.WhyPath, func(w http.ResponseWriter, r *http.Request) { s.serveWhy(ctx, w, r) })
	routes.HandleFunc("GET "+podspec.ProbePath+"{index}", s.serveProbe)
	routes.Handle("GET /metrics", s.metrics.handler())
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	go server.Serve(socket) //nolint:errcheck // it ends with Close
	<-ctx.Done()
	// Hooks that have just been released get their answer.
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 100*time.Millisecond)
	defer cancel()
	_ = server.Shutdown(last)
	server.Close()
}

// waitForDrain answers at the release and never before, because kubelet takes any answer as one.
func (s *sidecar) waitForDrain(life context.Context, w http.ResponseWriter, r *http.Request) {
	container := r.URL.Query().Get(podspec.ContainerParameter)
	allowed := s.hasToken(r)
	if allowed {
		// The app may have restarted a moment ago, and then needs a drain of its own.
		if p := s.drains.snapshot(); p.released() && s.cameBack(p, s.drains.answered(container)) {
			s.undo(life, p)
		}
		s.beginDrain(life, "hook")
		s.drains.edit(func() { s.drains.hooked = true })
	}
	p := s.drains.awaitRelease(r.Context())
	if p == nil {
		return
	}
	if allowed {
		s.runOwnHook(life, container, p)
	}
	fmt.Fprintf(w, "released after %.3f s: %s\n", p.exit.Release, p.exit.Reason)
}

func (s *sidecar) hasToken(r *http.Request) bool {
	return s.hookToken == "" || subtle.ConstantTimeCompare([]byte(r.Header.Get(podspec.TokenHeader)), []byte(s.hookToken)) == 1
}

// serveReady fails for a drain only when nothing else would tell outside callers.
// A pod that is being deleted stays ready, because kube-proxy falls back only to those that do.
func (s *sidecar) serveReady(w http.ResponseWriter, _ *http.Request) {
	switch p := s.drains.snapshot(); {
	case !s.started.Load() && s.gateway:
		http.Error(w, "waiting for Envoy and the control plane", http.StatusServiceUnavailable)
	case !s.started.Load() || !s.proxy.State().Serving:
		http.Error(w, "waiting for Envoy", http.StatusServiceUnavailable)
	case s.isStrict() && time.Now().Unix() >= s.expiry.Load():
		http.Error(w, "waiting for a certificate", http.StatusServiceUnavailable)
	case p != nil && (s.pod == nil || p.notDeleted):
		http.Error(w, "leaving", http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ready")
	}
}
