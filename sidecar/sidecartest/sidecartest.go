// Package sidecartest lends the benchmarks parts of the sidecar, which they run without the rest. It is no supported API.
package sidecartest

import (
	"github.com/lameduck-mesh/lameduck/sidecar/internal/child"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/link"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy"
)

// The link to the control plane, and the supervised Envoy.
type (
	Link         = link.Link
	LinkOptions  = link.Options
	ProxyOptions = proxy.Options
)

// Their constructors.
var (
	NewLink    = link.New
	NewCatalog = link.NewCatalog
	NewProxy   = proxy.New
	NewReaper  = child.NewReaper
)
