package ca_test

import (
	"crypto/x509"
	"encoding/pem"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/ca"
	"github.com/lameduck-mesh/lameduck/internal/certs"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

func generate(t *testing.T) (authority *ca.Authority, certificate, key []byte) {
	certificate, key, err := ca.Generate()
	Check(t, err)
	return Must(ca.Load(certificate, key, nil))(t), certificate, key
}

func TestRotate(t *testing.T) {
	_, oldPEM, _ := generate(t)
	authority, currentPEM, _ := generate(t)
	const keep = time.Hour
	now := time.Now()
	longAgo := now.Add(-100 * keep)
	old := func(replaced time.Time) ca.Root {
		return ca.Root{PEM: string(oldPEM), Added: longAgo, Replaced: replaced}
	}
	added := ca.Root{PEM: string(currentPEM), Added: now}
	current := ca.Root{PEM: string(currentPEM), Added: now.Add(-keep)}
	restored := ca.Root{PEM: current.PEM, Added: current.Added, Replaced: longAgo}

	for name, c := range map[string]struct{ trusted, want []ca.Root }{
		"the first root":       {nil, []ca.Root{added}},
		"no change":            {[]ca.Root{current}, []ca.Root{current}},
		"a replacement":        {[]ca.Root{old(time.Time{})}, []ca.Root{old(now), added}},
		"the old one is kept":  {[]ca.Root{old(now.Add(-keep)), current}, []ca.Root{old(now.Add(-keep)), current}},
		"and then dropped":     {[]ca.Root{old(now.Add(-keep - 1)), current}, []ca.Root{current}},
		"a root has come back": {[]ca.Root{restored}, []ca.Root{current}},
	} {
		got := ca.Rotate(c.trusted, authority.Roots, now, keep)
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		if since := authority.TrustedSince(got); !since.Equal(c.want[len(c.want)-1].Added) {
			t.Errorf("%s: trusted since %v", name, since)
		}
	}
}

func TestLoadRefusesWhatCannotSign(t *testing.T) {
	authority, certificate, key := generate(t)
	_, otherCertificate, otherKey := generate(t)
	serving := Must(authority.Serving(time.Hour, "web"))(t)
	leafDER := Must(x509.MarshalPKCS8PrivateKey(serving.PrivateKey))(t)
	leafKey := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: leafDER})
	for name, parts := range map[string][3][]byte{
		"another key":  {certificate, otherKey, nil},
		"another root": {certificate, key, otherCertificate},
		"a leaf":       {[]byte(certs.Encode(serving.Leaf)), leafKey, certificate},
	} {
		if _, err := ca.Load(parts[0], parts[1], parts[2]); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}

func TestNoCertificateOutlastsItsCA(t *testing.T) {
	authority, _, _ := generate(t)
	leaf := Must(authority.Serving(20*365*24*time.Hour, "web"))(t).Leaf
	if !leaf.NotAfter.Equal(authority.Chain[0].NotAfter) {
		t.Errorf("it lasts until %v", leaf.NotAfter)
	}
}
