package proxy

import (
	"bufio"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/child"
)

// supervise starts Envoy again whenever it ends. Kubelet would not, during a termination.
func (p *Proxy) supervise(ctx context.Context) error {
	everServed, pause := false, time.Duration(0)
	for change.Sleep(ctx, pause, nil) {
		began := time.Now()
		served, err := p.live(ctx)
		everServed = everServed || served
		switch {
		case ctx.Err() != nil:
			continue
		case !everServed:
			return err
		case time.Since(began) > 10*time.Second:
			pause = 0
		default:
			pause = min(2*pause+50*time.Millisecond, 2*time.Second)
		}
		p.Log.Error("starting Envoy again", "cause", err)
	}
	return nil
}

// live runs one Envoy, from its start to its end.
func (p *Proxy) live(ctx context.Context) (served bool, err error) {
	output, input, err := os.Pipe()
	if err != nil {
		return false, fmt.Errorf("making a pipe for Envoy's log: %w", err)
	}
	defer output.Close()
	traces, traceInput, err := os.Pipe()
	if err != nil {
		input.Close()
		return false, fmt.Errorf("making a pipe for Envoy's traces: %w", err)
	}
	defer traces.Close()
	process, err := p.start(traceInput, input)
	input.Close()
	traceInput.Close()
	if err != nil {
		return false, err
	}
	if err := process.RaiseFileLimit(); err != nil {
		p.Log.Warn("raising Envoy's limit on open files", "cause", err)
	}
	p.update(func() { p.state.Life++; p.state.Running = true })

	life, end := context.WithCancelCause(ctx)
	var tasks sync.WaitGroup
	tasks.Go(func() { p.relayLog(output) })
	tasks.Go(func() { p.readTraces(traces) })
	tasks.Go(func() { <-process.Done(); end(fmt.Errorf("it ended with status %d", process.Status())) })
	if err := p.awaitServing(life); err != nil {
		end(err)
	} else {
		served = true
		p.update(func() { p.state.Serving = true })
		tasks.Go(func() { p.keepPosture(life) })
		tasks.Go(func() { p.keepFilter(life) })
		tasks.Go(func() { p.sampleOutside(life) })
		end(p.watchForFreeze(life, process))
	}
	// Envoy keeps nothing that is worth an orderly end, which a compile would hold up.
	process.Signal(syscall.SIGKILL)
	tasks.Wait()
	p.update(func() { p.state.Running, p.state.Serving = false, false })
	p.admin.CloseIdleConnections()
	p.control.CloseIdleConnections()
	return served, fmt.Errorf("running Envoy: %w", context.Cause(life))
}

func (p *Proxy) start(traces, log *os.File) (*child.Process, error) {
	bootstrap, err := proto.Marshal(envoy.Bootstrap(p.dir, p.Name))
	if err != nil {
		return nil, fmt.Errorf("encoding Envoy's bootstrap: %w", err)
	}
	path := filepath.Join(string(p.dir), "bootstrap.pb")
	if err := os.WriteFile(path, bootstrap, 0o600); err != nil {
		return nil, fmt.Errorf("writing Envoy's bootstrap: %w", err)
	}
	if err := p.closeIdle(false); err != nil {
		return nil, err
	}
	return p.Reaper.Start(p.Envoy, []string{
		p.Envoy, "--config-path", path, "--concurrency", strconv.Itoa(p.Workers),
		// Hot restart takes shared memory, which two Envoys on one host would fight over.
		"--disable-hot-restart",
		// A listener that is replaced keeps its sessions for as long as they last.
		"--drain-time-s", "31536000", "--drain-strategy", "immediate",
		// Traces would wait up to 10 s.
		"--file-flush-interval-msec", strconv.FormatInt(traceFlush.Milliseconds(), 10),
		"--log-level", "warn", "--log-format", "%l|%n|%v", "--skip-deprecated-logs",
	}, syscall.SIGKILL, os.Stdin, traces, log)
}

func (p *Proxy) awaitServing(ctx context.Context) error {
	for change.Sleep(ctx, 5*time.Millisecond, nil) {
		if done, err := p.server.applied(listenerType); err != nil {
			return err
		} else if done && p.Ping(ctx, time.Second) {
			return nil
		}
	}
	return context.Cause(ctx)
}

// watchForFreeze counts unanswered pings, not time, so that a pod that was paused as a whole is spared.
// So is an Envoy that is overloaded or short of CPU. If it spins, its own watchdog ends it.
func (p *Proxy) watchForFreeze(ctx context.Context, process *child.Process) error {
	limit := max(int(p.Config.Settings.DeadAfter.Seconds())-3, 3)
	for missed := 0; missed < limit; {
		next := time.Now().Add(time.Second)
		if missed++; p.Ping(ctx, time.Second) || process.Busy() {
			missed = 0
		}
		if !change.Sleep(ctx, time.Until(next), nil) {
			return context.Cause(ctx)
		}
	}
	return fmt.Errorf("it has not answered for %d s", limit)
}

// relayLog puts Envoy's lines into our log. It is also how a trap in the filter is
// noticed at once, since no stat shows one.
func (p *Proxy) relayLog(output *os.File) {
	lines := bufio.NewReader(output)
	for {
		line, err := lines.ReadString('\n')
		if err != nil {
			return
		}
		level, source, text := "", "", strings.TrimSpace(line)
		if parts := strings.SplitN(text, "|", 3); len(parts) == 3 {
			level, source, text = parts[0], parts[1], parts[2]
		}
		if source == "wasm" && level != "warning" {
			p.filterFailed(text)
		}
		if text != "" && !isExpected(text) {
			p.Log.Log(context.Background(), slog.LevelWarn, "envoy", "source", source, "text", text)
		}
	}
}

// isExpected knows the warnings that Envoy gives for our own choices, about which a user can do nothing.
func isExpected(text string) bool {
	for _, part := range []string{"work-in-progress", "global_downstream_max_connections", "no configured limit", "initial fetch timed out", "paired subtract was skipped"} {
		if strings.Contains(text, part) {
			return true
		}
	}
	return false
}
