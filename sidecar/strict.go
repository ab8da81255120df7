package sidecar

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

const (
	// settleAtMost keeps a caller that never acknowledges from holding off strict for ever.
	settleAtMost = time.Minute
	// settleSlack is for what callers take after the endpoints that they acknowledge: the way by the ClusterIP.
	settleSlack = 3 * time.Second
)

func (s *sidecar) stageFor(mode routing.TLSMode) envoy.Stage {
	if mode == routing.TLSStrict && !s.gateway {
		return envoy.Strict
	}
	return envoy.Lenient
}

// wantedStage is strict only if every replica that answers says so. With none it is unknown.
func (s *sidecar) wantedStage() (stage envoy.Stage, known bool) {
	notices := s.link.View().Notices
	stage = envoy.Strict
	for _, notice := range notices {
		stage = min(stage, s.stageFor(notice.TLS))
	}
	return stage, len(notices) > 0
}

// followTLSMode takes the pod into and out of strict, and tells the control plane what its ports accept.
// On the way the ports take both, until the callers have acknowledged the change.
func (s *sidecar) followTLSMode(ctx context.Context) {
	var told map[uint16]routing.Acceptance
	for changes := 0; ctx.Err() == nil; {
		linkChanged, configChanged := s.link.Changed.Next(), s.proxy.NextChange()
		config := s.proxy.Current()
		wanted, known := s.wantedStage()
		switch {
		case known && wanted != config.Mesh.Stage && !s.started.Load():
			s.setStage(wanted) // it has no callers yet
		case known && wanted != config.Mesh.Stage && config.Mesh.Identity != nil:
			changes++
			s.setStage(envoy.Changing)
			told = s.tellPorts(ctx, changes)
			if s.awaitSettled(ctx, changes, wanted) {
				s.setStage(wanted)
				s.log.Info("the TLS mode has changed", "strict", wanted == envoy.Strict)
			}
		case config.Mesh.Identity != nil && (told == nil || !maps.Equal(told, config.Accepts())):
			told = s.tellPorts(ctx, 0)
		default:
			select {
			case <-linkChanged:
			case <-configChanged:
			case <-ctx.Done():
			}
		}
	}
}

func (s *sidecar) setStage(stage envoy.Stage) {
	s.proxy.Configure(func(config *envoy.Config) { editMesh(config, func(mesh *envoy.MeshTLS) { mesh.Stage = stage }) })
}

// tellPorts reports only what Envoy already does.
func (s *sidecar) tellPorts(ctx context.Context, changing int) map[uint16]routing.Acceptance {
	accepts := s.proxy.Current().Accepts()
	if s.proxy.Configured(ctx) {
		s.link.Offer(&protocol.PortsReport{Accepts: accepts, Changing: changing})
	}
	return accepts
}

// awaitSettled is false if the mode has changed again meanwhile.
func (s *sidecar) awaitSettled(ctx context.Context, number int, wanted envoy.Stage) bool {
	patient, cancel := context.WithTimeout(ctx, settleAtMost)
	defer cancel()
	s.link.Changed.Until(patient, func() bool {
		view := s.link.View()
		return len(view.Unreachable) == 0 && !slices.ContainsFunc(view.Notices, func(n protocol.Update) bool { return n.Settled != number })
	})
	change.Sleep(ctx, settleSlack, nil)
	now, known := s.wantedStage()
	return now == wanted || !known
}

func (s *sidecar) isStrict() bool {
	mesh := s.proxy.Current().Mesh
	return mesh != nil && mesh.Stage == envoy.Strict
}

// policy has callers: mesh by itself when nobody else can get in.
func (s *sidecar) policy() drain.Policy {
	policy := s.Policy
	policy.MeshOnly = policy.MeshOnly || s.isStrict() && s.captured() && len(s.pod.SkipInbound) == 0 &&
		!slices.ContainsFunc(s.pod.Ports, func(port podspec.Port) bool { return port.Exempt })
	return policy
}
