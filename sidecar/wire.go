package sidecar

import (
	"context"
	"crypto/rand"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/certs"
	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/locate"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	"github.com/lameduck-mesh/lameduck/internal/version"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/app"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/child"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/envoyconfig"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/health"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/hookserver"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/identity"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/inflight"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/lifecycle"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/link"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/losses"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/outbound"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/outbound/bodies"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/outbound/catalog"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/outbound/waitroom"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/peers"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy/connpolicy"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/report"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/requests"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/sockets"
)

// wire makes the parts and connects them.
func wire(ctx context.Context, o *options, envoyPath string, reaper *child.Reaper, log *slog.Logger) (*parts, error) {
	p := &parts{}
	inputs, err := o.firstInputs()
	if err != nil {
		return nil, err
	}
	if err := p.traffic.open(ctx, o); err != nil {
		return nil, err
	}
	if p.traffic.rules != nil {
		inputs.Mesh = envoyconfig.Inherited(p.traffic.rules.HTTPPorts())
		// The control plane's first update replaces the inherited Mesh, and may lack the ports that this pod learned.
		isUnlearned := func(port uint16) bool { return !p.traffic.rules.HasLearned(port) }
		inputs.Learned = slices.DeleteFunc(p.traffic.rules.HTTPPorts(), isUnlearned)
		// The namespace may have turned strict since the pod was injected.
		if p.traffic.rules.RelaysInbound() {
			inputs.Stage = envoy.Strict
		}
	}
	p.credentials, err = identity.NewCredentials(ctx, o.linkFiles, o.pod, log)
	if err != nil {
		return nil, err
	}
	p.link = link.New(link.Options{
		Seeds:       o.controlPlanes,
		Source:      o.source(),
		Credentials: p.credentials.DialOptions,
		Log:         log,
		Report: protocol.Report{
			Protocol:  protocol.Version,
			Version:   version.Number,
			Addresses: o.addresses(),
			Name:      o.name(),
			Run:       rand.Text(),
		},
	})
	p.catalog = catalog.New(p.link, portTables(inputs.Pod)...)
	p.calls = &outbound.Router{Catalog: p.catalog}
	p.bodies = &bodies.Budget{Limit: o.retryMemory(), SmallLimit: o.smallBodyMemory()}
	p.losses = &losses.Ledger{Label: p.calls.Label, Report: p.link.ReportLosses}
	p.proxy, err = proxy.New(proxy.Options{
		Envoy:       envoyPath,
		FindWasm:    o.findWasm,
		Name:        o.name(),
		Workers:     o.workers(),
		IsGateway:   o.gateway,
		Settings:    o.Settings,
		MemoryLimit: readMemoryLimit,
		RetryMemory: o.retryMemory(),
		Observe:     p.losses.Observe,
		Reaper:      reaper,
		Log:         log,
	})
	if err != nil {
		return nil, err
	}
	p.proxy.Memory.Tell = p.link.ReportShedding
	inputs.Pod.Dir = p.proxy.Dir
	p.config = envoyconfig.NewStore(inputs, log)
	p.app = chooseApp(o, reaper, p.config)
	p.calls.Applied = p.config.Applied
	p.calls.Room = &waitroom.Room{
		Limit: o.PodWait, Describe: p.calls.Describe, IsLeaving: p.isLeaving, Changed: &p.catalog.Changed,
		AwaitEnvoy: p.acks.Await,
	}
	p.wireTraffic(o, log)
	p.wireLifecycle(o, log)
	return p, nil
}

// portTables names the port tables that the pod needs to capture its calls.
func portTables(pod envoyconfig.Pod) []string {
	switch {
	case pod.Gateway:
		return nil
	case pod.IsIngress():
		return []string{routing.PortTableName, routing.PodTableName}
	default:
		return []string{routing.PortTableName}
	}
}

// chooseApp returns the lifecycle.App for this kind of pod.
func chooseApp(o *options, reaper *child.Reaper, config *envoyconfig.Store) lifecycle.App {
	switch {
	case o.gateway:
		return app.None{}
	case o.pod != nil:
		addresses := func() []netip.AddrPort { return config.Applied().AppAddresses() }
		return app.Injected{Containers: o.pod.Containers, Addresses: addresses}
	case len(o.command) > 0:
		return &app.Command{External: app.External{Address: o.app}, Args: o.command, Reaper: reaper}
	default:
		return app.External{Address: o.app}
	}
}

// wireLifecycle makes the lifecycle, and the server through which it is called and watched.
func (p *parts) wireLifecycle(o *options, log *slog.Logger) {
	config := lifecycle.Config{Policy: o.Policy, Grace: o.grace, ShortGrace: o.ShortGrace, App: p.app.Traits()}
	var actions app.Actions
	if o.pod != nil {
		config.InKubernetes = true
		config.Uncaptured = o.pod.Mode == podspec.Ingress
		config.Containers = o.pod.Containers
		config.Policy = o.injectedPolicy()
		actions.PodIP = o.podIPs[0]
	}
	reader := &inflight.Reader{
		Stats:          p.proxy.Stats.Stats,
		Ping:           p.proxy.Admin.Ping,
		Filter:         p.proxy.Filter,
		Envoy:          p.proxy.Supervisor.State,
		Listeners:      func() []netip.AddrPort { return p.config.Applied().Listeners() },
		RouteGate:      p.config.Gate,
		LongestRequest: p.proxy.Traces.Slow.Longest,
		Untouched:      p.traffic.untouched.Read,
		IsHTTP:         func(port uint16) bool { return p.config.Applied().IsHTTP(port) },
		RelayHasUnsent: p.traffic.relay.HasUnsent,
		OwnsNetwork:    p.config.Applied().Pod.Injected(),
		Uncaptured:     config.Uncaptured,
		Restarted:      o.pod != nil && sidecarRestarted(o.podFile("started")),
	}
	p.traffic.deadApp.Unsent = func(ctx context.Context) bool {
		return reader.Unsent(reader.Count(ctx, inflight.CountTimeout))
	}
	sample := func(ctx context.Context) []statusapi.Exchange {
		return append(p.proxy.Traces.InFlight.Sample(ctx), p.traffic.untouched.Read().Sample()...)
	}
	ports := &health.Ports{Applied: p.config.Applied, Listening: sockets.Listening, Accepts: p.app.Accepts}
	p.health = &health.Watcher{Ports: ports.Find, Answers: reader.Answers, Report: p.reportApp}
	drainMetrics := report.NewDrainMetrics()
	p.lifecycle = lifecycle.NewRunner(config, lifecycle.Parts{
		Envoy:        gatedEnvoy{p.proxy, p.config},
		ControlPlane: p.link,
		App:          p.app,
		Poller: lifecycle.Poller{
			InFlight:    reader,
			App:         p.app,
			OutsideFrom: p.proxy.Traces.Outside.LastRequestFrom,
			MeshOnly:    func() bool { return p.config.Applied().MeshOnly() && !p.socketLB.Found() },
			CallerMayHoldAnswer: func(counts inflight.Counts) bool {
				return !o.gateway && reader.CallerMayHoldAnswer(counts)
			},
		},
		Sample:   sample,
		RunHook:  actions.RunHook,
		Released: drainMetrics.Observe,
		Log:      log,
	})
	reporter := &report.Reporter{
		Lifecycle: p.lifecycle.State,
		Replicas:  p.link.View,
		Envoy:     p.proxy.Supervisor.State,
		Applied:   p.config.Applied,
		Started:   p.started.Load,
		Filter:    p.proxy.Filter,
		InFlight:  reader,
		App:       p.app,
		Sample:    sample,
		Untouched: p.traffic.untouched.ReadShared,
		Ports:     p.traffic.ports,
		Bypassed:  p.traffic.isBypassed,
		Waits:     p.calls.Room.Stats,
		Replays:   p.calls.Replays,
		Shedding:  p.proxy.Memory.Shedding,
		Losses:    p.losses.Totals,
		SocketLB:  p.socketLB.Found,
		Bodies:    p.bodies,
		Outside:   p.proxy.Traces.Outside.Callers,
	}
	p.hookServer = &hookserver.Server{
		Lifecycle: p.lifecycle,
		Reporter:  reporter,
		Metrics:   reporter.Metrics(drainMetrics, &requests.Collector{Histograms: p.proxy.Admin.Histograms}),
		Token:     o.hookToken,
		NoHook:    o.gateway && o.pod != nil,
		Pod:       o.pod,
		RunProbe:  actions.Run,
		SetBypass: p.traffic.setBypass,
		Log:       log,
	}
}

// peerChecker tells both the lifecycle and Envoy's routes whether a peer can be reached.
func (p *parts) peerChecker() peers.Checker {
	return peers.Checker{
		AwaitDrain: p.lifecycle.AwaitDrain,
		IsLeaving:  func() bool { return p.lifecycle.State().Drain.Number != 0 },
		Peers:      func() [][]protocol.Peer { return p.config.Applied().HandOffPeers() },
		Tell: func(state lifecycle.Peers) {
			p.config.SetPeersUnreachable(state == lifecycle.PeersUnreachable)
			p.lifecycle.Send(lifecycle.PeersChecked{Peers: state})
		},
	}
}

// gatedEnvoy sets the gate in both the filter and Envoy's routes. The filter is quicker, and the routes work without
// it.
type gatedEnvoy struct {
	proxy  *proxy.Proxy
	config *envoyconfig.Store
}

func (e gatedEnvoy) Want(connections connpolicy.Policy, gate drain.Gate) {
	e.proxy.Want(connections, gate)
	e.config.SetGate(gate)
}

// injectedPolicy returns the drain policy, with the grace period and preStop hooks that the pod had before injection.
func (o *options) injectedPolicy() drain.Policy {
	policy := o.Policy
	if o.gateway {
		return policy
	}
	if original := o.pod.OriginalGrace; original != nil {
		policy.Injected, policy.Original = true, time.Duration(*original)*time.Second
	}
	policy.HasOwnHook = slices.ContainsFunc(o.pod.Containers, func(c podspec.Container) bool {
		return c.PreStop != nil || c.ExecHook
	})
	return policy
}

// isLeaving reports whether the pod is draining, and belongs to the given Service.
func (p *parts) isLeaving(service string) bool {
	return p.lifecycle.State().Drain.Number != 0 && slices.Contains(p.config.Applied().Mesh.Names, service)
}

// sidecarRestarted reports whether an earlier sidecar ran in this pod, by creating a marker file that lasts as long as
// the pod. It also returns true if the marker file cannot be created.
func sidecarRestarted(marker string) bool { return os.Mkdir(marker, 0o700) != nil }

// firstInputs returns the inputs to Envoy's configuration that are known without the control plane.
func (o *options) firstInputs() (envoyconfig.Inputs, error) {
	pod := envoyconfig.Pod{
		Settings:        o.Settings,
		Secret:          rand.Text(),
		KernelHasMaxRTO: sockets.HasTCPOption(envoy.MaxRTOOption),
		MemoryLimit:     o.memoryLimit,
		Gateway:         o.gateway,
		Listen:          o.listen,
		App:             o.app,
		Names:           o.services,
		Spec:            o.pod,
		IPs:             o.podIPs,
	}
	// In Kubernetes, a request's mark names the pod by its UID, which it knows even when the control plane is stale or
	// down.
	if o.podUID != "" {
		pod.Names = []string{o.podUID}
	}
	inputs := envoyconfig.Inputs{Pod: pod}
	if o.pod != nil {
		inputs.Stage = pod.StageFor(o.pod.TLS)
	}
	var err error
	if o.tlsCert != "" {
		inputs.Certificate, err = certs.ReadPair(o.tlsCert, o.tlsKey)
	}
	return inputs, err
}

func (o *options) findWasm() (string, error) {
	path, err := locate.File(o.wasm, "lameduck.wasm")
	if err == nil {
		_, err = os.Stat(path)
	}
	return path, err
}
