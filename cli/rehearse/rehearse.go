// Package rehearse is `lameduck rehearse`: it evicts or restarts a workload's pods under load, and says what was lost.
//
// Prepare changes nothing. Run starts the caller, removes pods and returns a Record, from which Judge makes the Report.
package rehearse

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/lameduck-mesh/lameduck/cli/workloads"
	"github.com/lameduck-mesh/lameduck/internal/inject"
	"github.com/lameduck-mesh/lameduck/internal/rehearsal"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
)

const (
	// trialRequests is how many requests must succeed before any pod is removed.
	trialRequests = 20
	// afterRecovery is how long the load goes on once all replicas are ready again, to catch callers that still use an
	// old pod.
	afterRecovery = 2 * time.Second
	// exitReportWait is how long the control plane gets to write the last pod's Event.
	exitReportWait = 5 * time.Second
	pollEvery      = 200 * time.Millisecond
)

// Cluster is the access to the cluster, and the namespace, that a rehearsal uses.
type Cluster struct {
	Client          kubernetes.Interface
	Namespace       string
	SystemNamespace string
	// Forward connects to a port on a pod's loopback.
	Forward func(context.Context, *corev1.Pod, int) (net.Conn, error)
	// Get sends a GET for a path to a port on a pod's loopback.
	Get func(ctx context.Context, pod *corev1.Pod, port int, path string) (*http.Response, error)
	// LastExit returns the exit report in a pod's Events, or nil.
	LastExit func(context.Context, *corev1.Pod) (*statusapi.Exit, error)
}

// Options are the command's arguments and flags.
type Options struct {
	// Workload is a reference such as deployment/web.
	Workload string
	// Plan has a URL if the requests go from the user's machine. Otherwise they go to Path at a Service.
	Plan rehearsal.Plan
	Path string
	// Service, Port and Image are chosen automatically if they are empty.
	Service, Port, Image string
	Restart, Outside     bool
	// Timeout bounds the whole rehearsal.
	Timeout time.Duration
}

// Rehearsal is a rehearsal that has passed the checks of Prepare, and is ready to run.
type Rehearsal struct {
	cluster  Cluster
	options  Options
	plan     rehearsal.Plan
	workload workloads.Workload
	// pods are all of the workload's pods at the last check, and leaving are those that will be removed.
	pods, leaving []corev1.Pod
}

// Prepare checks that the workload is healthy, that the user has the rights, and that no PodDisruptionBudget forbids
// the rehearsal.
func Prepare(ctx context.Context, c Cluster, o Options, progress io.Writer) (*Rehearsal, error) {
	r := &Rehearsal{cluster: c, options: o, plan: o.Plan}
	if err := r.readWorkload(ctx); err != nil {
		return nil, err
	}
	if err := r.checkRights(ctx); err != nil {
		return nil, err
	}
	if err := r.awaitOldPods(ctx, progress); err != nil {
		return nil, err
	}
	if err := r.chooseLeaving(ctx); err != nil {
		return nil, err
	}
	if !r.isLocal() {
		address, err := r.serviceAddress(ctx)
		if err != nil {
			return nil, err
		}
		r.plan.URL = "http://" + address + o.Path
	}
	return r, r.checkBudgets(ctx)
}

func (r *Rehearsal) readWorkload(ctx context.Context) error {
	workload, err := workloads.Read(ctx, r.cluster.Client, r.cluster.Namespace, r.options.Workload)
	if err == nil {
		r.workload = workload
	}
	return err
}

// checkAgain repeats the checks of the workload and its budgets just before pods are removed, since the prompt and the
// caller's start can take minutes.
func (r *Rehearsal) checkAgain(ctx context.Context) error {
	if err := r.readWorkload(ctx); err != nil {
		return err
	}
	if err := r.chooseLeaving(ctx); err != nil {
		return err
	}
	return r.checkBudgets(ctx)
}

func (r *Rehearsal) isLocal() bool { return r.options.Plan.URL != "" }

func (r *Rehearsal) isMeshed() bool { return inject.HasSidecar(&r.leaving[0]) }

// Intent says what Run will do.
func (r *Rehearsal) Intent() string {
	from := "a new pod with no sidecar"
	switch {
	case r.isLocal():
		from = "this machine"
	case r.wantsSidecar():
		from = "a new pod with a sidecar"
	}
	change := "evict its pod " + r.leaving[0].Name
	if r.options.Restart {
		change = fmt.Sprintf(
			"restart all its pods, with up to %d of %d down at once",
			r.workload.MaxUnavailable,
			r.workload.Replicas,
		)
	}
	return fmt.Sprintf("Rehearsing %s in %s will:\n  - send %.0f %s requests a second to %s, from %s\n  - %s",
		r.options.Workload, r.cluster.Namespace, 1/r.plan.Interval.Seconds(), r.plan.Method, r.plan.URL, from, change)
}

// Run performs the rehearsal, and writes each step to progress.
func (r *Rehearsal) Run(ctx context.Context, progress io.Writer) (Record, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, r.options.Timeout,
		fmt.Errorf("%v have passed; give a longer --timeout", r.options.Timeout))
	defer cancel()
	record := r.newRecord()
	send := func(stop <-chan struct{}, report func(rehearsal.Result)) error {
		rehearsal.Send(ctx, r.plan, stop, report)
		return nil
	}
	var caller *callerPod
	if !r.isLocal() {
		fmt.Fprintln(progress, "Starting the caller's pod.")
		caller = r.newCallerPod()
		defer caller.remove(ctx)
		if err := caller.start(ctx); err != nil {
			return record, fmt.Errorf("starting the caller's pod: %w", err)
		}
		record.IsMeshCaller = caller.isMeshCaller()
		send = func(stop <-chan struct{}, report func(rehearsal.Result)) error {
			return rehearsal.SendThrough(ctx, caller.conn, r.plan, stop, report)
		}
	}
	traffic := startTraffic(send)
	defer func() {
		cancel()
		<-traffic.ended
	}()

	fmt.Fprintln(progress, "Checking that the path answers.")
	if err := traffic.awaitTrial(ctx); err != nil {
		return record, err
	}
	if err := r.checkAgain(ctx); err != nil {
		return record, err
	}
	var err error
	if record.Pods, record.Ready, err = r.replacePods(ctx, traffic, progress); err != nil {
		return record, err
	}
	fmt.Fprintln(progress, "The workload is whole. Waiting for the last answers.")
	if record.Results, err = traffic.finish(ctx); err != nil {
		return record, err
	}
	if record.IsMeshCaller {
		if record.Replays, err = caller.replays(ctx); err != nil {
			return record, fmt.Errorf("asking the caller's sidecar for its replays: %w", err)
		}
	}
	r.addExitReports(ctx, record.Pods)
	return record, nil
}

func (r *Rehearsal) newRecord() Record {
	return Record{
		Namespace:         r.cluster.Namespace,
		Workload:          r.options.Workload,
		Method:            r.plan.Method,
		IsMeshed:          r.isMeshed(),
		IsInjectedOffline: inject.HasSidecar(&corev1.Pod{Spec: r.workload.Template.Spec}),
		Replicas:          r.workload.Replicas,
		Grace:             r.workload.Grace(),
	}
}

// addExitReports sets each pod's exit report from its Events. It skips a report that does not come in time, or that the
// user may not read, since the counts do not depend on it.
func (r *Rehearsal) addExitReports(ctx context.Context, pods []PodExit) {
	ctx, cancel := context.WithTimeout(ctx, exitReportWait)
	defer cancel()
	for i := range pods {
		_ = poll(ctx, func() (done bool, err error) {
			if !inject.HasSidecar(&r.leaving[i]) {
				return true, nil
			}
			exit, err := r.cluster.LastExit(ctx, &r.leaving[i])
			if exit != nil {
				pods[i].Exit = exit
			}
			return exit != nil && !exit.Pending, err
		})
	}
}

// poll calls try until it is done or fails.
func poll(ctx context.Context, try func() (done bool, err error)) error {
	for {
		done, err := try()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if done || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-time.After(pollEvery):
		}
	}
}

var errCallerGone = errors.New("the connection to the caller's pod broke, so the counts are not known")
