// Package outbound routes the attempts that reach Envoy's slow path: a Router decides whether each fails, waits or goes
// on, and where. A call that succeeds at its first attempt does not involve the sidecar.
package outbound

import (
	"context"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/loss"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/envoyconfig"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/outbound/catalog"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/outbound/waitroom"
)

// Catalog has the Services that the pod calls.
type Catalog interface {
	Contents() catalog.Contents
	Lookup(ctx context.Context, name string) (envoy.Service, bool)
}

// Router decides about the calls of one sidecar.
type Router struct {
	Catalog Catalog
	Applied func() envoyconfig.Inputs
	Room    *waitroom.Room

	replays atomic.Int64
}

// Replays counts the calls that were sent once more because their pod died.
func (r *Router) Replays() int64 { return r.replays.Load() }

// Route decides where an attempt goes, or that the call fails. It blocks while the call waits for a pod.
func (r *Router) Route(ctx context.Context, call envoy.Call) envoy.Way {
	if _, isKnown := r.Catalog.Contents().Services[call.Called]; !isKnown {
		r.lookUp(ctx, call.Called)
	}
	reset := envoy.Way{Fails: loss.Reset, Text: "the pod went away before it had answered\n"}
	if call.Deliveries > replaysOf(call, r.Catalog.Contents().Services[call.Called].Replay) {
		return reset
	}
	way := r.awaitWay(ctx, call)
	switch {
	case way.Fails != "" && call.Deliveries > 0:
		return reset // any other cause would claim that no app saw the request
	case call.IsReplay:
		r.replays.Add(1)
	}
	return way
}

func (r *Router) awaitWay(ctx context.Context, call envoy.Call) envoy.Way {
	holding, cancel := context.WithTimeout(ctx, envoy.LongestHold)
	defer cancel()
	outcome := r.Room.Wait(holding, call)
	switch outcome {
	case waitroom.NoPod:
		return envoy.Way{Fails: loss.NoPod, Text: "this Service has no pod, and none is on its way\n"}
	case waitroom.Expired:
		const text = "no pod of this Service took the request, and the time to wait for one is used up\n"
		return envoy.Way{Fails: loss.WaitExpired, Text: text}
	case waitroom.Full:
		const text = "this Service has no pod, and too many requests are waiting for one\n"
		return envoy.Way{Fails: loss.WaitExpired, Text: text}
	default:
		way := r.way(call, outcome == waitroom.Resumed)
		way.Waited = outcome == waitroom.Resumed
		return way
	}
}

// strictLookupTimeout replaces envoy.LookupTimeout for a destination that takes only TLS. If that look-up times out,
// the call accepts any identity of the mesh, so a control plane that is only slow must not cause it.
const strictLookupTimeout = 5 * time.Second

func (r *Router) lookUp(ctx context.Context, called string) envoy.Service {
	timeout := envoy.LookupTimeout
	if address, err := netip.ParseAddrPort(called); err == nil && r.Catalog.Contents().IsStrict(address) {
		timeout = strictLookupTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	service, _ := r.Catalog.Lookup(ctx, called) // an unknown Service is called as with no mesh
	return service
}

func replaysOf(call envoy.Call, allowed routing.Replay) int {
	if allowed == routing.ReplayOff || call.ReplayedUnder != routing.ReplaySafe && call.ReplayedUnder != allowed {
		return 0
	}
	return 1
}

// way sends an attempt to the Service's pods, or to its ClusterIP, since kube-proxy may know pods that Envoy does not.
func (r *Router) way(call envoy.Call, hasResumed bool) envoy.Way {
	applied, known := r.Applied(), r.Catalog.Contents()
	config := envoyconfig.Build(applied)
	service, isKnown := known.Services[call.Called]
	address, hasClusterIP := service.ClusterIP(call.Called)
	isSuspect := service.Outage != nil && !applied.ControlPlaneSilent
	switch {
	case !hasClusterIP:
		return envoy.Way{}
	case !config.Holds(call.Called):
	case service.Pod != nil, hasResumed, isSuspect && service.Outage.Deserted:
		// Use the pods: kube-proxy is late to add a new pod, and routes to the last pod for a moment after it has gone.
		return envoy.Way{}
	case !isSuspect && call.Attempt%2 == 0:
		// Even attempts use the pods, and odd ones the ClusterIP. Attempt 1 is on the slow path only if every pod is
		// ejected.
		return envoy.Way{}
	}

	way := envoy.Way{Address: address, Pod: service.AtClusterIP(address).Name, Identities: service.Identities}
	if service.Pod != nil {
		way.Pod = ""
		if !applied.ControlPlaneGone {
			way.Address, way.Pod = service.Pod.First, service.Pod.Name
		}
	}
	// With no control plane to ask, the port table still keeps calls to strict Services from going in the clear.
	way.InTLS = config.Mesh.Uses(service.TLS) || !isKnown && known.IsStrict(address)
	return way
}

// Describe is the waiting room's view of a Service.
func (r *Router) Describe(called string) waitroom.Service {
	applied := r.Applied()
	service, isKnown := r.Catalog.Contents().Services[called]
	view := waitroom.Service{
		Name:         service.Name,
		Outage:       service.Outage,
		IsWatched:    !applied.ControlPlaneSilent,
		HasClusterIP: len(service.ClusterIPs) > 0,
		MayWait:      isKnown && service.Pod == nil,
	}
	if applied.ControlPlaneGone {
		// Outside Kubernetes a pod comes back at its address, so it is still worth waiting for.
		view.Outage, view.MayWait = nil, view.MayWait && !view.HasClusterIP
	}
	return view
}

// Label returns the name under which reports show the Service that was called. It is never an address.
func (r *Router) Label(called string) string {
	if service, isKnown := r.Catalog.Contents().Services[called]; isKnown {
		return service.Label()
	}
	if _, err := netip.ParseAddrPort(called); err == nil {
		return loss.Unknown
	}
	return called
}

// LookUpTCP says whether a connection through the relay needs TLS, and which identities its pod may have.
// With no port table, a call is captured only because the pod is strict.
func (r *Router) LookUpTCP(ctx context.Context, destination netip.AddrPort) (strict bool, identities []string) {
	service := r.lookUp(ctx, destination.String())
	tables := r.Catalog.Contents()
	return tables.Ports == nil || tables.IsStrict(destination), service.Identities
}
