// Package sidecar runs Envoy beside an app, or as the gateway, and serves the
// hook that drains it. It imports packages envoy, settings and wire, those below
// filter and those below this folder; never the control plane or client-go.
package sidecar

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/certs"
	"github.com/lameduck-mesh/lameduck/internal/locate"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/internal/settings"
	"github.com/lameduck-mesh/lameduck/internal/version"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/child"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/link"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy"
)

// sidecar joins the parts. Each file of this package adds one job to it.
type sidecar struct {
	*options
	log     *slog.Logger
	reaper  *child.Reaper
	proxy   *proxy.Proxy
	link    *link.Link
	catalog *link.Catalog
	drains  drains
	metrics *metrics
	roots   roots
	// expiry is when the pod's certificate ends, in Unix seconds. It is zero with none.
	expiry atomic.Int64
	// started is set once Envoy has its first configuration.
	started atomic.Bool
	tasks   sync.WaitGroup
}

// Main is lameduck-sidecar. It returns the exit status.
func Main(args []string) int {
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	if len(args) > 0 && (args[0] == "version" || args[0] == "--version") {
		fmt.Println(version.Number)
		return 0
	}
	if len(args) == 1 && args[0] == "capture" {
		return exitStatus(0, runCapture(context.Background(), log))
	}
	// There is one in every pod, and no request passes through it, so memory counts for more than collections.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2)
	o, err := parseOptions(args, os.Getenv)
	if err != nil {
		return settings.ExitStatus("lameduck-sidecar", err)
	}
	return exitStatus(run(context.Background(), o, signals, log))
}

func exitStatus(status int, err error) int {
	if err != nil {
		fmt.Fprintln(os.Stderr, "lameduck-sidecar:", err)
		return 1
	}
	return status
}

func run(ctx context.Context, o *options, signals <-chan os.Signal, log *slog.Logger) (int, error) {
	if len(o.command) > 0 {
		if _, err := exec.LookPath(o.command[0]); err != nil {
			return 0, fmt.Errorf("finding COMMAND: %w", err)
		}
	}
	envoyPath, err := proxy.FindEnvoy(ctx, o.envoy)
	if err != nil {
		return 0, err
	}
	// The reaper outlives the rest, which needs it to see Envoy end.
	reaping, stopReaping := context.WithCancel(ctx)
	defer stopReaping()
	s := &sidecar{options: o, log: log, reaper: child.NewReaper(reaping)}
	s.metrics = newMetrics(s)

	ctx, stop := context.WithCancelCause(ctx)
	defer s.tasks.Wait()
	defer stop(nil)
	if err := s.start(ctx, envoyPath, stop); err != nil {
		return 0, err
	}
	return s.live(ctx, signals)
}

// start returns when Envoy serves. What follows from there goes on in s.tasks.
func (s *sidecar) start(ctx context.Context, envoyPath string, fail context.CancelCauseFunc) error {
	config, err := s.firstConfig()
	if err != nil {
		return err
	}
	credentials, err := s.credentials(ctx)
	if err != nil {
		return err
	}
	s.link = link.New(link.Options{
		Seeds: s.controlPlanes, Source: s.source(), Credentials: credentials, Log: s.log,
		Report: protocol.Report{Protocol: protocol.Version, Version: version.Number, Addresses: s.addresses(), Name: s.name()},
	})
	s.catalog = link.NewCatalog(s.link, s.gateway)
	var hook net.Listener
	if s.hook.IsValid() {
		if hook, err = new(net.ListenConfig).Listen(ctx, "tcp", s.hook.String()); err != nil {
			return fmt.Errorf("serving the hook (choose another address with --hook): %w", err)
		}
	}
	s.proxy, err = proxy.New(proxy.Options{
		Envoy: envoyPath, Wasm: func() (string, error) { return locate.File(s.wasm, "lameduck.wasm") },
		Name: s.name(), Workers: s.workers(), Config: config, Reaper: s.reaper, Log: s.log,
		Relay: s.link.Relay, Lookup: s.lookup,
	})
	if err != nil {
		return err
	}
	if hook != nil {
		s.tasks.Go(func() { s.serveHook(ctx, hook) })
	}
	s.tasks.Go(func() { fail(s.proxy.Run(ctx)) })
	if !s.proxy.Await(ctx, func(state proxy.State) bool { return state.Serving }) {
		return context.Cause(ctx)
	}
	// Only now, because attending clears an earlier sidecar's leaving and brings traffic.
	s.tasks.Go(func() { s.link.Run(ctx) })
	s.tasks.Go(func() { s.followNotices(ctx) })
	if s.gateway || config.Outbound {
		s.tasks.Go(func() { s.catalog.Run(ctx) })
		s.tasks.Go(func() { s.followCatalog(ctx) })
		s.tasks.Go(func() { s.proxy.FollowEjections(ctx, s.link.Ejected) })
	}
	if s.pod != nil {
		s.tasks.Go(func() { s.keepIdentity(ctx) })
		s.tasks.Go(func() { s.followTLSMode(ctx) })
	}
	if s.tlsCert != "" {
		s.tasks.Go(func() { s.followCertificate(ctx, config.Certificate) })
	}
	s.tasks.Go(func() { s.becomeReady(ctx) })
	return nil
}

func (s *sidecar) firstConfig() (envoy.Config, error) {
	config := envoy.Config{Settings: s.Settings, Secret: rand.Text(), Ports: s.appPorts(nil), Names: s.ownNames(nil)}
	if s.gateway {
		config.Gateway = s.listen
	}
	if s.pod != nil {
		config.Mesh = &envoy.MeshTLS{Stage: s.stageFor(s.pod.TLS)}
	}
	if s.captured() {
		config.Capture, config.Outbound = s.podIPs, s.pod.Mode == podspec.Transparent
	}
	var err error
	if s.tlsCert != "" {
		config.Certificate, err = certs.ReadPair(s.tlsCert, s.tlsKey)
	}
	return config, err
}

func (s *sidecar) name() string {
	host, _ := os.Hostname()
	if s.gateway {
		return fmt.Sprintf("gateway %s on %s", s.listen, host)
	}
	return fmt.Sprintf("sidecar %s on %s", s.listen, host)
}

func (s *sidecar) source() netip.Addr {
	if s.pod != nil || s.listen.Addr().IsUnspecified() {
		return netip.Addr{}
	}
	return s.listen.Addr()
}

// addresses are those under which a services file may list this pod.
func (s *sidecar) addresses() []string {
	if s.pod != nil {
		return nil
	}
	if !s.listen.Addr().IsUnspecified() {
		return []string{s.listen.String()}
	}
	var addresses []string
	own, _ := net.InterfaceAddrs() // with none, the pod is never unrouted, which is safe
	for _, address := range own {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			addresses = append(addresses, netip.AddrPortFrom(prefix.Addr(), s.listen.Port()).String())
		}
	}
	return addresses
}
