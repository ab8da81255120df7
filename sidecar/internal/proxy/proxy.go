// Package proxy runs one Envoy: it starts it again when it dies or freezes,
// serves its configuration, attaches the filter and reads its counts. It knows
// nothing of the control plane or of drains, and imports packages envoy, child
// and those below filter.
package proxy

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"sync"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/child"
)

// Options say what to run.
type Options struct {
	Envoy string
	// Wasm finds the filter's file. It is asked at each load.
	Wasm func() (string, error)
	// Name is how the control plane refers to this Envoy.
	Name    string
	Workers int
	Config  envoy.Config
	Reaper  *child.Reaper
	// Relay carries Envoy's ADS stream to a control plane.
	Relay func(discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesServer) error
	// Lookup hears of a call to a ClusterIP that Envoy does not hold, and describes its Service.
	Lookup func(ctx context.Context, destination netip.AddrPort) routing.Service
	Log    *slog.Logger
}

// Proxy is a supervised Envoy.
type Proxy struct {
	Options
	dir            envoy.Dir
	server         *configServer
	admin, control *http.Client
	traces         traces
	// changed follows state and config.
	changed change.Signal

	mu     sync.Mutex
	config envoy.Config
	// wanted and applied number the changes to config.
	wanted, applied int
	state           State
	// wantFilter is set once Envoy has its first configuration, which a compile would hold up.
	wantFilter bool
	// turnedBackNow is the present filter's share of state.TurnedBack.
	turnedBackNow int64
}

// State is what the proxy is doing.
type State struct {
	// Life numbers Envoy's starts. Running is false between them.
	Life             int64
	Running, Serving bool
	Filter           FilterState
	TurnedBack       int64
	Posture          Posture
}

// New makes the private folder, which Run removes.
func New(o Options) (*Proxy, error) {
	parent := os.TempDir()
	if len(parent) > 70 {
		parent = "/tmp" // a socket's path must fit in 108 bytes
	}
	dir, err := os.MkdirTemp(parent, "lameduck-")
	if err != nil {
		return nil, fmt.Errorf("making a folder for Envoy's sockets (set TMPDIR to one that can be written): %w", err)
	}
	p := &Proxy{Options: o, dir: envoy.Dir(dir), config: o.Config, wanted: 1, server: newConfigServer()}
	p.config.Dir = p.dir
	p.admin, p.control = socketClient(p.dir.Admin()), socketClient(p.dir.Control())
	p.state.Filter = FilterOff
	if o.Config.Settings.Filter {
		p.state.Filter = FilterLoading
	}
	return p, nil
}

// Run keeps Envoy running until ctx ends. It fails only if Envoy has never served.
func (p *Proxy) Run(ctx context.Context) error {
	defer os.RemoveAll(string(p.dir))
	socket, err := new(net.ListenConfig).Listen(ctx, "unix", p.dir.XDS())
	if err != nil {
		return fmt.Errorf("listening for Envoy: %w", err)
	}
	server := grpc.NewServer(grpc.ReadBufferSize(4<<10), grpc.WriteBufferSize(4<<10))
	p.register(server)
	defer server.Stop()
	go server.Serve(socket) //nolint:errcheck // it ends with Stop

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { p.keepConfigured(ctx); return nil })
	group.Go(func() error { return p.supervise(ctx) })
	return group.Wait()
}

// State is a snapshot.
func (p *Proxy) State() State {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state
}

// Await waits until the state satisfies done. It is false if ctx ends first.
func (p *Proxy) Await(ctx context.Context, done func(State) bool) bool {
	return p.changed.Until(ctx, func() bool { return done(p.State()) })
}

func (p *Proxy) update(edit func()) {
	p.mu.Lock()
	edit()
	p.mu.Unlock()
	p.changed.Notify()
}

func socketClient(path string) *http.Client {
	return &http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", path)
		},
		DisableCompression: true,
	}}
}
