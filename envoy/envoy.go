// Package envoy is all of Envoy's configuration, as pure functions of plain
// values. It imports only the drain rule's packages, the settings and the wire
// protocol. Each value that differs from Envoy's default has its reason beside it.
package envoy

import (
	"net/netip"
	"path/filepath"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"

	"github.com/lameduck-mesh/lameduck/internal/certs"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/settings"
)

// Config is all that one Envoy's configuration depends on.
type Config struct {
	Dir      Dir
	Settings settings.Settings
	// Secret goes into this Envoy's marks. Only an answer that echoes it counts as undelivered.
	Secret string

	// Ports are the app's. A gateway has none.
	Ports []Port
	// Names are what this pod answers to. With none it answers to any.
	Names []string
	// Capture holds the pod's addresses if its inbound traffic is captured.
	Capture []netip.Addr
	// Outbound is true if its calls to Services are captured too.
	Outbound  bool
	PortTable routing.PortTable

	// Gateway is where a gateway listens.
	Gateway netip.AddrPort
	// Services are the control plane's clusters, by the name that this Envoy asked for.
	Services map[string]*clusterv3.Cluster

	// Certificate, if set, is served to outside callers.
	Certificate *certs.Pair
	// Mesh is nil outside Kubernetes, where there is no mutual TLS.
	Mesh *MeshTLS
}

// Port is a listener in front of one of the app's ports. Under capture both addresses are the same.
type Port struct {
	Listen, App netip.AddrPort
	Protocol    routing.Protocol
	// Exempt ports take anyone under strict. On the others, only kubelet's ProbePaths do.
	Exempt     bool
	ProbePaths []string
}

// Dir is the private folder of Envoy's sockets.
type Dir string

// Admin is the socket of Envoy's admin interface, which its main thread serves.
func (d Dir) Admin() string { return filepath.Join(string(d), "admin.sock") }

// Control is the socket where a worker, and the filter, answer the sidecar.
func (d Dir) Control() string { return filepath.Join(string(d), "control.sock") }

// XDS is the socket where the sidecar answers Envoy.
func (d Dir) XDS() string { return filepath.Join(string(d), "xds.sock") }

// CloseIdle is the file that makes Envoy close idle connections while it holds 1.
func (d Dir) CloseIdle() string { return filepath.Join(string(d), "close-idle") }

// Resources are what the sidecar serves to its Envoy. Endpoints come from the control plane.
type Resources struct {
	Secrets   []*tlsv3.Secret
	Clusters  []*clusterv3.Cluster
	Listeners []*listenerv3.Listener
	Routes    []*routev3.RouteConfiguration
}

// Resources builds the configuration.
func (c Config) Resources() Resources {
	var r Resources
	r.Listeners = append(r.Listeners, c.controlListener())
	for _, port := range c.Ports {
		c.addPort(&r, port)
	}
	if len(c.Capture) > 0 {
		c.addInboundCapture(&r)
	}
	services := c.services()
	for _, s := range services {
		r.Clusters = append(r.Clusters, c.serviceClusters(s)...)
	}
	if c.Outbound {
		c.addOutbound(&r, services)
	}
	if c.Gateway.IsValid() {
		c.addGateway(&r, services)
	}
	r.Secrets = c.secrets()
	return r
}
