package kube

// This file says for which pods the mesh is off.

import (
	"maps"

	"k8s.io/apimachinery/pkg/types"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// bypassesNamespace is true by the namespace's own annotation, or by that of the control plane's.
func (o *objects) bypassesNamespace(name string) bool {
	for _, key := range []string{name, o.system} {
		if namespace := o.namespaces.get(key); namespace != nil && podspec.Bypasses(namespace.Annotations) {
			return true
		}
	}
	return false
}

// meshedPods leaves out the pods that must be called as if they had no sidecar. A bypassed pod knows a mesh caller
// only by its TLS, so with TLS off it would pass our header to the app.
func (o *objects) meshedPods(namespace string, pods map[types.UID]*podInfo) map[types.UID]*podInfo {
	if o.modes.of(namespace) != routing.TLSOff {
		return pods
	}
	if o.bypassesNamespace(namespace) {
		return nil
	}
	pods = maps.Clone(pods)
	maps.DeleteFunc(pods, func(_ types.UID, pod *podInfo) bool { return pod.bypass })
	return pods
}
