package webhook

import (
	"crypto/tls"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-mesh/lameduck/internal/inject"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
)

type noTrust struct{}

func (noTrust) TLS() *tls.Config   { return nil }
func (noTrust) Mesh() podspec.Mesh { return podspec.Mesh{} }

type eventCounter struct{ count int }

func (c *eventCounter) Warn(corev1.ObjectReference, string, string, string) { c.count++ }

func TestCallsOfTheWebhookCannotFillTheQueueOfEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := &eventCounter{}
		handler := NewServer(inject.Config{}, nil, noTrust{}, events).Handler.(inject.Webhook)
		for n := range 2000 {
			handler.Skipped(corev1.ObjectReference{Name: fmt.Sprint(n)}, "skipped")
		}
		atOnce := events.count
		time.Sleep(time.Second)
		handler.Skipped(corev1.ObjectReference{}, "skipped")
		if atOnce > 100 || events.count != atOnce+1 {
			t.Errorf("got %d Events at once, and %d a second later", atOnce, events.count)
		}
	})
}
