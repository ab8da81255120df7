package demo

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/locate"
)

type process struct {
	command   *exec.Cmd
	log       string
	done      chan struct{}
	signalled bool
}

func (m *mesh) run(program string, args ...string) (*process, error) {
	if !filepath.IsAbs(program) {
		var err error
		if program, err = locate.File("", program); err != nil {
			return nil, fmt.Errorf("%w; run `make build`, or install all of lameduck's programs together", err)
		}
	}
	log, err := os.CreateTemp(m.dir, "log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &process{command: exec.Command(program, args...), log: log.Name(), done: make(chan struct{})} //nolint:noctx // close ends it
	p.command.Stdout, p.command.Stderr = log, log
	p.command.Env = append(os.Environ(), "TMPDIR="+m.dir)
	if m.envoy != "" {
		p.command.Env = append(p.command.Env, "LAMEDUCK_ENVOY="+m.envoy)
	}
	// Nothing outlives the demo, even if it is killed.
	p.command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := p.command.Start(); err != nil {
		return nil, err
	}
	go func() { _ = p.command.Wait(); close(p.done) }()
	m.processes = append(m.processes, p)
	return p, nil
}

func (p *process) signal(sig syscall.Signal) {
	p.signalled = true
	_ = p.command.Process.Signal(sig) // it may have ended
}

func (p *process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *process) output() string {
	text, _ := os.ReadFile(p.log)
	return strings.TrimSpace(string(text))
}

// close kills what is left. A sidecar takes its Envoy and its app with it.
func (m *mesh) close() {
	for _, p := range m.processes {
		p.signal(syscall.SIGKILL)
		<-p.done
	}
}

// await fails as soon as a process ends that should not have, with what it said.
func (m *mesh) await(ctx context.Context, what string, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for !done() {
		for _, p := range m.processes {
			if p.ended() && !p.signalled {
				return fmt.Errorf("a process ended: %s", p.output())
			}
		}
		if !change.Sleep(ctx, 20*time.Millisecond, nil) {
			return fmt.Errorf("waiting for %s: %w", what, ctx.Err())
		}
	}
	return nil
}
