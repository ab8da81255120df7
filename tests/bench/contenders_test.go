//go:build bench

// Package bench_test measures lameduck beside other proxies. docs/performance.md has the method and the results.
package bench_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	"github.com/lameduck-mesh/lameduck/tests/bench/cost"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// scenario is a protocol over some hops. With TLS there are two hops, and TLS is between them.
type scenario struct {
	name      string
	hops      int
	grpc, tls bool
}

// hop is one proxy's place in a chain.
type hop struct {
	listen, next string
	grpc         bool
	// tls is "in", "out" or empty.
	tls string
	ca  *Certificate
}

func newAddress() string { return NewIP() + ":18000" }

func ipOf(address string) string { return strings.TrimSuffix(address, ":18000") }

func startBackend(b *testing.B, grpc bool) string {
	address := newAddress()
	Run(b, "the backend", Built(b, "test/standin"), "--listen", address, "--http2="+strconv.FormatBool(grpc), "backend")
	return address
}

// startContenders returns plain Envoy first.
func startContenders(b *testing.B, s scenario, backend string) []cost.Chain {
	link := func(name string, start func(*testing.B, hop) *Process) cost.Chain {
		c := cost.Chain{Name: name, Address: backend}
		ca := NewCA(b, nil)
		var processes []*Process
		for _, side := range []string{"in", "out"}[:s.hops] {
			h := hop{listen: newAddress(), next: c.Address, grpc: s.grpc, ca: ca}
			if s.tls {
				h.tls = side
			}
			c.Address = h.listen
			processes = append(processes, start(b, h))
		}
		newCall(b, c.Address, s.grpc)
		for _, p := range processes {
			c.PIDs = append(c.PIDs, p.Family()...)
		}
		return c
	}
	lameduck := func(name, filter string, flags ...string) cost.Chain {
		if !s.tls {
			return startLameduck(b, name, backend, s.hops, filter, flags...)
		}
		return link(name, func(b *testing.B, h hop) *Process {
			return startWithMutualTLS(b, h, filter == "on" && h.tls == "in", flags...)
		})
	}
	chains := []cost.Chain{
		link("plain Envoy", startEnvoy),
		link("a second plain Envoy, the control", startEnvoy),
		link("HAProxy", startHAProxy),
		link("Go's ReverseProxy", startReverseProxy),
		lameduck("lameduck", "on"),
		lameduck("lameduck, request metrics off", "on", "--request-metrics", "off"),
		lameduck("lameduck, filter off", "off"),
	}
	for i := range chains {
		chains[i].GRPC = s.grpc
	}
	return chains
}

// startLameduck gives a lone hop a peer, so that hand-off is on.
func startLameduck(b *testing.B, name, backend string, hops int, filter string, flags ...string) cost.Chain {
	flags = append(flags, "--workers", "1")
	m := NewMesh(b)
	start := func(filter string) *Pod {
		p := m.NewPod()
		p.AppAddress = backend
		p.StartSidecar(append(flags, "--filter", filter)...)
		p.AwaitFilter(filter)
		return p
	}
	p := start(filter)
	if hops == 1 {
		m.List(p, start("off"))
		p.AwaitStatus("its peer", func(status statusapi.Status) bool { return status.Peers == 1 })
		return cost.Chain{Name: name, Address: p.Address, PIDs: p.Family()}
	}
	m.List(p)
	g := m.Gateway(flags...)
	return cost.Chain{Name: name, Address: g.Address, PIDs: append(p.Family(), g.Family()...)}
}

func (h hop) certificate(b *testing.B) *Certificate {
	return h.ca.Issue(b, ipOf(h.listen), time.Hour)
}

func (h hop) startStandIn(b *testing.B, c *Certificate, args ...string) *Process {
	return Run(b, "a stand-in", Built(b, "test/standin"), slices.Concat([]string{
		"--listen", h.listen, "--next", h.next, "--http2=" + strconv.FormatBool(h.grpc),
		"--tls", h.tls, "--cert", c.CertFile, "--key", c.KeyFile, "--ca", h.ca.CertFile,
	}, args)...)
}

func startReverseProxy(b *testing.B, h hop) *Process {
	return h.startStandIn(b, h.certificate(b), "reverse-proxy")
}

func startWithMutualTLS(b *testing.B, h hop, filter bool, flags ...string) *Process {
	c := h.ca.Issue(b, routing.Identity("bench", "web"), time.Hour)
	flags = append(flags, "--envoy", Built(b, "envoy"))
	if !filter {
		return h.startStandIn(b, c, append(flags, "lameduck")...)
	}
	p := h.startStandIn(b, c, append(flags, "--wasm", Built(b, "lameduck.wasm"), "lameduck")...)
	p.AwaitLog("the filter is on")
	return p
}

func run(b *testing.B, command []string) *Process { return Run(b, "Envoy", command[0], command[1:]...) }

func startEnvoy(b *testing.B, h hop) *Process {
	c := h.certificate(b)
	common := fmt.Sprintf(`common_tls_context: {`+
		`tls_certificates: [{certificate_chain: {filename: %q}, private_key: {filename: %q}}], `+
		`validation_context: {trusted_ca: {filename: %q}}}`,
		c.CertFile, c.KeyFile, h.ca.CertFile)
	const socket = `transport_socket: {name: tls, typed_config: {` + cost.Types + `transport_sockets.tls.v3.`
	var inChain, inCluster string
	switch {
	case h.tls == "in":
		inChain = socket + `DownstreamTlsContext, require_client_certificate: true, ` + common + `}}`
	case h.tls == "out":
		inCluster = socket + `UpstreamTlsContext, ` + common + `}}`
	case h.grpc:
		// Like lameduck, it keeps its clients' streams apart.
		inCluster = `connection_pool_per_downstream_connection: true
    typed_extension_protocol_options: {envoy.extensions.upstreams.http.v3.HttpProtocolOptions: {` +
			cost.Types + `upstreams.http.v3.HttpProtocolOptions, explicit_http_config: {http2_protocol_options: {}}}}`
	}
	return run(b, cost.PlainEnvoy(b, h.listen, h.next, inChain, inCluster))
}

func startHAProxy(b *testing.B, h hop) *Process {
	more := map[string]string{}
	if c := h.certificate(b); h.tls != "" {
		pair := cost.WriteFile(b, "pair.pem", string(c.ChainPEM)+string(c.KeyPEM))
		more[h.tls] = fmt.Sprintf("ssl crt %s ca-file %s verify required", pair, h.ca.CertFile)
	}
	if h.grpc {
		more["in"] = "proto h2"
		more["out"] = "proto h2"
	}
	return Run(b, "HAProxy", "haproxy", "-db", "-f", cost.WriteFile(b, "haproxy.cfg", fmt.Sprintf(`
global
  nbthread 1
  maxconn 1000
listen all
  mode http
  timeout connect 5s
  timeout client 1h
  timeout server 1h
  bind %s %s
  server next %s %s
`, h.listen, more["in"], h.next, more["out"])))
}
