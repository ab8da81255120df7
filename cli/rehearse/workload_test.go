package rehearse

import (
	"cmp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
)

func TestARehearsalWaitsForOldPodsButNotForEver(t *testing.T) {
	waits := map[time.Duration]time.Duration{30 * time.Second: 30 * time.Second, time.Hour: 100 * time.Second}
	for goesAfter, want := range waits {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			db := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "db"}}
			db.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}}
			client := fake.NewClientset(db, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
				Name:              "db-0",
				Labels:            db.Spec.Selector.MatchLabels,
				DeletionTimestamp: &metav1.Time{Time: began.Add(90 * time.Second)},
				OwnerReferences:   []metav1.OwnerReference{{Kind: "StatefulSet", Name: "db", Controller: new(true)}},
			}})
			defer time.AfterFunc(goesAfter-time.Millisecond, func() {
				_ = client.CoreV1().Pods("").Delete(t.Context(), "db-0", metav1.DeleteOptions{})
			}).Stop()
			r := &Rehearsal{cluster: Cluster{Client: client}, options: Options{Workload: "statefulset/db"}}
			var progress strings.Builder
			if err := cmp.Or(r.readWorkload(t.Context()), r.awaitOldPods(t.Context(), &progress)); err != nil {
				t.Fatal(err)
			}
			if waited := time.Since(began); waited != want || strings.Count(progress.String(), "Waiting") != 1 {
				t.Errorf("it waited %v, want %v, and said %q", waited, want, &progress)
			}
		})
	}
}
