package why

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/lameduck-mesh/lameduck/internal/exitreport"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
)

// overdue is how long after the grace period a working kubelet has killed every container.
const overdue = 20 * time.Second

func afterRelease(s *statusapi.Why, pod *corev1.Pod) []Cause {
	switch {
	case len(s.InOwnHook) > 0:
		return []Cause{{
			"own-hook", "It is waiting for a container's own preStop hook, which runs after the drain.", printable(s.InOwnHook),
			"If that hook only sleeps, remove it: the drain does its job.",
		}}
	case s.AppRunning:
		return []Cause{app(pod, s.Signalled, s.Left)}
	case s.Unsent || ptr.Deref(s.Requests, 0) > 0:
		return []Cause{{
			"slow-reader", fmt.Sprintf("The app has ended, and a client is still reading its last answer, for up to %.0f s more.", s.Left), nil,
			"None is needed: the pod goes when the client has its last byte.",
		}}
	}
	return nil
}

// app cannot see the process's handlers, so it says what is most likely.
func app(pod *corev1.Pod, signalled, left float64) Cause {
	if pod == nil {
		return Cause{
			"app", fmt.Sprintf("It is waiting for the app, whose SIGTERM was due %.0f s ago, and which still runs.", signalled), nil,
			"Make the app exit on SIGTERM. Lameduck never kills it.",
		}
	}
	cause := Cause{
		"app", fmt.Sprintf("It is waiting for the app, which got SIGTERM %.0f s ago and still runs. It will be killed in %.0f s.", signalled, left), nil,
		"Make the app exit on SIGTERM. If a shell script starts it, use exec, so that the signal reaches it.",
	}
	isPID1 := !ptr.Deref(pod.Spec.ShareProcessNamespace, false) && !pod.Spec.HostPID
	for _, name := range running(pod) {
		item := "container " + name
		if slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == name && hasExecHook(c) }) {
			item += ", whose SIGTERM comes only after its own preStop command"
		} else if isPID1 {
			item += ", whose program is PID 1: with no handler, it ignores SIGTERM"
		}
		cause.Items = append(cause.Items, item)
	}
	if isPID1 {
		cause.Fix = `Give the app a handler for SIGTERM, or annotate the pod with lameduck.dev/share-process-namespace: "true", so that it is not PID 1.`
	}
	return cause
}

func hasExecHook(c corev1.Container) bool {
	return c.Lifecycle != nil && c.Lifecycle.PreStop != nil && c.Lifecycle.PreStop.Exec != nil
}

// running names the pod's containers that have not ended, but for ours.
func running(pod *corev1.Pod) (names []string) {
	for _, c := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
		if c.State.Running != nil && c.Name != podspec.SidecarContainer {
			names = append(names, c.Name)
		}
	}
	return names
}

// deletedAt undoes the grace period, which a deletionTimestamp includes.
func deletedAt(pod *corev1.Pod) time.Time {
	return pod.DeletionTimestamp.Add(-time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second)
}

// whileTerminating is for a deleted pod whose sidecar has no drain to tell of.
func whileTerminating(f Facts, now time.Time) []Cause {
	pod := f.Pod
	left := pod.DeletionTimestamp.Sub(now)
	switch isRunning := len(running(pod)) > 0; {
	case isRunning && left < -overdue && f.Sidecar == nil:
		return []Cause{{
			"node", "Its grace period is over, and its node has not reported that it ended.", []string{"node " + pod.Spec.NodeName},
			"See `kubectl describe node " + pod.Spec.NodeName + "`. If the node is gone for good, delete it.",
		}}
	case isRunning && f.SidecarError != "":
		return []Cause{{
			"unreachable", "Its sidecar could not be asked.", []string{exitreport.Printable(f.SidecarError)},
			"Get the right to create pods/portforward, or to get pods/proxy, in this namespace. If you have it, read the sidecar's log.",
		}}
	case isRunning && f.Sidecar == nil:
		return []Cause{app(pod, now.Sub(deletedAt(pod)).Seconds(), max(left.Seconds(), 0))}
	case !isRunning && len(pod.Finalizers) > 0:
		return []Cause{{
			"finalizer", "Its containers have ended, and a finalizer keeps the pod's record. Lameduck sets none.", printable(pod.Finalizers),
			fmt.Sprintf(`See to the controller that owns it. If that is gone: kubectl -n %s patch pod %s --type merge -p '{"metadata":{"finalizers":null}}'`, pod.Namespace, pod.Name),
		}}
	}
	return []Cause{{"kubelet", "It is waiting for kubelet's next step.", nil, "None is needed, unless this lasts: then see `kubectl describe node " + pod.Spec.NodeName + "`."}}
}
