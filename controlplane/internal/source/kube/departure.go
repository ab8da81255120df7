package kube

import (
	"context"
	"log/slog"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/auth"
	"github.com/lameduck-mesh/lameduck/controlplane/internal/leave"
)

const (
	// forcedGrace is the seconds that kubelet gives a pod that was deleted with --force.
	forcedGrace int64 = 2
	// departureTimeout bounds all the reads for one departure.
	departureTimeout = 2 * time.Second
)

// Departures finds out why a pod is leaving. It asks the API server, since the hook may come before the watch.
type Departures struct {
	Client kubernetes.Interface
	Log    *slog.Logger
}

// ReadDeparture takes what it cannot read for a delete with a replacement coming, which costs only time.
func (d Departures) ReadDeparture(ctx context.Context, peer auth.Peer) leave.Departure {
	ctx, cancel := context.WithTimeout(ctx, departureTimeout)
	defer cancel()
	pod, err := d.Client.CoreV1().Pods(peer.Namespace).Get(ctx, peer.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err), err == nil && string(pod.UID) != peer.UID:
		return leave.Departure{GraceSeconds: new(forcedGrace)}
	case err != nil:
		d.Log.Warn("reading a leaving pod", "pod", peer.FullName(), "cause", err)
		return leave.Departure{ReadFailed: true, Replaced: true}
	case pod.DeletionTimestamp == nil:
		return leave.Departure{NotDeleted: true}
	}
	replaced, err := d.isReplaced(ctx, pod)
	return leave.Departure{
		GraceSeconds: new(max(ptr.Deref(pod.DeletionGracePeriodSeconds, 0), 1)),
		Replaced:     replaced || err != nil && !apierrors.IsNotFound(err),
	}
}

// isReplaced is false for a StatefulSet, a DaemonSet and a Recreate rollout, which wait for the pod to be gone.
func (d Departures) isReplaced(ctx context.Context, pod *corev1.Pod) (bool, error) {
	apps := d.Client.AppsV1()
	owner := metav1.GetControllerOf(pod)
	if owner == nil || owner.Kind != "ReplicaSet" {
		return false, nil
	}
	set, err := apps.ReplicaSets(pod.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	setWantsPods := wantsPods(set.ObjectMeta, set.Spec.Replicas)
	owner = metav1.GetControllerOf(set)
	if owner == nil || owner.Kind != "Deployment" {
		return setWantsPods, nil
	}
	deployment, err := apps.Deployments(pod.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	rolls := deployment.Spec.Strategy.Type != appsv1.RecreateDeploymentStrategyType
	return wantsPods(deployment.ObjectMeta, deployment.Spec.Replicas) && (rolls || setWantsPods), nil
}

func wantsPods(workload metav1.ObjectMeta, replicas *int32) bool {
	return workload.DeletionTimestamp == nil && ptr.Deref(replicas, 1) > 0
}
