// Package controlplane is one replica: it turns a source's Services into xDS,
// and tells a leaving pod when its callers have dropped it. It imports the
// packages below this folder, and envoy, settings and wire; never the sidecar.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/signal"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/mesh"
	"github.com/lameduck-mesh/lameduck/controlplane/internal/source/file"
	"github.com/lameduck-mesh/lameduck/controlplane/internal/source/kube"
	"github.com/lameduck-mesh/lameduck/controlplane/internal/xds"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/internal/settings"
	"github.com/lameduck-mesh/lameduck/internal/version"
)

type replica struct {
	*options
	log      *slog.Logger
	cache    *xds.Cache
	mesh     *mesh.Mesh
	metrics  *metrics
	sidecars roster
	tasks    *errgroup.Group
	// platform is set before synced is.
	platform mesh.Platform
	// trust is nil outside Kubernetes.
	trust  *kube.Trust
	synced atomic.Bool
}

// Main is lameduck-controlplane. It returns the exit status.
func Main(args []string) int {
	if len(args) > 0 && (args[0] == "version" || args[0] == "--version") {
		fmt.Println(version.Number)
		return 0
	}
	o, err := parseOptions(args, os.Getenv)
	if err != nil {
		return settings.ExitStatus("lameduck-controlplane", err)
	}
	// Nearly all of its memory is connections, which last. Go would let the heap grow to twice that.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(25)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	if err := run(ctx, o, slog.New(slog.NewTextHandler(os.Stderr, nil))); err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "lameduck-controlplane:", err)
		return 1
	}
	return 0
}

func run(stopping context.Context, o *options, log *slog.Logger) error {
	r := &replica{options: o, log: log, cache: xds.NewCache(o.patience, log), sidecars: roster{members: map[*session]member{}}}
	r.mesh, r.metrics = mesh.New(r.cache), newMetrics(r)
	ctx, cancel := context.WithCancel(context.WithoutCancel(stopping))
	defer cancel()
	context.AfterFunc(stopping, func() { time.AfterFunc(r.linger(), cancel) })
	r.tasks, ctx = errgroup.WithContext(ctx)
	r.tasks.Go(func() error { return r.start(ctx) })
	return r.tasks.Wait()
}

// linger is how long the webhook is still served after SIGTERM. Nothing tells us when
// the API server has stopped calling, and a pod that it misses would get no sidecar.
func (r *replica) linger() time.Duration {
	if r.webhook.IsValid() && r.synced.Load() {
		return 5 * time.Second
	}
	return 0
}

// start listens for pods only after the first sync, so that nothing empty or partial is ever sent.
func (r *replica) start(ctx context.Context) error {
	if r.admin.IsValid() {
		if err := r.serveHTTP(ctx, "--admin", r.admin, &http.Server{Handler: r.adminRoutes(), ReadHeaderTimeout: 10 * time.Second}); err != nil {
			return err
		}
	}
	options := []grpc.ServerOption{
		// A caller whose link has gone silent must stop holding drains.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 10 * time.Second, Timeout: 10 * time.Second}),
		// By default a client that pings as often as sidecars do is dropped.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		// There is a connection for each pod, and its messages are small.
		grpc.ReadBufferSize(4 << 10), grpc.WriteBufferSize(4 << 10), grpc.MaxConcurrentStreams(16),
	}
	if r.services != "" {
		source, err := file.Open(r.services, r.mesh, r.log)
		if err != nil {
			return err
		}
		r.platform = hosts{source}
		if r.files.Given() {
			config, err := r.files.Server(r.log)
			if err != nil {
				return err
			}
			options = append(options, grpc.Creds(credentials.NewTLS(config)))
		}
		r.tasks.Go(func() error { source.Run(ctx); return nil })
	} else {
		withTLS, err := r.startKubernetes(ctx)
		if err != nil {
			return err
		}
		options = append(options, grpc.Creds(withTLS))
	}
	socket, err := listen(ctx, "--listen", r.listen)
	if err != nil {
		return err
	}
	server := grpc.NewServer(options...)
	protocol.RegisterServer(server, r.attend, r.sign)
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(server, xds.Server{Cache: r.cache, Identify: r.callerName})
	context.AfterFunc(ctx, server.Stop)
	r.synced.Store(true)
	r.log.Info("serving", "address", r.listen)
	return server.Serve(socket)
}

func (r *replica) callerName(ctx context.Context) (string, error) {
	caller, err := r.platform.Identify(ctx)
	if err != nil {
		return "", err
	}
	return caller.Name(), nil
}

func listen(ctx context.Context, flag string, address netip.AddrPort) (net.Listener, error) {
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", address.String())
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with %s", err, flag)
	}
	return socket, nil
}

func (r *replica) serveHTTP(ctx context.Context, flag string, address netip.AddrPort, server *http.Server) error {
	socket, err := listen(ctx, flag, address)
	if err != nil {
		return err
	}
	r.tasks.Go(func() error {
		<-ctx.Done()
		// A pod whose admission is cut off would get no sidecar.
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_ = server.Shutdown(last)
		server.Close()
		return nil
	})
	r.tasks.Go(func() error {
		if server.TLSConfig != nil {
			err = server.ServeTLS(socket, "", "")
		} else {
			err = server.Serve(socket)
		}
		if errors.Is(err, http.ErrServerClosed) {
			return nil
		}
		return err
	})
	return nil
}
