// Package webhook connects the injector to a cluster: it serves the admission webhook, and counts the pods that the
// webhook has missed.
package webhook

import (
	"context"
	"crypto/tls"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/lameduck-mesh/lameduck/internal/exitreport"
	"github.com/lameduck-mesh/lameduck/internal/inject"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
)

// Trust has the webhook's certificate, and what a new pod needs in order to reach the control plane.
type Trust interface {
	TLS() *tls.Config
	Mesh() podspec.Mesh
}

// Warner writes a Warning Event, once for each reason and occasion.
type Warner interface {
	Warn(about corev1.ObjectReference, reason, message, occasion string)
}

// NewServer returns the webhook's server. It fills in config.Mesh for each pod, since the roots can change.
func NewServer(config inject.Config, client kubernetes.Interface, trust Trust, events Warner) *http.Server {
	// Anyone may call the webhook, and the reports of drains must still find room in the queue of Events.
	eventLimit := flowcontrol.NewTokenBucketPassiveRateLimiter(1, 100)
	handler := inject.Webhook{
		Config: func() inject.Config {
			current := config
			current.Mesh = new(trust.Mesh())
			return current
		},
		Namespace: func(ctx context.Context, name string) (*corev1.Namespace, error) {
			return client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
		},
		Policies: func(ctx context.Context, namespace string) ([]networkingv1.NetworkPolicy, error) {
			list, err := client.NetworkingV1().NetworkPolicies(namespace).List(ctx, metav1.ListOptions{})
			if err != nil {
				return nil, err
			}
			return list.Items, nil
		},
		Skipped: func(about corev1.ObjectReference, message string) {
			if !eventLimit.TryAccept() {
				return
			}
			// A workload gets one Event a minute, however many pods it creates.
			occasion := string(about.UID) + message + time.Now().Truncate(time.Minute).String()
			events.Warn(about, exitreport.ReasonNotInjected, message, occasion)
		},
	}
	server := &http.Server{Handler: handler, TLSConfig: trust.TLS(), ReadHeaderTimeout: 10 * time.Second}
	// The API server would stay with a replica that is leaving, and does not retry a call that meets its close.
	server.SetKeepAlivesEnabled(false)
	return server
}
