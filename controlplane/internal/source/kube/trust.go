package kube

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/ca"
	"github.com/lameduck-mesh/lameduck/internal/chart"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
)

const rootsKey = "roots.json"

// Trust keeps the CA, and publishes what pods and the API server need in order to reach us.
type Trust struct {
	Cluster *Cluster
	// Secret holds the CA. It is created if it is missing, unless it is another's.
	Secret   string
	External bool
	// Life is how long the certificates last.
	Life time.Duration
	// ServiceCIDRs are read from the cluster if there are none.
	ServiceCIDRs []netip.Prefix

	state atomic.Pointer[trustState]
}

type trustState struct {
	authority *ca.Authority
	serving   *tls.Certificate
	renewAt   time.Time
	mesh      podspec.Mesh
}

// Mesh is valid after the first Sync.
func (t *Trust) Mesh() podspec.Mesh { return t.state.Load().mesh }

// Authority is the one that signs now.
func (t *Trust) Authority() *ca.Authority { return t.state.Load().authority }

// TLS serves the control plane's latest certificate.
func (t *Trust) TLS() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS13, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		return t.state.Load().serving, nil
	}}
}

// Interval is how often Sync should run.
func (t *Trust) Interval() time.Duration { return min(t.Life/10, 10*time.Second) }

// Sync is safe when replicas run it at once. After an error the last good state stands.
func (t *Trust) Sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	var next trustState
	if last := t.state.Load(); last != nil {
		next = *last
	}
	err := t.syncRoots(ctx, &next)
	if next.authority == nil {
		return err
	}
	// Renewal needs no API server, so it goes on through the error.
	if time.Now().After(next.renewAt) {
		serving, err := next.authority.Serving(t.Life, chart.ControlPlaneHost(t.Cluster.Namespace))
		if err != nil {
			return err
		}
		next.serving, next.renewAt = serving, time.Now().Add(t.Life/3)
	}
	changed := t.state.Load() != nil && t.Mesh().Roots != next.mesh.Roots
	if t.state.Store(&next); changed {
		t.Cluster.store.wakeAll()
	}
	if err != nil {
		return err
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error { return t.syncWebhook(ctx, next.mesh.Roots) })
}

func (t *Trust) syncRoots(ctx context.Context, state *trustState) error {
	authority, err := t.loadAuthority(ctx)
	if err != nil {
		return fmt.Errorf("reading the CA from the Secret %s/%s: %w", t.Cluster.Namespace, t.Secret, err)
	}
	ranges, err := t.serviceRanges(ctx)
	if err != nil {
		return err
	}
	var roots []ca.Root
	mesh := podspec.Mesh{ServiceCIDRs: ranges}
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	if err := retry.OnError(retry.DefaultRetry, raced, func() (err error) {
		roots, err = t.publish(ctx, authority, &mesh)
		return err
	}); err != nil {
		return fmt.Errorf("writing the ConfigMap %s: %w", chart.MeshConfigMap, err)
	}
	state.mesh = mesh
	// A new root signs only once every replica has had time to tell its pods.
	heard := time.Since(authority.TrustedSince(roots)) > t.spread()
	if state.authority == nil || heard && !state.authority.Chain[0].Equal(authority.Chain[0]) {
		state.authority, state.renewAt = authority, time.Time{}
	}
	return nil
}

func (t *Trust) spread() time.Duration { return 3 * t.Interval() }

func (t *Trust) loadAuthority(ctx context.Context) (*ca.Authority, error) {
	secrets := t.Cluster.Client.CoreV1().Secrets(t.Cluster.Namespace)
	secret, err := secrets.Get(ctx, t.Secret, metav1.GetOptions{})
	if apierrors.IsNotFound(err) && !t.External {
		var certificate, key []byte
		if certificate, key, err = ca.Generate(); err != nil {
			return nil, err
		}
		secret, err = secrets.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: t.Secret}, Type: corev1.SecretTypeTLS,
			Data: map[string][]byte{corev1.TLSCertKey: certificate, corev1.TLSPrivateKeyKey: key},
		}, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) { // the other replica was first
			secret, err = secrets.Get(ctx, t.Secret, metav1.GetOptions{})
		}
	}
	if err != nil {
		return nil, err
	}
	return ca.Load(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey], secret.Data["ca.crt"])
}

func (t *Trust) serviceRanges(ctx context.Context) ([]netip.Prefix, error) {
	if len(t.ServiceCIDRs) > 0 {
		return t.ServiceCIDRs, nil
	}
	list, err := t.Cluster.Client.NetworkingV1().ServiceCIDRs().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading the ServiceCIDR objects (before Kubernetes 1.33, set the chart's serviceCIDRs): %w", err)
	}
	var ranges []netip.Prefix
	for _, item := range list.Items {
		for _, text := range item.Spec.CIDRs {
			if prefix, err := netip.ParsePrefix(text); err == nil {
				ranges = append(ranges, prefix)
			}
		}
	}
	return ranges, nil
}

// publish completes mesh with the roots, whose history the ConfigMap holds.
func (t *Trust) publish(ctx context.Context, authority *ca.Authority, mesh *podspec.Mesh) ([]ca.Root, error) {
	configMaps := t.Cluster.Client.CoreV1().ConfigMaps(t.Cluster.Namespace)
	config, err := configMaps.Get(ctx, chart.MeshConfigMap, metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	if missing {
		config = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: chart.MeshConfigMap}}
	} else if err != nil {
		return nil, err
	}
	var roots []ca.Root
	_ = json.Unmarshal([]byte(config.Data[rootsKey]), &roots) // without a history, only the present roots are trusted
	roots, mesh.Roots = ca.Rotate(roots, authority.Roots, time.Now(), t.Life+2*t.spread()), ""
	for _, root := range roots {
		mesh.Roots += root.PEM
	}
	data := map[string]string{}
	for key, value := range map[string]any{rootsKey: roots, chart.MeshKey: mesh} {
		text, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		data[key] = string(text)
	}
	if maps.Equal(config.Data, data) {
		return roots, nil
	}
	if config.Data = data; missing {
		_, err = configMaps.Create(ctx, config, metav1.CreateOptions{})
	} else {
		_, err = configMaps.Update(ctx, config, metav1.UpdateOptions{})
	}
	return roots, err
}

// syncWebhook owns the one field that the chart leaves out, so that applying the chart again resets nothing.
func (t *Trust) syncWebhook(ctx context.Context, roots string) error {
	webhooks := t.Cluster.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	config, err := webhooks.Get(ctx, chart.WebhookConfiguration, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("reading the webhook's configuration: %w", err)
	}
	changed := false
	for i := range config.Webhooks {
		client := &config.Webhooks[i].ClientConfig
		if client.Service != nil && client.Service.Namespace == t.Cluster.Namespace && !slices.Equal(client.CABundle, []byte(roots)) {
			client.CABundle, changed = []byte(roots), true
		}
	}
	if changed {
		_, err = webhooks.Update(ctx, config, metav1.UpdateOptions{FieldManager: "lameduck"})
	}
	return err
}
