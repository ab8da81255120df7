// Package proxy puts together the parts that run one Envoy. Each of them is a package below this one.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/grpc"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/settings"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/child"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy/admin"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy/connpolicy"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy/localxds"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy/overload"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy/stats"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy/supervisor"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy/trace"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy/wasm"
)

// Options say what to run.
type Options struct {
	// Envoy is the path of Envoy's binary. FindWasm returns the path of the filter.
	Envoy    string
	FindWasm func() (string, error)
	// Name is how the control plane refers to this Envoy.
	Name      string
	Workers   int
	IsGateway bool
	Settings  settings.Settings
	// MemoryLimit reads the sidecar's memory limit, which is zero if it has none. It and RetryMemory are in bytes.
	MemoryLimit func() int64
	RetryMemory int64
	// Observe is called with each reading of Envoy's stats. start is that Envoy's supervisor.State.Starts.
	Observe func(start int64, stats admin.Stats)
	Reaper  *child.Reaper
	Log     *slog.Logger
}

// Proxy is a supervised Envoy.
type Proxy struct {
	Dir        envoy.Dir
	Admin      *admin.Client
	Stats      *stats.Reader
	XDS        *localxds.Server
	Supervisor *supervisor.Supervisor
	Filter     *wasm.Controller
	Traces     *trace.Traces
	Memory     *overload.Watcher

	connections *connpolicy.Controller
	isGateway   bool
	// clients is from the latest reading of Envoy's stats, so it is known even while Envoy is slow to answer.
	clients atomic.Int64
}

// New connects the parts, and makes Envoy's private folder, which Run removes.
func New(o Options) (*Proxy, error) {
	dir, err := makeDir()
	if err != nil {
		return nil, err
	}
	p := &Proxy{Dir: dir, Admin: admin.New(dir), isGateway: o.IsGateway}
	observe := func(stats admin.Stats) {
		// A restart takes longer than a reading takes to arrive, so Starts still belongs to the Envoy that was read.
		o.Observe(p.Supervisor.State().Starts, stats)
		p.clients.Store(stats.Clients())
	}
	p.Stats = &stats.Reader{Fetch: p.Admin.Stats, Observe: observe}
	p.XDS = localxds.New(p.awaitWarm)
	actions := &overload.Actions{Dir: dir}
	p.connections = &connpolicy.Controller{CloseIdle: actions.CloseIdle, Post: p.Admin.Post, Log: o.Log}
	p.Filter = wasm.New(wasm.Options{
		Enabled:   o.Settings.Filter,
		Find:      o.FindWasm,
		Rules:     o.Settings.Rules,
		Workers:   o.Workers,
		Admin:     p.Admin,
		Stats:     p.Stats.Stats,
		Installer: p.XDS,
		Log:       o.Log,
	})
	p.Traces = trace.New(p.Admin, func() bool { return p.Filter.Status() == wasm.On })
	p.Memory = &overload.Watcher{
		Actions:     actions,
		RetryMemory: o.RetryMemory,
		Limit:       o.MemoryLimit,
		Used:        p.memoryUsed,
		Sockets:     p.clients.Load, // a connection has one, and an HTTP/1 exchange has another upstream
		AskEnvoy:    p.usage,
		Log:         o.Log,
	}
	p.Supervisor = &supervisor.Supervisor{
		Path:         o.Envoy,
		Dir:          dir,
		Name:         o.Name,
		Workers:      o.Workers,
		IsGateway:    o.IsGateway,
		DeadAfter:    o.Settings.DeadAfter,
		FlushEvery:   trace.FlushEvery,
		Reaper:       o.Reaper,
		Admin:        p.Admin,
		Log:          o.Log,
		BeforeStart:  func() error { return errors.Join(p.connections.Reset(), p.Memory.Reset()) },
		Listening:    p.XDS.Listening,
		ReadOutput:   p.Traces.Read,
		WasmError:    p.Filter.Fail,
		WhileServing: []func(context.Context){p.connections.Run, p.Filter.Run, p.Traces.Outside.Run, p.Memory.Run},
	}
	return p, nil
}

func (p *Proxy) memoryUsed() int64 {
	return overload.PrivateMemory(os.Getpid()) + overload.PrivateMemory(p.Supervisor.State().PID)
}

func (p *Proxy) usage(ctx context.Context) (overload.Usage, bool) {
	stats, statsErr := p.Stats.Stats(ctx)
	free, freeErr := p.Admin.FreeHeap(ctx)
	unfinished := stats.Unclassified()
	if p.isGateway {
		// A gateway's exchanges go on as calls, and never to an app.
		unfinished = max(unfinished-stats.InFlight(envoy.CallsStats)-stats.InFlight(envoy.FallbackStats), 0)
	}
	usage := overload.Usage{
		Free: free, Clusters: stats[envoy.StatClusters], Clients: stats.Clients(), Unfinished: unfinished,
	}
	return usage, statsErr == nil && freeErr == nil
}

func makeDir() (envoy.Dir, error) {
	parent := os.TempDir()
	if len(parent) > 70 {
		parent = "/tmp" // a socket's path must fit in 108 bytes
	}
	dir, err := os.MkdirTemp(parent, "lameduck-")
	if err != nil {
		return "", fmt.Errorf("making a folder for Envoy's sockets (set TMPDIR to one that can be written): %w", err)
	}
	return envoy.Dir(dir), nil
}

// Run keeps Envoy running, and serves it xDS and ext_proc, until ctx ends. It fails if Envoy cannot be started.
func (p *Proxy) Run(ctx context.Context, relay localxds.Relay, questions extprocv3.ExternalProcessorServer) error {
	defer os.RemoveAll(string(p.Dir))
	socket, err := new(net.ListenConfig).Listen(ctx, "unix", p.Dir.XDS())
	if err != nil {
		return fmt.Errorf("listening for Envoy: %w", err)
	}
	server := grpc.NewServer(grpc.ReadBufferSize(4<<10), grpc.WriteBufferSize(4<<10))
	p.XDS.Register(server, relay)
	extprocv3.RegisterExternalProcessorServer(server, questions)
	defer server.Stop()
	go server.Serve(socket) //nolint:errcheck // it ends with Stop
	var reading sync.WaitGroup
	defer reading.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reading.Go(func() { p.Stats.Run(ctx) })
	return p.Supervisor.Run(ctx)
}

// Want says how Envoy should treat connections, and how far the filter's gate should be closed. It does not block.
func (p *Proxy) Want(connections connpolicy.Policy, gate drain.Gate) {
	draining := connections != connpolicy.KeepAlive
	p.connections.Want(connections)
	p.Filter.WantGate(gate)
	p.Filter.SetDraining(draining)
	p.Traces.Outside.SetDraining(draining)
}

// WantForDeadApp sets a second connection policy, which applies when it closes more than Want's. It does not block.
func (p *Proxy) WantForDeadApp(connections connpolicy.Policy) { p.connections.WantAtLeast(connections) }

// awaitWarm waits until Envoy's workers have every new cluster and listener. It returns at once if Envoy does not serve
// yet, since a starting Envoy waits for them itself.
func (p *Proxy) awaitWarm(ctx context.Context) {
	for p.Supervisor.State().Serving {
		stats, err := p.Stats.Stats(ctx)
		if err == nil && stats[envoy.StatWarming]+stats[envoy.StatWarmingListeners] == 0 {
			p.Admin.Ping(ctx, time.Second) // a worker answers only after it has applied the main thread's updates
			return
		}
		if !change.Sleep(ctx, 2*time.Millisecond, nil) {
			return
		}
	}
}
