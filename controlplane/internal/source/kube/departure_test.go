package kube

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/auth"
	"github.com/lameduck-mesh/lameduck/controlplane/internal/leave"
)

func TestReadDeparture(t *testing.T) {
	ownedBy := func(kind string) string {
		return "ownerReferences: [{kind: " + kind + ", name: web, controller: true}]"
	}
	pod := func(metadata string) runtime.Object {
		return parse[corev1.Pod](t, "metadata: {namespace: shop, name: web, "+metadata+"}")
	}
	deleted := func(owner string) runtime.Object {
		return pod("uid: a, deletionTimestamp: 2020-01-01T00:00:00Z, deletionGracePeriodSeconds: 40, " + ownedBy(owner))
	}
	const named = "{metadata: {namespace: shop, name: web, "
	deployed := func(setSpec, deploymentSpec string) []runtime.Object {
		return []runtime.Object{
			deleted("ReplicaSet"),
			parse[appsv1.ReplicaSet](t, named+ownedBy("Deployment")+"}, spec: {"+setSpec+"}}"),
			parse[appsv1.Deployment](t, named+"}, spec: {"+deploymentSpec+"}}"),
		}
	}
	const recreate = "strategy: {type: Recreate}"
	forced := leave.Departure{GraceSeconds: new(int64(2))}
	final := leave.Departure{GraceSeconds: new(int64(40))}
	replaced := leave.Departure{GraceSeconds: new(int64(40)), Replaced: true}

	for name, c := range map[string]struct {
		objects    []runtime.Object
		unreadable string
		want       leave.Departure
	}{
		"deleted by force":        {want: forced},
		"its name is taken":       {objects: []runtime.Object{pod("uid: b")}, want: forced},
		"not deleted":             {objects: []runtime.Object{pod("uid: a")}, want: leave.Departure{NotDeleted: true}},
		"a StatefulSet's":         {objects: []runtime.Object{deleted("StatefulSet")}, want: final},
		"its ReplicaSet has gone": {objects: []runtime.Object{deleted("ReplicaSet")}, want: final},
		"a rolling update":        {objects: deployed("replicas: 0", ""), want: replaced},
		"scaled to zero":          {objects: deployed("replicas: 0", "replicas: 0"), want: final},
		"a Recreate rollout":      {objects: deployed("replicas: 0", recreate), want: final},
		"evicted, under Recreate": {objects: deployed("replicas: 1", recreate), want: replaced},
		"an unreadable owner":     {objects: deployed("", "replicas: 0"), unreadable: "deployments", want: replaced},
		"an unreadable pod":       {unreadable: "pods", want: leave.Departure{ReadFailed: true, Replaced: true}},
	} {
		client := fake.NewSimpleClientset(c.objects...)
		client.PrependReactor("get", c.unreadable, func(k8stesting.Action) (bool, runtime.Object, error) {
			return true, nil, errors.New("unavailable")
		})
		departures := Departures{Client: client, Log: slog.New(slog.DiscardHandler)}
		got := departures.ReadDeparture(t.Context(), auth.Peer{Namespace: "shop", Name: "web", UID: "a"})
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
