package connpolicy

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lameduck-mesh/lameduck/envoy"
)

const (
	fail = "/healthcheck/fail"
	pass = "/healthcheck/ok"
)

// pod records the commands that a controller gives, and fails the first few.
type pod struct {
	Controller
	t        *testing.T
	commands chan string
}

func newPod(t *testing.T, failures int) *pod {
	t.Helper()
	p := &pod{t: t, commands: make(chan string, 10)}
	p.Dir = envoy.Dir(t.TempDir())
	p.Log = slog.New(slog.DiscardHandler)
	p.Post = func(_ context.Context, path string) error {
		p.commands <- path
		failures--
		if failures >= 0 {
			return errors.New("status 500")
		}
		return nil
	}
	return p
}

func (p *pod) startEnvoy(ctx context.Context) {
	p.t.Helper()
	if err := p.Reset(); err != nil {
		p.t.Fatal(err)
	}
	go p.Run(ctx)
}

// want checks the file that closes idle connections, and the commands since the last check.
func (p *pod) want(closeIdle string, commands ...string) {
	p.t.Helper()
	time.Sleep(time.Second)
	var got []string
	for len(p.commands) > 0 {
		got = append(got, <-p.commands)
	}
	file, err := os.ReadFile(p.Dir.CloseIdle())
	if string(file) != closeIdle || !slices.Equal(got, commands) {
		p.t.Fatalf("got the commands %q and the file %q, %v; want %q and %q", got, file, err, commands, closeIdle)
	}
}

func TestADrainAndItsUndoing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPod(t, 0)
		p.startEnvoy(t.Context())
		p.want("0")
		p.Want(CloseAfterAnswer)
		p.want("0", fail)
		p.Want(CloseAfterAnswer)
		p.want("0")
		p.Want(CloseIdle)
		p.want("1", fail)
		p.Want(KeepAlive)
		p.want("0", pass)
	})
}

func TestAFailedCommandIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPod(t, 2)
		p.startEnvoy(t.Context())
		p.Want(CloseIdle)
		p.want("1", fail, fail, fail)
	})
}

func TestAFailedCommandIsUndoneInCaseItTookEffect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPod(t, 1)
		p.startEnvoy(t.Context())
		p.Want(CloseAfterAnswer)
		synctest.Wait()
		p.Want(KeepAlive)
		p.want("0", fail, pass)
	})
}

func TestANewEnvoyGetsThePolicy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPod(t, 0)
		p.Want(CloseIdle)
		for range 2 {
			ctx, kill := context.WithCancel(t.Context())
			p.startEnvoy(ctx)
			p.want("1", fail)
			kill()
			synctest.Wait()
		}
	})
}
