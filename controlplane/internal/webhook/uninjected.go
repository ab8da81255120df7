package webhook

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
)

// fromCache is the resourceVersion that lets the API server answer a list from its cache.
const fromCache = "0"

// Uninjected is the gauge of the living pods that have opted in and have no sidecar.
type Uninjected struct {
	client kubernetes.Interface
	gauge  prometheus.Gauge
}

// NewUninjected registers the gauge.
func NewUninjected(client kubernetes.Interface, registry prometheus.Registerer) *Uninjected {
	gauge := promauto.With(registry).NewGauge(prometheus.GaugeOpts{
		Name: "lameduck_uninjected_pods",
		Help: "Pods that have opted in and have no sidecar.",
	})
	return &Uninjected{client: client, gauge: gauge}
}

// Count counts the pods again. After an error the gauge keeps its last value.
func (u *Uninjected) Count(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	const (
		optedIn   = podspec.InjectLabel + "=" + podspec.InjectEnabled
		undecided = podspec.InjectLabel + " notin (" + podspec.InjectEnabled + "," + podspec.InjectDisabled + ")"
	)
	core := u.client.CoreV1()
	namespaces, err := core.Namespaces().List(ctx, metav1.ListOptions{
		LabelSelector:   optedIn,
		ResourceVersion: fromCache,
	})
	if err != nil {
		return fmt.Errorf("listing namespaces: %w", err)
	}
	// A pod opts in by its own label, or else by its namespace's.
	selectors := map[string]string{corev1.NamespaceAll: optedIn}
	for _, namespace := range namespaces.Items {
		selectors[namespace.Name] = undecided
	}
	count := 0
	for namespace, selector := range selectors {
		pods, err := core.Pods(namespace).List(ctx, metav1.ListOptions{
			LabelSelector:   selector + ",!" + podspec.SidecarLabel,
			FieldSelector:   "status.phase!=Succeeded,status.phase!=Failed",
			ResourceVersion: fromCache,
		})
		if err != nil {
			return fmt.Errorf("listing pods: %w", err)
		}
		count += len(pods.Items)
	}
	u.gauge.Set(float64(count))
	return nil
}
