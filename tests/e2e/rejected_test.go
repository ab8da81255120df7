package e2e_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// withWeakKey signs a certificate again for an RSA key of 1,024 bits, which Go loads and Envoy rejects.
func withWeakKey(t *testing.T, ca, like *Certificate) *Certificate {
	t.Helper()
	key := Must(rsa.GenerateKey(rand.Reader, 1024))(t) //nolint:gosec // it is meant to be weak
	leaf := Must(x509.CreateCertificate(rand.Reader, like.Leaf, ca.Leaf, key.Public(), ca.PrivateKey))(t)
	private := Must(x509.MarshalPKCS8PrivateKey(key))(t)
	return ParseCertificate(t,
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: leaf}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
}

func TestACertificateThatEnvoyRejectsLeavesTheLastGoodOneServing(t *testing.T) {
	t.Parallel()
	const accepted = "serving a new certificate"
	ca := NewCA(t, nil)
	pod := NewMesh(t).NewPod()
	first := ca.Issue(t, pod.IP, time.Hour)
	pod.StartApp()
	pod.StartSidecar(quickly("--tls-cert", first.CertFile, "--tls-key", first.KeyFile)...)
	rotate := func(next *Certificate) {
		Check(t, os.WriteFile(first.CertFile, next.ChainPEM, 0o600))
		Check(t, os.WriteFile(first.KeyFile, next.KeyPEM, 0o600))
	}
	serves := func(want *Certificate) bool {
		conn, err := WithTLS(nil, trusting(ca, pod.IP))(t.Context(), "tcp", pod.Address)
		if err != nil {
			return false
		}
		defer conn.Close()
		return conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Equal(want.Leaf)
	}

	rotate(withWeakKey(t, ca, first))
	pod.AwaitLog("it rejected its configuration")
	if strings.Contains(pod.Log(), accepted) {
		t.Fatal("the rejected certificate is reported as serving")
	}
	if !serves(first) {
		t.Fatal("the last good certificate no longer serves")
	}

	Check(t, syscall.Kill(pod.Child("envoy"), syscall.SIGKILL))
	Await(t, "a restart", func() bool { return pod.Metric("lameduck_envoy_restarts_total") == 1 })
	pod.AwaitReady()
	Await(t, "the new Envoy to serve the last good certificate", func() bool { return serves(first) })

	second := ca.Issue(t, pod.IP, time.Hour)
	rotate(second)
	pod.AwaitLog(accepted)
	Await(t, "the next good certificate", func() bool { return serves(second) })
	if count := strings.Count(pod.Log(), accepted); count != 1 {
		t.Errorf("%d certificates are reported as serving, want 1", count)
	}
}
