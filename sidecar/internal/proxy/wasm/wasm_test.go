package wasm

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/filterapi"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy/admin"
)

// filterState is an Envoy with a filter. Each load starts with an open gate.
type filterState struct {
	generation       int64
	closed           bool
	turnedBack       int64
	arrivals         int64
	rejects, stalled bool
}

type fakeEnvoy struct{ change.Value[filterState] }

func (e *fakeEnvoy) InstallFilter(context.Context, []*corev3.TypedExtensionConfig) error {
	if e.Get().rejects {
		return errors.New("rejected")
	}
	e.Update(func(s *filterState) { *s = filterState{generation: s.generation + 1} })
	return nil
}

func (e *fakeEnvoy) ForgetFilter() { e.Set(filterState{}) }

func (e *fakeEnvoy) Stats(context.Context) (admin.Stats, error) {
	return admin.Stats{envoy.StatArrivals: e.Get().arrivals}, nil
}

// Control acts at once, and while it is stalled holds back the answer.
func (e *fakeEnvoy) Control(ctx context.Context, _ string, header http.Header) (int, string, error) {
	var question filterapi.Question
	if err := question.Decode(header[filterapi.Header][0]); err != nil { //nolint:staticcheck // as it is sent
		return 0, "", err
	}
	var answer filterapi.Answer
	e.Update(func(s *filterState) {
		s.closed = question.Op == filterapi.CloseGate || s.closed && question.Op != filterapi.OpenGate
		answer = filterapi.Answer{GateClosed: s.closed, TurnedBack: s.turnedBack}
		answer.Arrivals.Source = s.generation
	})
	e.Await(ctx, func(s filterState) bool { return !s.stalled })
	return http.StatusOK, answer.Encode(), ctx.Err()
}

func newController() (*Controller, *fakeEnvoy) {
	fake := &fakeEnvoy{}
	return New(Options{
		Enabled:   true,
		Find:      func() (string, error) { return "lameduck.wasm", nil },
		Workers:   1,
		Admin:     fake,
		Installer: fake,
		Log:       slog.New(slog.DiscardHandler),
	}), fake
}

func startLoaded(t *testing.T) (*Controller, *fakeEnvoy) {
	t.Helper()
	c, fake := newController()
	c.Allow()
	go c.Run(t.Context())
	wantStatus(t, c, On)
	return c, fake
}

func wantStatus(t *testing.T, c *Controller, want Status) {
	t.Helper()
	synctest.Wait()
	if got := c.Status(); got != want {
		t.Fatalf("the filter is %s, want %s", got, want)
	}
}

func wantGate(t *testing.T, c *Controller, fake *fakeEnvoy, closed bool) {
	t.Helper()
	synctest.Wait()
	if fake.Get().closed != closed || !c.GateIs(closed) {
		t.Fatalf("want closed=%t; it is %t, and confirmed=%t", closed, fake.Get().closed, c.GateIs(closed))
	}
}

func TestAFirstLoadWaitsToBeAllowedAndForTheEndOfADrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := newController()
		go c.Run(t.Context())
		wantStatus(t, c, Loading)
		c.SetDraining(true)
		c.Allow()
		wantStatus(t, c, Loading)
		c.SetDraining(false)
		wantStatus(t, c, On)
	})
}

func TestAReloadKeepsTheGateAndTheCountOfTurnBacks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, fake := startLoaded(t)
		c.SetDraining(true)
		c.WantGate(true)
		for range 2 {
			fake.Update(func(s *filterState) { s.turnedBack = 3 })
			time.Sleep(auditEvery + time.Second)
			c.Fail("a fault")
			wantStatus(t, c, Failed)
			time.Sleep(2 * time.Second)
			wantStatus(t, c, On)
			wantGate(t, c, fake, true)
		}
		if fake.Get().generation != 3 || c.TurnedBack() != 6 {
			t.Errorf("got %d loads and %d turn-backs", fake.Get().generation, c.TurnedBack())
		}
	})
}

func TestAFailedFiltersGateIsStillOpened(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, fake := startLoaded(t)
		c.WantGate(true)
		wantGate(t, c, fake, true)
		fake.Update(func(s *filterState) { s.rejects = true })
		c.Fail("a fault")
		time.Sleep(time.Minute)
		c.WantGate(false)
		wantGate(t, c, fake, false)
		wantStatus(t, c, Failed)
	})
}

func TestALateAnswerConfirmsNoNewerWish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, fake := startLoaded(t)
		fake.Update(func(s *filterState) { s.stalled = true })
		c.WantGate(true)
		synctest.Wait()
		c.WantGate(false)
		if c.GateIs(true) || c.GateIs(false) {
			t.Error("the gate is confirmed with no answer")
		}
		fake.Update(func(s *filterState) { s.stalled = false })
		wantGate(t, c, fake, false)
	})
}

func TestTheAuditCorrectsTheGateAndFindsAFilterThatMissesRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, fake := startLoaded(t)
		fake.Update(func(s *filterState) {
			s.closed = true
			s.arrivals = 100 // from before the load
		})
		time.Sleep(2 * auditEvery)
		wantGate(t, c, fake, false)
		wantStatus(t, c, On)
		fake.Update(func(s *filterState) { s.arrivals += 2 })
		time.Sleep(auditEvery)
		wantStatus(t, c, Failed)
	})
}

func TestANewEnvoyGetsTheGateThatIsWanted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, fake := newController()
		c.Allow()
		c.WantGate(true)
		for range 2 {
			ctx, kill := context.WithCancel(t.Context())
			go c.Run(ctx)
			wantGate(t, c, fake, true)
			kill()
			wantStatus(t, c, Loading)
			if c.GateIs(true) {
				t.Error("the gate is confirmed with no Envoy")
			}
		}
	})
}
