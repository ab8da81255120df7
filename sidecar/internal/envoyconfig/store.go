package envoyconfig

import (
	"context"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/envoy/assemble"
	"github.com/lameduck-mesh/lameduck/internal/certs"
	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/outbound/catalog"
)

// retryRejectedEvery is how soon an input that Envoy rejected is tried again, in case the cause has passed.
const retryRejectedEvery = 30 * time.Second

// input names a field of Inputs that can change. Changes are applied in this order.
type input int

const (
	gateInput input = iota
	bypassInput
	refusingInput
	learnedInput
	meshInput
	peersInput
	identityInput
	stageInput
	certificateInput
	catalogInput
	controlPlaneInput
	inputCount
)

// with returns a copy of in, with one field replaced by that of from.
func (in Inputs) with(field input, from Inputs) Inputs {
	switch field {
	case gateInput:
		in.Gate = from.Gate
	case controlPlaneInput:
		in.ControlPlaneSilent = from.ControlPlaneSilent
		in.ControlPlaneGone = from.ControlPlaneGone
	case bypassInput:
		in.Bypass = from.Bypass
	case refusingInput:
		in.Refusing = from.Refusing
	case learnedInput:
		in.Learned = from.Learned
	case meshInput:
		in.Mesh = from.Mesh
	case peersInput:
		in.PeersUnreachable = from.PeersUnreachable
	case identityInput:
		in.Identity = from.Identity
	case stageInput:
		in.Stage = from.Stage
	case certificateInput:
		in.Certificate = from.Certificate
	case catalogInput:
		in.Catalog = from.Catalog
	}
	return in
}

// revisions count the changes to each input.
type revisions [inputCount]int

// Store holds the inputs that are wanted, and those that Envoy has accepted.
type Store struct {
	log   *slog.Logger
	state change.Value[state]
}

type state struct {
	wanted, applied Inputs
	// started is true once Envoy has accepted the first inputs.
	started bool
	// set is the latest revision of each input, and answered the latest that Envoy has accepted or rejected.
	set, answered revisions
}

// NewStore returns a store of the first inputs. If Envoy rejects those, the sidecar ends.
func NewStore(first Inputs, log *slog.Logger) *Store {
	s := &Store{log: log}
	s.state.Set(state{wanted: first, applied: first})
	return s
}

// SetMesh replaces what the control plane says of the pod. Like the other setters, it does not wait for Envoy.
func (s *Store) SetMesh(mesh Mesh) { s.set(meshInput, Inputs{Mesh: mesh}) }

// SetPeersUnreachable records whether some port has no peer that the pod can reach.
func (s *Store) SetPeersUnreachable(unreachable bool) {
	s.set(peersInput, Inputs{PeersUnreachable: unreachable})
}

// SetIdentity replaces the pod's own certificate.
func (s *Store) SetIdentity(identity Identity) { s.set(identityInput, Inputs{Identity: identity}) }

// SetStage replaces the pod's stage of mutual TLS.
func (s *Store) SetStage(stage envoy.Stage) { s.set(stageInput, Inputs{Stage: stage}) }

// SetCertificate replaces the certificate for outside callers.
func (s *Store) SetCertificate(pair *certs.Pair) { s.set(certificateInput, Inputs{Certificate: pair}) }

// SetCatalog replaces the Services that the pod calls.
func (s *Store) SetCatalog(c catalog.Contents) { s.set(catalogInput, Inputs{Catalog: c}) }

// SetGate sets the gate that Envoy's routes enforce. It does nothing if the value is unchanged.
func (s *Store) SetGate(gate drain.Gate) {
	if s.state.Get().wanted.Gate != gate {
		s.set(gateInput, Inputs{Gate: gate})
	}
}

// SetBypass turns bypass on or off. It does nothing if the value is unchanged.
func (s *Store) SetBypass(on bool) {
	if s.state.Get().wanted.Bypass != on {
		s.set(bypassInput, Inputs{Bypass: on})
	}
}

// SetRefusing replaces the ports that close new connections. It does nothing if they are unchanged.
func (s *Store) SetRefusing(ports []uint16) {
	if !slices.Equal(s.state.Get().wanted.Refusing, ports) {
		s.set(refusingInput, Inputs{Refusing: ports})
	}
}

// SetLearned replaces the ports that have been seen to answer HTTP.
func (s *Store) SetLearned(ports []uint16) { s.set(learnedInput, Inputs{Learned: ports}) }

// Gate returns the gate that Envoy's routes enforce. It returns GateOpen while Envoy has not answered a change to it.
func (s *Store) Gate() drain.Gate {
	state := s.state.Get()
	if state.answered[gateInput] < state.set[gateInput] {
		return drain.GateOpen
	}
	return state.applied.Gate
}

func (s *Store) set(field input, from Inputs) {
	s.state.Update(func(state *state) {
		state.wanted = state.wanted.with(field, from)
		state.set[field]++
	})
}

// Applied returns the inputs that Envoy runs on.
func (s *Store) Applied() Inputs { return s.state.Get().applied }

// Next returns a channel that is closed when Applied may have changed.
func (s *Store) Next() <-chan struct{} { return s.state.Next() }

// AwaitWanted waits until the latest inputs satisfy done, or ctx ends.
func (s *Store) AwaitWanted(ctx context.Context, done func(Inputs) bool) {
	s.state.Await(ctx, func(state state) bool { return done(state.wanted) })
}

// AwaitAnswered waits until Envoy has accepted or rejected every change made so far. It is false if ctx ends first.
func (s *Store) AwaitAnswered(ctx context.Context) bool {
	set := s.state.Get().set
	_, ok := s.state.Await(ctx, func(state state) bool {
		for field := range inputCount {
			if state.answered[field] < set[field] {
				return false
			}
		}
		return state.started
	})
	return ok
}

// Run gives Envoy each change, until ctx ends. The function apply must return Envoy's rejection, and leave the last
// good configuration in place.
//
// Changes go one input at a time, so that one which Envoy rejects, such as a weak certificate, holds up no other.
func (s *Store) Run(ctx context.Context, apply func(context.Context, envoy.Resources) error) {
	if apply(ctx, assemble.Resources(Build(s.Applied()))) != nil {
		return // the supervisor ends the sidecar with the cause
	}
	s.state.Update(func(state *state) { state.started = true })

	// retryAt is zero for an input that has not been rejected.
	var retryAt [inputCount]time.Time
	for {
		changed := s.state.Next()
		pause := time.Hour
		for field := range inputCount {
			state := s.state.Get()
			retry := !retryAt[field].IsZero() && !time.Now().Before(retryAt[field])
			if state.answered[field] < state.set[field] || retry {
				retryAt[field] = time.Time{}
				if !s.applyOne(ctx, apply, state, field) {
					retryAt[field] = time.Now().Add(retryRejectedEvery)
				}
			}
			if !retryAt[field].IsZero() {
				pause = min(pause, time.Until(retryAt[field]))
			}
		}
		if !change.Sleep(ctx, pause, changed) {
			return
		}
	}
}

// applyOne sends Envoy the applied inputs with one field changed, and reports whether Envoy accepted them.
func (s *Store) applyOne(
	ctx context.Context, apply func(context.Context, envoy.Resources) error, before state, field input,
) bool {
	next := before.applied.with(field, before.wanted)
	var err error
	// Many changes leave Envoy's configuration as it is, and encoding that is most of a starting sidecar's work. A new
	// catalog is always sent, since DeepEqual cannot compare its protobuf messages.
	if config := Build(next); field == catalogInput || !reflect.DeepEqual(config, Build(before.applied)) {
		err = apply(ctx, assemble.Resources(config))
	}
	if err != nil && ctx.Err() == nil {
		s.log.Error("the last good configuration keeps serving", "cause", err)
	}
	s.state.Update(func(state *state) {
		state.answered[field] = before.set[field]
		if err == nil {
			state.applied = next
		}
	})
	return err == nil
}
