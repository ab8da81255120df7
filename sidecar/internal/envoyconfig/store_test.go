package envoyconfig

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/certs"
	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/settings"
)

// pickyEnvoy takes a second to answer, and rejects any secret that holds the word "weak" until it is told not to.
type pickyEnvoy struct{ takesAnything atomic.Bool }

func (e *pickyEnvoy) apply(_ context.Context, config envoy.Resources) error {
	time.Sleep(time.Second)
	for _, secret := range config.Secrets {
		if bytes.Contains(envoy.Pack(secret).GetValue(), []byte("weak")) && !e.takesAnything.Load() {
			return errors.New("the key is too short")
		}
	}
	return nil
}

func pair(name string) *certs.Pair { return &certs.Pair{Chain: []byte(name), Key: []byte(name)} }

func startStore(t *testing.T) (*Store, *pickyEnvoy) {
	t.Helper()
	pod := injected(podspec.Transparent, podspec.Port{App: 80, Protocol: routing.HTTP})
	pod.Settings = settings.Default()
	store := NewStore(Inputs{Pod: pod, Certificate: pair("good")}, slog.New(slog.DiscardHandler))
	picky := &pickyEnvoy{}
	go store.Run(t.Context(), picky.apply)
	store.AwaitAnswered(t.Context())
	return store, picky
}

func TestAChangeIsAppliedOnlyOnceEnvoyHasAcceptedIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, _ := startStore(t)
		store.SetStage(envoy.Strict)
		synctest.Wait()
		if store.Applied().Strict() {
			t.Error("it is applied before the answer")
		}
		store.AwaitAnswered(t.Context())
		if !store.Applied().Strict() {
			t.Error("it is not applied after the answer")
		}
	})
}

func TestAChangeThatLeavesEnvoysConfigurationAsItIsIsNotSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, _ := startStore(t)
		store.SetMesh(Mesh{Known: true})
		synctest.Wait()
		if !store.Applied().Mesh.Known {
			t.Error("it waits for Envoy")
		}
	})
}

func TestARejectedInputHoldsUpNoOtherAndIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, picky := startStore(t)
		weak := pair("weak")
		store.SetCertificate(weak)
		store.AwaitAnswered(t.Context())
		store.SetMesh(Mesh{Known: true, Roots: "roots"})
		store.AwaitAnswered(t.Context())
		if applied := store.Applied(); applied.Certificate == weak || applied.Mesh.Roots != "roots" {
			t.Fatalf("got the certificate %q and the roots %q", applied.Certificate.Chain, applied.Mesh.Roots)
		}

		picky.takesAnything.Store(true)
		time.Sleep(retryRejectedEvery + time.Second)
		if store.Applied().Certificate != weak {
			t.Error("it was not tried again")
		}
	})
}

func TestRootsAreReplacedOnlyByNewerOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, _ := startStore(t)
		// Each of these comes while Envoy is busy with the one before.
		for _, set := range []func(){
			func() { store.SetMesh(Mesh{Roots: "weak"}) },
			func() { store.SetMesh(Mesh{Roots: "old"}) },
			func() { store.SetIdentity(Identity{Pair: pair("identity")}) },
			func() { store.SetMesh(Mesh{Roots: "new"}) },
		} {
			set()
			time.Sleep(600 * time.Millisecond)
		}
		store.AwaitAnswered(t.Context())
		for range 2 {
			if applied := store.Applied(); applied.Mesh.Roots != "new" || applied.Identity.Pair == nil {
				t.Errorf("got the roots %q and the identity %v", applied.Mesh.Roots, applied.Identity)
			}
			time.Sleep(2 * retryRejectedEvery)
		}
	})
}

func TestTheGateCountsAsOpenWhileItMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, _ := startStore(t)
		for _, gate := range []drain.Gate{drain.GateClosed, drain.GateCutOff, drain.GateOpen} {
			store.SetGate(gate)
			if got := store.Gate(); got != drain.GateOpen {
				t.Errorf("on the way to %d it is %d", gate, got)
			}
			store.AwaitAnswered(t.Context())
			store.SetGate(gate) // the lifecycle repeats its wish after each event
			if got, built := store.Gate(), Build(store.Applied()).Gate; got != gate || built != gate {
				t.Errorf("want %d; it is %d, and Envoy has %d", gate, got, built)
			}
		}
	})
}

func TestTheControlPlaneIsGoneOnlyAfterALongSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := NewStore(Inputs{Pod: Pod{Settings: settings.Default()}}, slog.New(slog.DiscardHandler))
		var changed change.Signal
		var answers atomic.Bool
		go store.Run(t.Context(), func(context.Context, envoy.Resources) error { return nil })
		go store.FollowControlPlane(t.Context(), &changed, answers.Load)
		for i, step := range []struct {
			answers bool
			lasts   time.Duration
			gone    bool
		}{
			{false, goneAfter - 1, false},
			{true, time.Hour, false},
			{false, goneAfter - 1, false},
			{false, 1, true},
			{true, 0, false},
			{false, goneAfter, true},
		} {
			answers.Store(step.answers)
			changed.Notify()
			time.Sleep(step.lasts)
			synctest.Wait()
			got := store.Applied()
			if got.ControlPlaneGone != step.gone || got.ControlPlaneSilent == step.answers {
				t.Errorf("step %d: gone is %t, and silent %t", i, got.ControlPlaneGone, got.ControlPlaneSilent)
			}
		}
	})
}
