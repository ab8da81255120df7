package sidecar

import (
	"context"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/child"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy"
)

// lastWord is how long the control plane gets to hear from a sidecar that is ending.
const lastWord = 250 * time.Millisecond

// live runs from Envoy's first serving to the sidecar's end, and returns its exit status.
func (s *sidecar) live(ctx context.Context, signals <-chan os.Signal) (int, error) {
	app, err := s.startCommand()
	if err != nil {
		return 0, err
	}
	// A second Ctrl-C ends impatient, and with it every wait.
	impatient, hurry := context.WithCancel(ctx)
	defer hurry()
	// running ends when the app does, if the app is ours.
	running, appEnded := context.WithCancel(impatient)
	defer appEnded()
	if app != nil {
		go func() { <-app.Done(); appEnded() }()
	}
	stop := make(chan struct{})
	s.tasks.Go(func() { s.takeSignals(ctx, signals, app, stop, hurry) })

	select {
	case <-running.Done():
	case <-stop:
		s.drains.edit(func() { s.drains.final = true })
		// Kubelet signals a native sidecar only when the app has exited, so there is nothing to drain.
		if !s.injected() {
			s.beginDrain(ctx, "signal")
			s.awaitApp(running, app, s.drains.awaitRelease(running))
		}
	}
	if p := s.drains.snapshot(); p.released() && impatient.Err() == nil {
		s.noteAppExit(p, s.appIsUp(ctx), true)
	}
	s.finish(impatient)
	s.closeReport(impatient)
	if app == nil {
		return 0, nil
	}
	select {
	case <-app.Done():
		return app.Status(), nil
	default:
		return 128 + int(syscall.SIGINT), nil
	}
}

func (s *sidecar) startCommand() (*child.Process, error) {
	if len(s.command) == 0 {
		return nil, nil //nolint:nilnil // the app is not ours
	}
	path, err := exec.LookPath(s.command[0])
	if err != nil {
		return nil, err
	}
	return s.reaper.Start(path, s.command, syscall.SIGTERM, os.Stdin, os.Stdout, os.Stderr)
}

func (s *sidecar) takeSignals(ctx context.Context, signals <-chan os.Signal, app *child.Process, stop chan<- struct{}, hurry func()) {
	stopping := false
	for {
		select {
		case <-ctx.Done():
			return
		case sig := <-signals:
			switch number, _ := sig.(syscall.Signal); {
			case sig != syscall.SIGTERM && sig != syscall.SIGINT:
				if app != nil {
					app.Signal(number)
				}
			case !stopping:
				stopping = true
				close(stop)
			case sig == syscall.SIGINT:
				hurry()
			}
		}
	}
}

// awaitApp waits, after the release, for the app to end. An app that ignores SIGTERM is never killed by us.
func (s *sidecar) awaitApp(ctx context.Context, app *child.Process, p *progress) {
	if p == nil {
		return
	}
	if app != nil {
		app.Signal(syscall.SIGTERM)
		if change.Sleep(ctx, max(time.Until(p.kill()), time.Second), nil) {
			s.log.Warn("the app still runs after its SIGTERM, and the grace period is over; give it a handler for SIGTERM, or kill it")
			<-ctx.Done()
		}
		return
	}
	s.drains.mu.Lock()
	hooked := s.drains.hooked
	s.drains.mu.Unlock()
	// Only a caller of the hook is about to stop the app. Otherwise its life is not tied to ours.
	for hooked && time.Now().Before(p.kill()) && (s.appIsUp(ctx) || s.mayHaveStreams(ctx)) {
		if !change.Sleep(ctx, readEvery, nil) {
			return
		}
	}
}

func (s *sidecar) mayHaveStreams(ctx context.Context) bool {
	if s.gateway {
		return false
	}
	counts := s.count(ctx, readPatience)
	return !counts.Counted || counts.Streams > 0
}

// finish lets callers forget the pod, and slow readers have their last byte, up to the grace period.
func (s *sidecar) finish(ctx context.Context) {
	limit := time.Now().Add(s.grace)
	s.drains.edit(func() { s.drains.final = true })
	if p := s.drains.snapshot(); p != nil {
		limit = p.kill()
	} else {
		s.proxy.SetPosture(proxy.Leaving)
		s.link.Announce(&protocol.Leaving{Drain: -1})
		telling, cancel := context.WithTimeout(ctx, lastWord)
		defer cancel()
		s.link.Changed.Until(telling, func() bool {
			view := s.link.View()
			return view.Verdict.Unrouted || len(view.Notices) == 0
		})
	}
	ctx, cancel := context.WithDeadline(ctx, limit)
	defer cancel()
	// Twice in a row, with a turn of the worker between: an answer that has just ended is in neither count.
	for quiet := 0; quiet < 2 && change.Sleep(ctx, readEvery/2, nil); {
		quiet++
		counts := s.count(ctx, readPatience)
		busy := counts.Requests > 0 || s.unsent(counts)
		if busy || quiet == 1 && s.proxy.State().Serving && !s.proxy.Ping(ctx, readPatience) {
			quiet = 0
		}
	}
}
