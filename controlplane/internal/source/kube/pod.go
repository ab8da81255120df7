package kube

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/mesh"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// forcedGrace is what kubelet gives a pod that was deleted with --force.
const forcedGrace int64 = 2

// pod is a caller whose token has been checked.
type pod struct {
	cluster                  *Cluster
	namespace, name, account string
	uid                      types.UID
}

func (p *pod) Name() string { return p.namespace + "/" + p.name }

func (p *pod) Identity() string { return routing.Identity(p.namespace, p.account) }

func (p *pod) Own([]string) []mesh.PodID { return []mesh.PodID{mesh.PodID(p.uid)} }

func (p *pod) Follow(ctx context.Context, wake func()) {
	context.AfterFunc(ctx, p.cluster.store.watch(p.uid, wake))
}

func (p *pod) Facts() mesh.Facts {
	facts := p.cluster.store.facts(p.namespace, p.uid)
	facts.Unsure = facts.Unsure || p.cluster.Problem() != ""
	return facts
}

// Departure takes what it cannot read for a delete with a replacement coming, which costs only time.
func (p *pod) Departure(ctx context.Context) mesh.Departure {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	object, err := p.cluster.Client.CoreV1().Pods(p.namespace).Get(ctx, p.name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) || err == nil && object.UID != p.uid:
		return mesh.Departure{GraceSeconds: ptr.To(forcedGrace)}
	case err != nil:
		p.cluster.Log.Warn("reading a leaving pod", "pod", p.Name(), "cause", err)
		return mesh.Departure{Unread: true, Replaced: true}
	case object.DeletionTimestamp == nil:
		return mesh.Departure{NotDeleted: true}
	}
	replaced, err := p.isReplaced(ctx, object)
	return mesh.Departure{
		GraceSeconds: ptr.To(max(ptr.Deref(object.DeletionGracePeriodSeconds, 0), 1)),
		Replaced:     replaced || err != nil && !apierrors.IsNotFound(err),
	}
}

// isReplaced is false for a StatefulSet, a DaemonSet and a Recreate rollout, which wait for the pod to be gone.
func (p *pod) isReplaced(ctx context.Context, object *corev1.Pod) (bool, error) {
	wants := func(meta metav1.ObjectMeta, replicas *int32) bool {
		return meta.DeletionTimestamp == nil && ptr.Deref(replicas, 1) > 0
	}
	owner, apps := metav1.GetControllerOf(object), p.cluster.Client.AppsV1()
	if owner == nil || owner.Kind != "ReplicaSet" {
		return false, nil
	}
	set, err := apps.ReplicaSets(p.namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	if owner = metav1.GetControllerOf(set); owner == nil || owner.Kind != "Deployment" {
		return wants(set.ObjectMeta, set.Spec.Replicas), nil
	}
	deployment, err := apps.Deployments(p.namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	rolls := deployment.Spec.Strategy.Type != appsv1.RecreateDeploymentStrategyType
	return wants(deployment.ObjectMeta, deployment.Spec.Replicas) && (rolls || wants(set.ObjectMeta, set.Spec.Replicas)), nil
}
