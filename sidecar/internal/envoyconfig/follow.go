package envoyconfig

import (
	"bytes"
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/certs"
	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/link"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/outbound/catalog"
)

// FollowMesh copies the replicas' updates to Inputs.Mesh, until ctx ends. It also calls trust with the mesh's roots,
// and bypass when the replicas change whether they ask for bypass.
func (s *Store) FollowMesh(ctx context.Context, replicas *link.Link, trust func(roots string), bypass func(on bool)) {
	mesh := s.Applied().Mesh
	var lastAsked *bool
	hasChanged := func() bool {
		last := mesh
		updates := replicas.View().Updates
		// An operator may switch bypass directly on the pod, because a replica's watch may be stale. So the replicas'
		// value is passed on only when it changes, or when the link comes back.
		asked := slices.ContainsFunc(updates, func(update protocol.Update) bool { return update.Bypass })
		switch {
		case len(updates) == 0:
			lastAsked = nil
		case lastAsked == nil || *lastAsked != asked:
			lastAsked = &asked
			bypass(asked)
		}
		mesh = last.With(updates)
		return !reflect.DeepEqual(mesh, last)
	}
	for replicas.Changed.Until(ctx, hasChanged) {
		trust(mesh.Roots)
		s.SetMesh(mesh)
	}
}

// goneAfter is how long all replicas must be unreachable before the endpoints and peers that they last sent are no
// longer trusted. It is longer than a restart of the control plane.
const goneAfter = 30 * time.Second

// FollowControlPlane keeps Inputs.ControlPlaneSilent and Inputs.ControlPlaneGone up to date, until ctx ends. The
// function answers reports whether any replica is connected, and changed is notified when that may have changed.
func (s *Store) FollowControlPlane(ctx context.Context, changed *change.Signal, answers func() bool) {
	for changed.Until(ctx, func() bool { return !answers() }) {
		s.set(controlPlaneInput, Inputs{ControlPlaneSilent: true})
		waiting, cancel := context.WithTimeout(ctx, goneAfter)
		isBack := changed.Until(waiting, answers)
		cancel()
		if !isBack {
			s.set(controlPlaneInput, Inputs{ControlPlaneSilent: true, ControlPlaneGone: true})
			if !changed.Until(ctx, answers) {
				return
			}
		}
		s.set(controlPlaneInput, Inputs{})
	}
}

// FollowCatalog copies the catalog's contents to Inputs.Catalog, until ctx ends.
func (s *Store) FollowCatalog(ctx context.Context, services *catalog.Catalog) {
	var contents catalog.Contents
	for services.Changed.Until(ctx, func() bool { return services.Contents().Revision != contents.Revision }) {
		contents = services.Contents()
		s.SetCatalog(contents)
	}
}

// FollowCertificate reloads Inputs.Certificate from its files, until ctx ends. It polls, so it also notices a rename or
// a swapped symlink.
func (s *Store) FollowCertificate(ctx context.Context, certFile, keyFile string) {
	latest := s.Applied().Certificate
	var lastError string
	for change.Sleep(ctx, time.Second, nil) {
		pair, err := certs.ReadPair(certFile, keyFile)
		if err != nil {
			if err.Error() != lastError {
				s.log.Error("the last good certificate keeps serving", "cause", err)
			}
			lastError = err.Error()
			continue
		}
		lastError = ""
		if bytes.Equal(pair.Chain, latest.Chain) {
			continue
		}
		latest = pair
		s.SetCertificate(pair)
		if s.AwaitAnswered(ctx) && s.Applied().Certificate == pair {
			s.log.Info("serving a new certificate", "file", certFile)
		}
	}
}
