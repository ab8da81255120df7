package rehearse

// This file finds the pods and the Service, and refuses a rehearsal that would be unsafe or could not end.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/lameduck-mesh/lameduck/cli/workloads"
	"github.com/lameduck-mesh/lameduck/internal/change"
)

func isReady(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// awaitOldPods waits for the workload's terminating pods to go, since `kubectl rollout status` returns before they
// have. It gives up on a pod that has outlived its grace period.
func (r *Rehearsal) awaitOldPods(ctx context.Context, progress io.Writer) error {
	const kubeletsLag = 10 * time.Second
	isTerminating := func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil && time.Since(pod.DeletionTimestamp.Time) < kubeletsLag
	}
	for first := true; ; first = false {
		pods, err := r.workload.Pods(ctx, r.cluster.Client)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(pods, isTerminating) {
			return r.readWorkload(ctx) // its status may have changed during the wait
		}
		if first {
			fmt.Fprintf(progress, "Waiting for the old pods of %s to go.\n", r.options.Workload)
		}
		change.Sleep(ctx, time.Second, nil)
	}
}

// chooseLeaving lists the workload's pods, and picks those to remove. It fails if the workload is not healthy.
func (r *Rehearsal) chooseLeaving(ctx context.Context) error {
	pods, err := r.workload.Pods(ctx, r.cluster.Client)
	if err != nil {
		return err
	}
	r.pods = pods
	name, wanted := r.options.Workload, r.workload.Replicas
	ready := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return !isReady(pod) })
	switch {
	case wanted == 0:
		return fmt.Errorf("%s has no pod; scale it up first", name)
	case r.workload.IsRolling || len(ready) != wanted || len(pods) != wanted:
		return fmt.Errorf("%s is not settled: it wants %d pods and has %d, of which %d are ready; "+
			"wait for `kubectl rollout status`", name, wanted, len(pods), len(ready))
	case r.options.Restart && !r.workload.RollsAll:
		return fmt.Errorf("%s is paused, or does not replace all its pods by itself; leave out --restart", name)
	case r.options.Restart:
		r.leaving = pods
	default:
		r.leaving = pods[:1]
	}
	return nil
}

// serviceAddress returns the ClusterIP and port of the workload's Service.
func (r *Rehearsal) serviceAddress(ctx context.Context) (string, error) {
	services, err := r.cluster.Client.CoreV1().Services(r.cluster.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", err
	}
	var addresses, choices []string
	var isSticky bool
	for _, service := range services.Items {
		spec := service.Spec
		if !workloads.Selects(service, &r.leaving[0]) || net.ParseIP(spec.ClusterIP) == nil ||
			!slices.Contains([]string{"", service.Name}, r.options.Service) {
			continue
		}
		for _, port := range spec.Ports {
			number := strconv.Itoa(int(port.Port))
			if port.Protocol == corev1.ProtocolTCP && slices.Contains([]string{"", port.Name, number}, r.options.Port) {
				isSticky = spec.SessionAffinity == corev1.ServiceAffinityClientIP ||
					ptr.Deref(spec.InternalTrafficPolicy, "") == corev1.ServiceInternalTrafficPolicyLocal
				addresses = append(addresses, net.JoinHostPort(spec.ClusterIP, number))
				choices = append(choices, "--service "+service.Name+" --port "+number)
			}
		}
	}
	switch len(addresses) {
	case 0:
		return "", fmt.Errorf("no Service with a ClusterIP leads to %s; see to --service and --port, or give --url",
			r.options.Workload)
	case 1:
		if isSticky && len(r.leaving) < r.workload.Replicas {
			return "", errors.New("its Service keeps a client to some pods, which an eviction may miss; give --restart")
		}
		return addresses[0], nil
	default:
		return "", fmt.Errorf(
			"several ports lead to %s; choose one: %s",
			r.options.Workload,
			strings.Join(choices, ", or "),
		)
	}
}

// checkRights returns an error that lists every RBAC right that the user lacks, before anything is changed.
func (r *Rehearsal) checkRights(ctx context.Context) error {
	type right = authorizationv1.ResourceAttributes
	needed := []right{{Verb: "list", Resource: "pods"}, {Verb: "create", Resource: "pods", Subresource: "eviction"}}
	if r.options.Restart {
		needed = append(
			needed,
			right{Verb: "patch", Group: "apps", Resource: r.workload.Kind + "s", Name: r.workload.Name},
		)
	}
	if !r.isLocal() {
		needed = append(needed,
			right{Verb: "list", Resource: "services"},
			right{Verb: "create", Group: "batch", Resource: "jobs"},
			right{Verb: "delete", Group: "batch", Resource: "jobs"},
			right{Verb: "create", Resource: "pods", Subresource: "portforward"},
		)
	}
	var lacking []string
	for _, attributes := range needed {
		attributes.Namespace = r.cluster.Namespace
		review := &authorizationv1.SelfSubjectAccessReview{}
		review.Spec.ResourceAttributes = &attributes
		review, err := r.cluster.Client.AuthorizationV1().
			SelfSubjectAccessReviews().
			Create(ctx, review, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		if !review.Status.Allowed {
			resource := strings.TrimSuffix(attributes.Resource+"/"+attributes.Subresource, "/")
			lacking = append(lacking, attributes.Verb+" "+resource)
		}
	}
	if len(lacking) > 0 {
		return fmt.Errorf("ask for these rights in %s: %s", r.cluster.Namespace, strings.Join(lacking, ", "))
	}
	return nil
}
