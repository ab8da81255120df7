// Package carry decides what carries each new connection: Envoy, the relay, or only the kernel. It keeps the rules of
// capture equal to that, and tells callers what they may send.
//
// A port is captured only after Envoy has a listener for it, and callers hear of it after that. It is given up in the
// opposite order: callers drop TLS and the mark first.
package carry

import (
	"context"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/capture"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/envoyconfig"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/link"
)

const (
	// withdrawTimeout keeps a caller that never acknowledges from holding off a bypass.
	withdrawTimeout = 10 * time.Second
	// clusterIPLag is for what callers get after the endpoints that they acknowledge: their routes by the ClusterIP,
	// their port table, and other pods' peers.
	clusterIPLag = 3 * time.Second
	// retryEvery is how soon a change that the kernel did not take is tried again.
	retryEvery = time.Second
)

// Replicas is the control plane.
type Replicas interface {
	View() link.View
	ReportPorts(protocol.PortsReport)
	ReportBypassed(bool)
	AwaitCallers(ctx context.Context, timeout time.Duration) bool
}

// Inbound looks after the connections to one pod in Kubernetes.
type Inbound struct {
	Config *envoyconfig.Store
	// Capture changes the kernel's rules. It is nil in the modes that capture nothing inbound.
	Capture  func(capture.Inbound) error
	Replicas Replicas
	// HasCallers is false until the pod has been ready.
	HasCallers func() bool
	// HasListened reports whether the app has ever listened on a port.
	HasListened func(port uint16) bool
	Log         *slog.Logger
	// Changed is notified when the inputs that are not Config's may have changed, and when Bypass has.
	Changed change.Signal

	mu           sync.Mutex
	bypassWanted bool
	// offered is what callers are told. Carried is what is in effect, which holds more until they have heard.
	offered, carried offer
	// offers counts the changes to offered, and acknowledged is the last of them that callers are known to have.
	offers, acknowledged int
	failure              failure
}

// failure is that of the last change to the kernel's rules. It is empty if that worked.
type failure string

// note logs an error, unless it is the same as the last.
func (f *failure) note(log *slog.Logger, doing string, err error) {
	if err == nil {
		*f = ""
	} else if failure(err.Error()) != *f {
		*f = failure(err.Error())
		log.Error(doing, "cause", err)
	}
}

// retry fires when it is time to try again, or never if nothing failed.
func (f *failure) retry() <-chan time.Time {
	if *f == "" {
		return nil
	}
	return time.After(retryEvery)
}

// offer is what Envoy carries.
type offer struct {
	// ports are the HTTP ones, as callers dial them.
	ports  []uint16
	bypass bool
}

// SetBypass asks for the mesh to be turned off or on, and reports whether the pod will be bypassed.
// A strict pod would be open to all, so it is not.
func (c *Inbound) SetBypass(on bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bypassWanted != on {
		c.bypassWanted = on
		c.Changed.Notify()
	}
	return on && c.Config.Applied().Stage == envoy.Lenient
}

// Bypass says whether the pod is to be bypassed, and whether that holds for new connections yet.
func (c *Inbound) Bypass() (wanted, inEffect bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.offered.bypass, c.carried.bypass
}

// Run follows the inputs until ctx ends.
func (c *Inbound) Run(ctx context.Context) {
	var withdrawing sync.WaitGroup
	defer withdrawing.Wait()
	withdrawing.Go(func() { c.withdraw(ctx) })
	for ctx.Err() == nil {
		configChanged, changed := c.Config.Next(), c.Changed.Next()
		c.mu.Lock()
		c.sync()
		retry := c.failure.retry()
		c.mu.Unlock()
		select {
		case <-retry:
		case <-configChanged:
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// Sync brings the kernel and the replicas up to date with what Envoy has accepted. It waits for neither Envoy nor
// callers, so a bypass works while Envoy is at fault.
func (c *Inbound) Sync() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sync()
}

func (c *Inbound) sync() {
	in := c.Config.Applied()
	offered := offer{ports: []uint16{}, bypass: c.bypassWanted && in.Stage == envoy.Lenient}
	// A port that Envoy owns is out of bypass only once Envoy says so.
	if !offered.bypass && !in.EnvoyBypasses() {
		offered.ports = httpPorts(in)
	}
	if !reflect.DeepEqual(offered, c.offered) {
		c.offers++
	}
	carried := offered
	if c.HasCallers() && c.acknowledged != c.offers {
		carried = offer{ports: union(c.carried.ports, offered.ports), bypass: offered.bypass && c.carried.bypass}
	}
	if !reflect.DeepEqual([]offer{offered, carried}, []offer{c.offered, c.carried}) {
		c.offered, c.carried = offered, carried
		c.Changed.Notify()
	}

	c.Config.SetBypass(carried.bypass)
	c.capture(in)
	if c.mayReport() {
		c.Replicas.ReportPorts(report(in, offered))
		c.Replicas.ReportBypassed(carried.bypass)
	}
}

// mayReport is true once the kernel has taken what is offered. A bypass offers nothing, so it need not wait.
func (c *Inbound) mayReport() bool { return c.failure == "" || c.offered.bypass }

// capture gives the kernel what is carried.
func (c *Inbound) capture(in envoyconfig.Inputs) {
	if c.Capture == nil {
		return
	}
	neverListened := func(port uint16) bool { return !c.HasListened(port) }
	err := c.Capture(capture.Inbound{
		HTTP:    c.carried.ports,
		HandOff: slices.DeleteFunc(in.HandOffPorts(), neverListened),
		Relay:   in.Stage != envoy.Lenient,
	})
	before := c.failure
	c.failure.note(c.Log, "changing which ports are captured", err)
	if c.failure != before {
		c.Changed.Notify() // Run tries again, and withdraw waits for that
	}
}

// withdraw gives up what is carried and no longer offered, each time that callers have heard.
func (c *Inbound) withdraw(ctx context.Context) {
	var offers int
	hasSurplus := func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		offers = c.offers
		return c.mayReport() && !reflect.DeepEqual(c.offered, c.carried)
	}
	for ctx.Err() == nil && c.Changed.Until(ctx, hasSurplus) {
		// With no control plane, nobody can be told.
		if len(c.Replicas.View().Updates) > 0 {
			c.AwaitCallers(ctx, withdrawTimeout)
		}
		c.mu.Lock()
		c.acknowledged = offers
		c.sync()
		c.mu.Unlock()
	}
}

// AwaitCallers tells callers what the pod takes now, and waits until they go by that, or for the timeout.
func (c *Inbound) AwaitCallers(ctx context.Context, timeout time.Duration) {
	c.Sync()
	c.Replicas.AwaitCallers(ctx, timeout)
	change.Sleep(ctx, clusterIPLag, nil)
}

// Describe says what carries new connections to one of the app's ports, and why.
func (c *Inbound) Describe(port uint16) statusapi.Port {
	in := c.Config.Applied()
	dialled := port
	for _, own := range in.AppPorts() {
		if own.App.Port() == port {
			dialled = own.Listen.Port()
		}
	}
	protocol, reason := in.Evidence(dialled).Decide()
	described := statusapi.Port{Port: port, Protocol: string(protocol), Reason: reason, Carrier: statusapi.ByKernel}
	if protocol == routing.Unknown {
		described.Protocol = "unknown"
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if slices.Contains(c.carried.ports, dialled) {
		described.Carrier = statusapi.ByEnvoy
	} else if isRelayed(in, port) {
		described.Carrier = statusapi.ByRelay
	}
	return described
}

// httpPorts are those that are known to be HTTP now, of the ones for which Envoy has a listener.
func httpPorts(in envoyconfig.Inputs) []uint16 {
	var ports []uint16
	for _, port := range in.AppPorts() {
		if in.IsHTTP(port.Listen.Port()) {
			ports = append(ports, port.Listen.Port())
		}
	}
	return union(ports, nil)
}

// isRelayed is true for a port that goes to the relay unless it goes to Envoy.
func isRelayed(in envoyconfig.Inputs, port uint16) bool {
	return in.Pod.Captured() && in.Stage != envoy.Lenient && !in.IsExempt(port) && !in.Evidence(port).Skipped
}

// report is what callers may send.
func report(in envoyconfig.Inputs, offered offer) protocol.PortsReport {
	accepts := envoyconfig.Build(in).Accepts()
	if offered.bypass || in.EnvoyBypasses() {
		clear(accepts)
	}
	for _, port := range in.KnownPorts() {
		switch {
		case !in.Pod.Captured(), slices.Contains(offered.ports, port):
		case !isRelayed(in, port):
			delete(accepts, port)
		case in.Strict():
			accepts[port] = routing.AcceptsOnlyTLS
		default:
			accepts[port] = routing.AcceptsForNow
		}
	}
	learned := union(in.Learned, in.Mesh.Learned)
	return protocol.PortsReport{Accepts: accepts, MarkedOnly: &offered.ports, Learned: learned}
}

// union is sorted, and never nil.
func union(a, b []uint16) []uint16 {
	all := append(append([]uint16{}, a...), b...)
	slices.Sort(all)
	return slices.Compact(all)
}
