//go:build bench

// Package bench_test measures lameduck beside its peers. docs/performance.md has the method and the results.
package bench_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/routing"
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

// chain is a contender that is running.
type chain struct {
	name, address string
	processes     []*Process
}

func (c chain) pids() (all []int) {
	for _, p := range c.processes {
		all = append(all, p.Family()...)
	}
	return all
}

func newAddress() string { return NewIP() + ":18000" }

func ipOf(address string) string { return strings.TrimSuffix(address, ":18000") }

func startBackend(b *testing.B, grpc bool) string {
	address := newAddress()
	Run(b, "the backend", Built(b, "test/peer"), "--listen", address, "--http2="+strconv.FormatBool(grpc), "backend")
	return address
}

// The indexes, among the contenders, of the two that the others are compared with.
const (
	noProxy    = 0
	plainEnvoy = 1
)

func startContenders(b *testing.B, s scenario) []chain {
	backend := startBackend(b, s.grpc)
	link := func(name string, start func(*testing.B, hop) *Process) chain {
		c := chain{name: name, address: backend}
		ca := NewCA(b, nil)
		for _, side := range []string{"in", "out"}[:s.hops] {
			h := hop{listen: newAddress(), next: c.address, grpc: s.grpc, ca: ca}
			if s.tls {
				h.tls = side
			}
			c.address = h.listen
			c.processes = append(c.processes, start(b, h))
		}
		return c
	}
	chains := []chain{
		{name: "no proxy", address: backend},
		link("plain Envoy", startEnvoy),
		link("Go ReverseProxy", startReverseProxy),
		link("HAProxy", startHAProxy),
	}
	for _, filter := range []string{"on", "off"} {
		if name := "lameduck, filter " + filter; s.tls {
			chains = append(chains, link(name, func(b *testing.B, h hop) *Process {
				return startWithMutualTLS(b, h, filter == "on" && h.tls == "in")
			}))
		} else {
			chains = append(chains, startLameduck(b, name, backend, s.hops, filter))
		}
	}
	return chains
}

func startLameduck(b *testing.B, name, backend string, hops int, filter string) chain {
	m := NewMesh(b)
	p := m.NewPod()
	p.AppAddress = backend
	p.StartSidecar("--workers", "1", "--filter", filter)
	p.AwaitFilter(filter)
	m.List(p)
	if hops == 1 {
		return chain{name, p.Address, []*Process{p.Process}}
	}
	g := m.Gateway("--workers", "1")
	return chain{name, g.Address, []*Process{p.Process, g.Process}}
}

func (h hop) certificate(b *testing.B) *Certificate {
	return h.ca.Issue(b, ipOf(h.listen), time.Hour)
}

func (h hop) startPeer(b *testing.B, c *Certificate, args ...string) *Process {
	return Run(b, "a peer", Built(b, "test/peer"), slices.Concat([]string{
		"--listen", h.listen, "--next", h.next, "--http2=" + strconv.FormatBool(h.grpc),
		"--tls", h.tls, "--cert", c.CertFile, "--key", c.KeyFile, "--ca", h.ca.CertFile,
	}, args)...)
}

func startReverseProxy(b *testing.B, h hop) *Process {
	return h.startPeer(b, h.certificate(b), "reverse-proxy")
}

func startWithMutualTLS(b *testing.B, h hop, filter bool) *Process {
	c := h.ca.Issue(b, routing.Identity("bench", "web"), time.Hour)
	if !filter {
		return h.startPeer(b, c, "--envoy", Built(b, "envoy"), "lameduck")
	}
	p := h.startPeer(b, c, "--envoy", Built(b, "envoy"), "--wasm", Built(b, "lameduck.wasm"), "lameduck")
	p.AwaitLog("the filter is on")
	return p
}

func writeFile(b *testing.B, name, content string) string {
	path := filepath.Join(b.TempDir(), name)
	Check(b, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func runEnvoy(b *testing.B, config string) *Process {
	args := []string{"--concurrency", "1", "--disable-hot-restart", "--log-level", "error", "--config-path", config}
	return Run(b, "Envoy", Built(b, "envoy"), args...)
}

// startEnvoy has one worker and no request ids, and otherwise Envoy's defaults.
func startEnvoy(b *testing.B, h hop) *Process {
	const types = `"@type": type.googleapis.com/envoy.extensions.`
	address := func(text string) string {
		return fmt.Sprintf("{socket_address: {address: %s, port_value: 18000}}", ipOf(text))
	}
	c := h.certificate(b)
	common := fmt.Sprintf(`common_tls_context: {`+
		`tls_certificates: [{certificate_chain: {filename: %q}, private_key: {filename: %q}}], `+
		`validation_context: {trusted_ca: {filename: %q}}}`,
		c.CertFile, c.KeyFile, h.ca.CertFile)
	more := map[string]string{
		"in": `transport_socket: {name: tls, typed_config: {` + types +
			`transport_sockets.tls.v3.DownstreamTlsContext, require_client_certificate: true, ` + common + `}}`,
		"out": `transport_socket: {name: tls, typed_config: {` + types +
			`transport_sockets.tls.v3.UpstreamTlsContext, ` + common + `}}`,
	}
	more = map[string]string{h.tls: more[h.tls]}
	if h.grpc {
		more["out"] = `typed_extension_protocol_options: {envoy.extensions.upstreams.http.v3.HttpProtocolOptions: {` +
			types + `upstreams.http.v3.HttpProtocolOptions, explicit_http_config: {http2_protocol_options: {}}}}`
	}
	return runEnvoy(b, writeFile(b, "envoy.yaml", `
static_resources:
  listeners:
  - address: `+address(h.listen)+`
    filter_chains:
    - filters:
      - name: http
        typed_config:
          `+types+`filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: http
          generate_request_id: false
          route_config:
            virtual_hosts: [{name: all, domains: ["*"], routes: [{match: {prefix: /}, route: {cluster: next}}]}]
          http_filters: [{name: router, typed_config: {`+types+`filters.http.router.v3.Router}}]
      `+more["in"]+`
  clusters:
  - name: next
    load_assignment: {cluster_name: next, endpoints: [{lb_endpoints: [{endpoint: {address: `+address(h.next)+`}}]}]}
    `+more["out"]))
}

func startHAProxy(b *testing.B, h hop) *Process {
	more := map[string]string{}
	if c := h.certificate(b); h.tls != "" {
		pair := writeFile(b, "pair.pem", string(c.ChainPEM)+string(c.KeyPEM))
		more[h.tls] = fmt.Sprintf("ssl crt %s ca-file %s verify required", pair, h.ca.CertFile)
	}
	if h.grpc {
		more["in"] = "proto h2"
		more["out"] = "proto h2"
	}
	return Run(b, "HAProxy", "haproxy", "-db", "-f", writeFile(b, "haproxy.cfg", fmt.Sprintf(`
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
