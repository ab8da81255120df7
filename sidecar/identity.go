package sidecar

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"time"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/certs"
	"github.com/lameduck-mesh/lameduck/internal/change"
)

// keepIdentity gets the pod a certificate, and a new one after a third of its life. The key never leaves the pod.
//
// So when the control plane goes, every peer's certificate has two thirds of its life
// left. Optional TLS is dropped before that is over, and permissive pods go on in the clear.
func (s *sidecar) keepIdentity(ctx context.Context) {
	overdue := time.AfterFunc(time.Hour, func() {
		s.log.Error("the pod's certificate cannot be renewed; optional TLS is off until it can, and strict will fail when it expires")
		s.proxy.Configure(func(config *envoy.Config) { editMesh(config, func(mesh *envoy.MeshTLS) { mesh.Overdue = true }) })
	})
	defer overdue.Stop()
	for pause := time.Duration(0); change.Sleep(ctx, pause, nil); {
		pair, expiry, err := s.newIdentity(ctx)
		if pause = time.Second; err != nil {
			if ctx.Err() == nil {
				s.log.Warn("getting the pod's certificate", "cause", err)
			}
			continue
		}
		life := time.Until(expiry)
		overdue.Reset(life * 6 / 10)
		s.takeNotices(s.link.View().Notices) // the roots that go with it
		s.proxy.Configure(func(config *envoy.Config) {
			editMesh(config, func(mesh *envoy.MeshTLS) {
				if mesh.Roots != "" {
					mesh.Identity, mesh.Overdue, pause = pair, false, max(life/3, time.Second)
				}
			})
		})
		if s.proxy.Current().Mesh.Identity == pair && s.proxy.Configured(ctx) {
			s.expiry.Store(expiry.Unix())
		}
	}
}

func (s *sidecar) newIdentity(ctx context.Context) (*certs.Pair, time.Time, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, time.Time{}, err
	}
	// Neither can fail for a key that was just generated.
	public, _ := x509.MarshalPKIXPublicKey(key.Public())
	private, _ := x509.MarshalPKCS8PrivateKey(key)
	chain, err := s.link.Sign(ctx, public)
	if err != nil {
		return nil, time.Time{}, err
	}
	pair := &certs.Pair{Chain: []byte(chain), Key: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})}
	parsed, err := tls.X509KeyPair(pair.Chain, pair.Key)
	if err != nil {
		return nil, time.Time{}, err
	}
	return pair, parsed.Leaf.NotAfter, nil
}

// editMesh replaces the configuration's MeshTLS, which earlier snapshots share.
func editMesh(config *envoy.Config, edit func(*envoy.MeshTLS)) {
	if config.Mesh != nil {
		config.Mesh = new(*config.Mesh)
		edit(config.Mesh)
	}
}
