package sidecar

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/child"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/envoyconfig"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/health"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/hookserver"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/identity"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/lifecycle"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/link"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/losses"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/outbound"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/outbound/bodies"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/outbound/catalog"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy/supervisor"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/socketlb"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/tlsmode"
)

// firstContactTimeout is how long Ready waits for a control plane that neither answers nor refuses. Ready waits because
// a connection that the app opens before the port table arrives stays untouched for its whole life.
const firstContactTimeout = 5 * time.Second

// parts holds the sidecar's components, once they are wired together. None runs until this file starts it.
type parts struct {
	credentials *identity.Credentials
	link        *link.Link
	catalog     *catalog.Catalog
	proxy       *proxy.Proxy
	config      *envoyconfig.Store
	app         lifecycle.App
	lifecycle   *lifecycle.Runner
	hookServer  *hookserver.Server
	losses      *losses.Ledger
	health      *health.Watcher
	calls       *outbound.Router
	acks        outbound.Acks
	bodies      *bodies.Budget
	socketLB    socketlb.Detector
	traffic     traffic
	// started is set once Envoy has its first configuration from the control plane, or the wait for that has ended.
	started atomic.Bool
}

// run is the sidecar's whole life. It returns the exit status.
func run(ctx context.Context, o *options, signals <-chan os.Signal, log *slog.Logger) (int, error) {
	if len(o.command) > 0 {
		if _, err := exec.LookPath(o.command[0]); err != nil {
			return 0, fmt.Errorf("finding COMMAND: %w", err)
		}
	}
	envoyPath, err := supervisor.FindEnvoy(ctx, o.envoy, log)
	if err != nil {
		return 0, err
	}
	if err := supervisor.CheckInotify(); err != nil {
		return 0, err
	}
	var hookSocket net.Listener
	if o.hook.IsValid() {
		hookSocket, err = new(net.ListenConfig).Listen(ctx, "tcp", o.hook.String())
		if err != nil {
			return 0, fmt.Errorf("serving the hook (choose another address with --hook): %w", err)
		}
	}
	// The reaper must outlive the other tasks, since the supervisor needs it to see Envoy exit.
	reaping, stopReaping := context.WithCancel(ctx)
	defer stopReaping()
	p, err := wire(ctx, o, envoyPath, child.NewReaper(reaping), log)
	if err != nil {
		return 0, err
	}

	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if hookSocket != nil {
		tasks.Go(func() { p.hookServer.Serve(ctx, hookSocket) })
	}
	tasks.Go(func() { p.config.Run(ctx, p.proxy.XDS.Apply) })
	relay := func(stream outbound.EndpointStream) error {
		return p.link.Relay(p.acks.Follow(outbound.WithLastResort(stream)))
	}
	tasks.Go(func() { fail(p.proxy.Run(ctx, relay, outbound.Questions{Router: p.calls, Bodies: p.bodies})) })
	tasks.Go(func() {
		// Connect only once Envoy serves, because callers start sending as soon as the first report arrives.
		if !p.proxy.Supervisor.AwaitServing(ctx) {
			return
		}
		p.followControlPlane(ctx, &tasks, o, log)
		tasks.Go(func() { p.becomeReady(ctx, o, log) })
		exited, err := p.app.Start()
		if err != nil {
			fail(err)
			return
		}
		forwardSignals(ctx, signals, exited, p.app, p.lifecycle.Send)
	})
	return p.lifecycle.Run(ctx)
}

// followControlPlane starts the link, and the writer of each input to Envoy's configuration.
func (p *parts) followControlPlane(ctx context.Context, tasks *sync.WaitGroup, o *options, log *slog.Logger) {
	p.traffic.sync()
	p.traffic.run(ctx, tasks, log)
	if !o.gateway {
		// The first report must already say whether the app listens, or callers would be sent to it too soon.
		p.health.Check(ctx)
		tasks.Go(func() { p.health.Run(ctx) })
		tasks.Go(func() { p.peerChecker().Run(ctx) })
	}
	tasks.Go(func() { p.link.Run(ctx) })
	tasks.Go(func() { forwardMesh(ctx, p.link, p.lifecycle.Send) })
	bypass := func(on bool) { p.traffic.setBypass(on) }
	tasks.Go(func() { p.config.FollowMesh(ctx, p.link, p.credentials.Trust, bypass) })
	answers := func() bool { return len(p.link.View().Updates) > 0 }
	tasks.Go(func() { p.config.FollowControlPlane(ctx, &p.link.Changed, answers) })
	if p.config.Applied().Pod.CallsServices() {
		tasks.Go(func() { p.catalog.Run(ctx) })
		tasks.Go(func() { p.config.FollowCatalog(ctx, p.catalog) })
		tasks.Go(func() { p.proxy.Traces.Ejections.Follow(ctx, p.link.ReportEjected) })
	}
	if o.pod != nil {
		keeper := identity.Keeper{Sign: p.link.Sign, Set: p.config.SetIdentity, Log: log}
		mode := tlsmode.Controller{
			Config:       p.config,
			View:         p.link.View,
			AwaitCallers: p.traffic.inbound.AwaitCallers,
			ViewChanged:  &p.link.Changed,
			HasCallers:   p.started.Load,
			Log:          log,
		}
		tellBypass := func(on bool) {
			log.Warn("bypass has been switched", "on", on)
			p.lifecycle.Send(lifecycle.BypassSwitched{On: on})
		}
		tasks.Go(func() { p.traffic.watchBypass(ctx, tellBypass) })
		tasks.Go(func() { p.socketLB.Run(ctx, o.controlPlanes, log) })
		tasks.Go(func() { keeper.Run(ctx) })
		tasks.Go(func() { mode.Run(ctx) })
	}
	if o.tlsCert != "" {
		tasks.Go(func() { p.config.FollowCertificate(ctx, o.tlsCert, o.tlsKey) })
	}
}

// becomeReady waits for Envoy's first configuration from the control plane, sets started, and then lets the filter
// load.
func (p *parts) becomeReady(ctx context.Context, o *options, log *slog.Logger) {
	waiting, cancel := context.WithTimeout(ctx, firstContactTimeout)
	var watching sync.WaitGroup
	watching.Go(func() {
		p.link.Changed.Until(waiting, func() bool { return p.link.View().Down })
		cancel()
	})
	contact := waiting
	if o.gateway {
		contact = ctx // a gateway waits without limit, since it can serve nothing with no routes
	}
	p.config.AwaitWanted(contact, func(in envoyconfig.Inputs) bool {
		hasCatalog := in.Catalog.Revision > 0 || !in.Pod.CallsServices()
		hasIdentity := in.UsableIdentity().Pair != nil || in.Pod.Spec == nil
		return in.Mesh.Known && hasCatalog && hasIdentity
	})
	cancel()
	watching.Wait()
	if p.config.AwaitAnswered(ctx) {
		p.traffic.sync()
		p.started.Store(true)
		log.Info("serving")
		if p.config.Applied().Pod.Injected() {
			p.awaitAppStart(ctx)
		}
		p.proxy.Filter.Allow()
	}
}

// awaitAppStart waits until the app has started, so that compiling the filter does not compete with it for CPU.
func (p *parts) awaitAppStart(ctx context.Context) {
	// The wait is bounded, since an app may never open a port that it declares. untilReady is for kubelet's probe.
	const longestStart, untilReady = 30 * time.Second, 2 * time.Second
	starting, cancel := context.WithTimeout(ctx, longestStart)
	defer cancel()
	if len(p.config.Applied().AppAddresses()) > 0 {
		p.traffic.listening.Await(starting, func(ports []uint16) bool { return len(ports) > 0 })
	}
	change.Sleep(ctx, untilReady, nil)
}
