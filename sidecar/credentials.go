package sidecar

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/lameduck-mesh/lameduck/internal/chart"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
)

// credentials are TLS and the pod's token in Kubernetes. Elsewhere they come from files, if at all.
func (s *sidecar) credentials(ctx context.Context) ([]grpc.DialOption, error) {
	if s.linkFiles.Given() {
		latest, err := s.linkFiles.Latest(s.log)
		return []grpc.DialOption{grpc.WithTransportCredentials(fromFiles{credentials.NewTLS(nil), latest})}, err
	}
	if s.pod == nil {
		return []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}, nil
	}
	s.roots.system = s.pod.System
	if s.pod.Mesh != nil {
		s.roots.set(s.pod.Mesh.Roots)
	}
	return []grpc.DialOption{
		grpc.WithPerRPCCredentials(podToken{}),
		grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{
			MinVersion: tls.VersionTLS13,
			// The roots change, and crypto/tls takes only a fixed pool.
			InsecureSkipVerify: true, //nolint:gosec // VerifyConnection does it
			VerifyConnection:   func(state tls.ConnectionState) error { return s.roots.verify(ctx, state.PeerCertificates) },
		})),
	}, nil
}

// fromFiles makes each handshake with what the files hold then.
type fromFiles struct {
	credentials.TransportCredentials
	latest func() *tls.Config
}

func (f fromFiles) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return credentials.NewTLS(f.latest()).ClientHandshake(ctx, authority, conn)
}

// podToken is read for each stream, since kubelet renews it.
type podToken struct{}

func (podToken) RequireTransportSecurity() bool { return true }

func (podToken) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	token, err := os.ReadFile(podspec.TokenDir + "/token")
	if err != nil {
		return nil, fmt.Errorf("reading the pod's token: %w", err)
	}
	return map[string]string{"authorization": "Bearer " + string(token)}, nil
}

// roots are those that the control plane's certificate must lead to.
type roots struct {
	system string

	mu    sync.Mutex
	pem   string
	asked time.Time
}

func (r *roots) set(pem string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pem = pem
}

// verify asks the API server if the roots that it has do not do: the pod was
// injected offline, or the root was replaced while no replica could say so.
func (r *roots) verify(ctx context.Context, chain []*x509.Certificate) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := r.check(chain)
	if err == nil || time.Since(r.asked) < 5*time.Second {
		return err
	}
	r.asked = time.Now()
	mesh, readErr := readMesh(ctx, r.system)
	if readErr != nil {
		return errors.Join(err, readErr)
	}
	r.pem = mesh.Roots
	return r.check(chain)
}

func (r *roots) check(chain []*x509.Certificate) error {
	options := x509.VerifyOptions{DNSName: chart.ControlPlaneHost(r.system), Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	options.Roots.AppendCertsFromPEM([]byte(r.pem))
	for _, link := range chain[1:] {
		options.Intermediates.AddCert(link)
	}
	_, err := chain[0].Verify(options)
	return err
}
