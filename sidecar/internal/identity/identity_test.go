package identity

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lameduck-mesh/lameduck/sidecar/internal/envoyconfig"
)

const life = 30 * time.Hour

func sign(publicKey []byte) (string, error) {
	key, err := x509.ParsePKIXPublicKey(publicKey)
	if err != nil {
		return "", err
	}
	issuerKey := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{NotAfter: time.Now().Add(life)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key, issuerKey)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), err
}

func startKeeper(t *testing.T, sign func(context.Context, []byte) (string, error)) <-chan envoyconfig.Identity {
	t.Helper()
	identities := make(chan envoyconfig.Identity, 10)
	set := func(identity envoyconfig.Identity) { identities <- identity }
	go Keeper{Sign: sign, Set: set, Log: slog.New(slog.DiscardHandler)}.Run(t.Context())
	return identities
}

func TestACertificateIsRenewedWithANewKeyAfterAThirdOfItsLife(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		identities := startKeeper(t, func(_ context.Context, key []byte) (string, error) { return sign(key) })
		began := time.Now()
		first := <-identities
		second := <-identities
		if time.Since(began) != life/3 || !first.Expiry.Equal(began.Add(life)) {
			t.Errorf("one that expires at %v was renewed after %v", first.Expiry, time.Since(began))
		}
		if second.Overdue || string(second.Pair.Key) == string(first.Pair.Key) {
			t.Error("the second is overdue, or has the same key")
		}
	})
}

func TestACertificateIsOverdueUntilTheControlPlaneIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replicas := make(chan struct{}, 1)
		replicas <- struct{}{}
		identities := startKeeper(t, func(ctx context.Context, key []byte) (string, error) {
			select {
			case <-replicas:
				return sign(key)
			case <-ctx.Done():
				return "", ctx.Err()
			}
		})
		began := time.Now()
		first := <-identities
		if got := <-identities; !got.Overdue || got.Pair != first.Pair || time.Since(began) != life*6/10 {
			t.Errorf("after %v it is overdue=%t", time.Since(began), got.Overdue)
		}
		replicas <- struct{}{}
		if got := <-identities; got.Overdue || got.Pair == first.Pair {
			t.Error("it was not renewed")
		}
	})
}

func TestARefusalAndABadChainAreTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tries atomic.Int32
		began := time.Now()
		<-startKeeper(t, func(_ context.Context, key []byte) (string, error) {
			switch tries.Add(1) {
			case 1:
				return "", errors.New("refused")
			case 2:
				return "not PEM", nil
			default:
				return sign(key)
			}
		})
		if time.Since(began) != 2*time.Second {
			t.Errorf("the first certificate came after %v", time.Since(began))
		}
	})
}
