package sidecar

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
)

// ownHook is one container's turn after the release.
type ownHook struct {
	done chan struct{}
	// ended is when kubelet got its answer, and so when it sent SIGTERM. It is zero until then.
	ended time.Time
}

// runOwnHook runs a container's own preStop hook, once in a drain.
func (s *sidecar) runOwnHook(ctx context.Context, name string, p *progress) {
	if s.pod == nil {
		return
	}
	index := slices.IndexFunc(s.pod.Containers, func(c podspec.Container) bool { return c.Name == name })
	if index < 0 {
		return
	}
	mine := &ownHook{done: make(chan struct{})}
	var running *ownHook
	s.drains.edit(func() {
		if running = s.drains.ownHooks[name]; running == nil {
			s.drains.ownHooks[name] = mine
		}
	})
	if running != nil {
		<-running.done
		return
	}
	defer close(mine.done)
	defer s.drains.edit(func() { mine.ended = time.Now() })
	if action := s.pod.Containers[index].PreStop; action != nil {
		// It gets its turn even after a release at the deadline, and still leaves the app time for its SIGTERM.
		ctx, cancel := context.WithDeadline(ctx, p.kill().Add(-s.Policy.CleanupFor(p.grace)/2))
		defer cancel()
		if err := s.perform(ctx, *action, "kube-lifecycle/lameduck"); err != nil {
			s.log.Warn("a container's own preStop hook failed", "container", name, "cause", err)
		}
	}
}

// answered reports whether a container has had its release. If it calls again, it has restarted.
func (d *drains) answered(container string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	hook := d.ownHooks[container]
	return hook != nil && !hook.ended.IsZero()
}

// signalled is when the last container got its SIGTERM. It is zero while one is still in its hook.
func (d *drains) signalled() (last time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, hook := range d.ownHooks {
		if hook.ended.IsZero() {
			return time.Time{}
		}
		if hook.ended.After(last) {
			last = hook.ended
		}
	}
	return last
}

// serveProbe runs a probe or a hook that the pod declares, and that would mislead if it went through Envoy.
// It gives only the outcome, as anyone may run a probe.
func (s *sidecar) serveProbe(w http.ResponseWriter, r *http.Request) {
	index, err := strconv.Atoi(r.PathValue("index"))
	if err != nil || s.pod == nil || index < 0 || index >= len(s.pod.Probes) || s.pod.Probes[index].IsHook && !s.hasToken(r) {
		http.NotFound(w, r)
		return
	}
	if err := s.perform(r.Context(), s.pod.Probes[index], r.UserAgent()); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}

// perform does what kubelet would have.
func (s *sidecar) perform(ctx context.Context, action podspec.Action, agent string) error {
	if action.Port == 0 {
		change.Sleep(ctx, time.Duration(action.SleepSeconds)*time.Second, nil)
		return nil
	}
	host := action.Host
	if host == "" {
		host = s.podIPs[0].String()
	}
	address := net.JoinHostPort(host, strconv.Itoa(int(action.Port)))
	if action.Scheme == "" {
		conn, err := s.dialApp(ctx, "tcp", address)
		if err == nil {
			conn.Close()
		}
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, action.Scheme+"://"+address+"/"+strings.TrimPrefix(action.Path, "/"), nil)
	if err != nil {
		return err
	}
	for _, header := range action.Headers {
		request.Header.Add(header[0], header[1])
	}
	if request.Header.Get("User-Agent") == "" {
		request.Header.Set("User-Agent", agent)
	}
	request.Host = request.Header.Get("Host")
	transport := &http.Transport{
		DialContext: s.dialApp, DisableKeepAlives: true,
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // as kubelet does
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 10<<10) // kubelet reads as much, and a hook may work while it writes
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("the app answered %d", response.StatusCode)
	}
	return nil
}
