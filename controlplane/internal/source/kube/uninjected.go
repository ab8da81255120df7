package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
)

// Uninjected counts the living pods that have opted in and have no sidecar. It reads the API server's cache.
func (c *Cluster) Uninjected(ctx context.Context) (int, error) {
	const optedIn = podspec.InjectLabel + "=" + podspec.InjectEnabled
	core := c.Client.CoreV1()
	namespaces, err := core.Namespaces().List(ctx, metav1.ListOptions{LabelSelector: optedIn, ResourceVersion: "0"})
	if err != nil {
		return 0, fmt.Errorf("listing namespaces: %w", err)
	}
	selectors := map[string]string{corev1.NamespaceAll: optedIn}
	for _, namespace := range namespaces.Items {
		selectors[namespace.Name] = fmt.Sprintf("%s notin (%s,%s)", podspec.InjectLabel, podspec.InjectEnabled, podspec.InjectDisabled)
	}
	count := 0
	for namespace, selector := range selectors {
		pods, err := core.Pods(namespace).List(ctx, metav1.ListOptions{
			LabelSelector: selector + ",!" + podspec.SidecarLabel, FieldSelector: "status.phase!=Succeeded,status.phase!=Failed", ResourceVersion: "0",
		})
		if err != nil {
			return 0, fmt.Errorf("listing pods: %w", err)
		}
		count += len(pods.Items)
	}
	return count, nil
}
