// Package controlplanetest lends the benchmarks the control plane's xDS server. It is no supported API.
package controlplanetest

import "github.com/lameduck-mesh/lameduck/controlplane/internal/xds"

// XDSServer serves a cache to Envoy.
type XDSServer = xds.Server

// NewXDSCache returns an empty cache.
var NewXDSCache = xds.NewCache
