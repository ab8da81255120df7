package certs_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lameduck-mesh/lameduck/internal/certs"
)

// selfSigned returns a new certificate and its key, in PEM.
func selfSigned(t *testing.T, name string) (certificate, key string) {
	t.Helper()
	public, private, keyErr := ed25519.GenerateKey(nil)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	keyDER, marshalErr := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(keyErr, certErr, marshalErr); err != nil {
		t.Fatal(err)
	}
	certificate = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}))
	key = string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
	return certificate, key
}

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestReadPair(t *testing.T) {
	certificate, key := selfSigned(t, "a")
	other, otherKey := selfSigned(t, "b")
	for _, test := range []struct{ name, chain, key, wantErr string }{
		{"a pair", certificate, key, ""},
		{"a byte order mark and comments", "\ufeff" + certificate + "# the end\n", "Key:\n" + key, ""},
		{"an empty file", "", key, "tls.crt is not PEM"},
		{"a half-written chain", certificate + other[:100], key, "tls.crt is not PEM, or is only half written"},
		{"a half-written key", certificate, key[:50], "tls.key is not PEM"},
		{"another's key", certificate, otherKey, "are not a certificate and its key"},
	} {
		t.Run(test.name, func(t *testing.T) {
			dir := t.TempDir()
			pair, err := certs.ReadPair(write(t, dir, "tls.crt", test.chain), write(t, dir, "tls.key", test.key))
			if test.wantErr != "" {
				if err == nil || !strings.Contains(err.Error(), test.wantErr) {
					t.Errorf("got %v, want %s", err, test.wantErr)
				}
				return
			}
			if err != nil || string(pair.Chain) != certificate || string(pair.Key) != key {
				t.Errorf("got %s, %v", pair, err)
			}
		})
	}
}

func TestDecodeKeepsOnlyCertificatesAndEncodeUndoesIt(t *testing.T) {
	first, key := selfSigned(t, "a")
	second, _ := selfSigned(t, "b")
	if got := certs.Encode(certs.Decode([]byte(first + key + "text\n" + second))...); got != first+second {
		t.Errorf("got %s", got)
	}
}

func TestFilesGoTogether(t *testing.T) {
	for files, want := range map[certs.Files]struct{ given, partial bool }{
		{}:                             {false, false},
		{CA: "a"}:                      {true, true},
		{Cert: "c", Key: "k"}:          {true, true},
		{Cert: "c", Key: "k", CA: "a"}: {true, false},
	} {
		if files.Given() != want.given || files.Partial() != want.partial {
			t.Errorf("%+v: given %t, partial %t", files, files.Given(), files.Partial())
		}
	}
}

func TestAServerFollowsItsFilesAndKeepsTheLastGoodOnes(t *testing.T) {
	dir := t.TempDir()
	certificate, key := selfSigned(t, "old")
	files := certs.Files{
		Cert: write(t, dir, "tls.crt", certificate),
		Key:  write(t, dir, "tls.key", key),
		CA:   write(t, dir, "ca.crt", key),
	}
	var logged bytes.Buffer
	log := slog.New(slog.NewTextHandler(&logged, nil))
	if _, err := files.Server(log); err == nil || !strings.Contains(err.Error(), "ca.crt holds no certificate") {
		t.Errorf("with a key for a CA: %v", err)
	}
	write(t, dir, "ca.crt", certificate)
	server, err := files.Server(log)
	if err != nil {
		t.Fatal(err)
	}
	current := func() *tls.Config {
		config, _ := server.GetConfigForClient(nil)
		return config
	}
	first := current()
	if first.ClientAuth != tls.RequireAndVerifyClientCert || current() != first {
		t.Error("want one shared configuration that requires a client certificate")
	}

	certificate, key = selfSigned(t, "new")
	write(t, dir, "tls.crt", certificate)
	if current() != first || !strings.Contains(logged.String(), "last good certificate") {
		t.Errorf("with only the certificate replaced, want the old pair and a log line; logged %q", &logged)
	}
	write(t, dir, "tls.key", key)
	if name := current().Certificates[0].Leaf.Subject.CommonName; name != "new" {
		t.Errorf("with both replaced, it serves %q", name)
	}
}
