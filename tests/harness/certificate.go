package harness

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Certificate is a certificate and its key, in memory and as two PEM files.
type Certificate struct {
	tls.Certificate
	ChainPEM, KeyPEM  []byte
	CertFile, KeyFile string
}

// NewCA makes a root, or with a parent an intermediate.
func NewCA(t testing.TB, parent *Certificate) *Certificate {
	t.Helper()
	return issue(t, parent, &x509.Certificate{
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, time.Hour)
}

// Issue signs a certificate for an IP address or a URI. With a negative life it has expired.
func (c *Certificate) Issue(t testing.TB, name string, life time.Duration) *Certificate {
	t.Helper()
	leaf := &x509.Certificate{ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}}
	if ip := net.ParseIP(name); ip != nil {
		leaf.IPAddresses = []net.IP{ip}
	} else {
		leaf.URIs = []*url.URL{Must(url.Parse(name))(t)}
	}
	return issue(t, c, leaf, life)
}

// Pool returns a pool that trusts this certificate.
func (c *Certificate) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(c.Leaf)
	return pool
}

// ParseCertificate reads a pair that the test did not make.
func ParseCertificate(t testing.TB, chain, key []byte) *Certificate {
	t.Helper()
	dir := t.TempDir()
	c := &Certificate{
		Must(tls.X509KeyPair(chain, key))(t), chain, key, filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"),
	}
	Check(t, os.WriteFile(c.CertFile, chain, 0o600))
	Check(t, os.WriteFile(c.KeyFile, key, 0o600))
	return c
}

func issue(t testing.TB, parent *Certificate, template *x509.Certificate, life time.Duration) *Certificate {
	t.Helper()
	key := Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	template.Subject = pkix.Name{CommonName: rand.Text()}
	template.NotBefore = time.Now().Add(-time.Hour)
	template.NotAfter = time.Now().Add(life)
	if parent == nil {
		parent = &Certificate{Certificate: tls.Certificate{Leaf: template, PrivateKey: key}}
	}
	der := Must(x509.CreateCertificate(rand.Reader, template, parent.Leaf, key.Public(), parent.PrivateKey))(t)
	chainPEM := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), parent.ChainPEM...)
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: Must(x509.MarshalPKCS8PrivateKey(key))(t)})
	return ParseCertificate(t, chainPEM, keyPEM)
}

// WithTLS adds a TLS handshake to a Dialer, which may be nil.
func WithTLS(dial Dialer, config *tls.Config) Dialer {
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		client := tls.Client(conn, config)
		return client, client.HandshakeContext(ctx)
	}
}
