package proxy

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/change"
)

// Posture is how Envoy treats its callers' connections.
type Posture int

// The postures, in the order of a drain.
const (
	// Open keeps connections alive.
	Open Posture = iota
	// Leaving adds Connection: close or a GOAWAY to each answer.
	Leaving
	// Closing also closes idle connections.
	Closing

	unknownPosture Posture = -1
)

// SetPosture takes effect as soon as Envoy can be reached, and again after each start.
func (p *Proxy) SetPosture(posture Posture) { p.update(func() { p.state.Posture = posture }) }

func (p *Proxy) keepPosture(ctx context.Context) {
	taken, wanted := Open, Open
	for p.Await(ctx, func(s State) bool { wanted = s.Posture; return wanted != taken }) {
		taken = unknownPosture // a failure may leave it half taken
		if err := p.takePosture(ctx, wanted); err == nil {
			taken = wanted
		} else if change.Sleep(ctx, 100*time.Millisecond, nil) {
			p.Log.Warn("changing how Envoy keeps connections", "cause", err)
		}
	}
}

func (p *Proxy) takePosture(ctx context.Context, posture Posture) error {
	// Unlike /drain_listeners, this keeps accepting and can be undone.
	path := "/healthcheck/fail"
	if posture == Open {
		path = "/healthcheck/ok"
	}
	if _, _, err := call(ctx, p.admin, http.MethodPost, path, nil); err != nil {
		return err
	}
	return p.closeIdle(posture == Closing)
}

// closeIdle renames, because that is the one change to the file that Envoy watches for.
func (p *Proxy) closeIdle(on bool) error {
	pressure, next := "0", p.dir.CloseIdle()+".next"
	if on {
		pressure = "1"
	}
	err := os.WriteFile(next, []byte(pressure), 0o600)
	if err == nil {
		err = os.Rename(next, p.dir.CloseIdle())
	}
	if err != nil {
		return fmt.Errorf("writing to Envoy's folder: %w", err)
	}
	return nil
}
