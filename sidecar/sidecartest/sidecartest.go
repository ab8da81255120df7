// Package sidecartest exports parts of the sidecar, so that the benchmarks can run them without the rest. It is not a
// supported API.
package sidecartest

import (
	"context"
	"log/slog"

	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/envoy/assemble"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/child"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/link"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/outbound/catalog"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy/admin"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy/localxds"
)

// Link is the link to the control plane.
type Link = link.Link

// LinkOptions are what NewLink takes.
type LinkOptions = link.Options

// NewLink and NewCatalog return parts that do nothing until they are run.
var (
	NewLink    = link.New
	NewCatalog = catalog.New
)

// RunEnvoy runs Envoy with one worker and a fixed configuration, until ctx ends. It does not serve the slow path, so
// every call must succeed on its first attempt.
func RunEnvoy(ctx context.Context, envoyPath, wasmPath string, config envoy.Config, relay localxds.Relay) error {
	p, err := proxy.New(proxy.Options{
		Envoy:       envoyPath,
		FindWasm:    func() (string, error) { return wasmPath, nil },
		Name:        "stand-in",
		Workers:     1,
		Settings:    config.Settings,
		MemoryLimit: func() int64 { return 0 },
		Observe:     func(int64, admin.Stats) {},
		Reaper:      child.NewReaper(ctx),
		Log:         slog.Default(),
	})
	if err != nil {
		return err
	}
	config.Dir = p.Dir
	go p.XDS.Apply(ctx, assemble.Resources(config)) //nolint:errcheck // Run returns a rejection
	p.Filter.Allow()
	return p.Run(ctx, relay, extprocv3.UnimplementedExternalProcessorServer{})
}
