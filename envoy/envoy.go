// Package envoy is the model of Envoy's configuration, and of what lameduck reads back from Envoy: stats, traces and
// ext_proc requests. Package assemble builds the configuration from a Config, by pure functions, with the builders in
// internal. Each setting that differs from Envoy's default has its reason beside it.
//
// The package is a part of the sidecar and of the control plane. It is not a public Go API, and may change in any
// release.
package envoy

import (
	"net/netip"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"

	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/lameduck-mesh/lameduck/envoy/internal/pb"
	"github.com/lameduck-mesh/lameduck/internal/certs"
	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/settings"
)

// Config is all that one Envoy's configuration depends on.
type Config struct {
	Dir      Dir
	Settings settings.Settings
	// Secret is a random token that this Envoy puts in the mark (traffic.MarkHeader) of each request that it sends.
	// Only a response that echoes it counts as undelivered.
	Secret string
	// KernelHasMaxRTO is true if sockets take MaxRTOOption. Envoy fails a connection whose option is refused.
	KernelHasMaxRTO bool
	// MemoryLimit is the sidecar container's memory limit in bytes, or zero if it has none.
	MemoryLimit int64

	// Ports are the app's ports that Envoy proxies. A gateway has none.
	Ports []Port
	// Names are the names that a caller's mark may give for this pod. If there are none, any name is accepted.
	Names []string
	// TrustedProxies are the ranges of the clients whose forwarding headers are believed.
	TrustedProxies []netip.Prefix
	// Gate says which requests the routes turn back, or no longer count.
	Gate drain.Gate
	// Bypass proxies new plaintext connections as raw TCP. It is used without capture, where Envoy itself listens on
	// the ports and so cannot be taken out of the path.
	Bypass bool
	// Capture holds the pod's addresses if its traffic is captured.
	Capture []netip.Addr
	// Outbound is true if the pod's calls to Services are captured too.
	Outbound bool
	// Ingress is true in ingress mode, where calls to pod addresses are captured and inbound traffic is not.
	Ingress bool
	// PortTables say which of the addresses that the pod may call take only TLS.
	PortTables []routing.PortTable

	// Gateway is where a gateway listens.
	Gateway netip.AddrPort
	// AwaitsHosts is true until a gateway has heard from the control plane. Until then the gateway closes each new
	// connection, since a 404 would be a wrong answer.
	AwaitsHosts bool
	// Services are keyed by the name that was called, as in Call.Called.
	Services map[string]Service
	// ControlPlaneGone is true when no replica has answered for so long that the endpoints cannot be trusted.
	ControlPlaneGone bool

	// Certificate, if set, is served to outside callers.
	Certificate *certs.Pair
	// Mesh is nil outside Kubernetes, where there is no mutual TLS.
	Mesh *MeshTLS
}

// Port is one of the app's ports, with the address at which Envoy listens for it. Under capture the two are the same.
type Port struct {
	Listen, App netip.AddrPort
	// Protocol is HTTP, or in explicit mode also TCP.
	Protocol routing.Protocol
	// Refuses is true while new plaintext connections are closed, because the app is dead.
	Refuses bool
	// Exempt is true for a port that accepts plaintext even under strict TLS.
	Exempt bool
	// Peers can take this port's outside requests. Requests for OwnPaths are never handed off, since their responses
	// describe this pod.
	Peers    []protocol.Peer
	OwnPaths []string
}

// Resources are what the sidecar serves to its Envoy. Endpoints come from the control plane.
type Resources struct {
	Secrets   []*tlsv3.Secret
	Clusters  []*clusterv3.Cluster
	Listeners []*listenerv3.Listener
	Routes    []*routev3.RouteConfiguration
}

// HandsOff reports whether a port's outside requests can go to a peer.
func (c Config) HandsOff(port Port) bool {
	// With a Certificate set, the peers accept only TLS with that certificate, which this Envoy cannot verify.
	return c.Settings.HandOff && len(port.Peers) > 0 && port.Protocol != routing.TCP && c.Certificate == nil
}

// MaxRTOOption is TCP_RTO_MAX_MS, the longest pause between two retransmissions. Linux has it from 6.15.
const MaxRTOOption = 44

// InspectTimeout is how long the listener filters wait for a connection's first bytes. A client that is silent for
// longer is treated as HTTP, so that a drain can close its connection like any idle one. It delays no HTTP client,
// since those send first.
const InspectTimeout = time.Second

// IsShortOfMemory reports whether the memory limit is too low for a hundred stalled downloads with the usual buffers.
func (c Config) IsShortOfMemory() bool { return c.MemoryLimit > 0 && c.MemoryLimit < 512<<20 }

// Pack marshals a message into an Any deterministically, so that equal messages give equal bytes.
func Pack(message proto.Message) *anypb.Any { return pb.Pack(message) }
