// The stand-in is what the benchmarks run besides lameduck, Envoy and HAProxy: the backends, Go's reverse proxy,
// and lameduck's own Envoy with certificates from files, which outside Kubernetes has no mutual TLS.
package main

import (
	"context"
	"crypto/tls"
	"flag"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"os"
	"sync"
	"time"

	"google.golang.org/grpc"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/lameduck-mesh/lameduck/controlplane/controlplanetest"
	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/certs"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/settings"
	"github.com/lameduck-mesh/lameduck/sidecar/sidecartest"
)

type standIn struct {
	listen, next, envoy, wasm, metrics string
	// tls is "in" or "out", for the side of this hop that has it.
	tls   string
	http2 bool
	files certs.Files
}

func main() {
	var p standIn
	flag.StringVar(&p.listen, "listen", "", "")
	flag.StringVar(&p.next, "next", "", "")
	flag.StringVar(&p.envoy, "envoy", "", "")
	flag.StringVar(&p.wasm, "wasm", "", "")
	flag.StringVar(&p.metrics, "request-metrics", "on", "")
	flag.StringVar(&p.tls, "tls", "", "")
	flag.BoolVar(&p.http2, "http2", false, "")
	flag.StringVar(&p.files.Cert, "cert", "", "")
	flag.StringVar(&p.files.Key, "key", "", "")
	flag.StringVar(&p.files.CA, "ca", "", "")
	flag.Parse()
	roles := map[string]func() error{"backend": p.backend, "reverse-proxy": p.reverseProxy, "lameduck": p.lameduck}
	log.Fatal(roles[flag.Arg(0)]())
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func (p standIn) socket() net.Listener {
	return must(new(net.ListenConfig).Listen(context.Background(), "tcp", p.listen))
}

type service struct {
	testpb.UnimplementedTestServiceServer
}

func (service) EmptyCall(context.Context, *testpb.Empty) (*testpb.Empty, error) {
	return &testpb.Empty{}, nil
}

func (p standIn) backend() error {
	if p.http2 {
		server := grpc.NewServer()
		testpb.RegisterTestServiceServer(server, service{})
		return server.Serve(p.socket())
	}
	body := make([]byte, 100)
	server := &http.Server{
		ReadHeaderTimeout: time.Hour,
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }),
	}
	return server.Serve(p.socket())
}

// buffers are pooled, as in Knative's queue-proxy.
type buffers struct{ pool sync.Pool }

func (b *buffers) Put(buffer []byte) { b.pool.Put(&buffer) }

func (b *buffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, 32<<10)
}

func (p standIn) reverseProxy() error {
	protocols := &http.Protocols{}
	protocols.SetHTTP1(!p.http2)
	protocols.SetUnencryptedHTTP2(p.http2)
	socket, target := p.socket(), &url.URL{Scheme: "http", Host: p.next}
	transport := &http.Transport{Protocols: protocols, MaxIdleConnsPerHost: 1000, DisableCompression: true}
	config := must(p.files.Latest(slog.Default()))()
	config.NextProtos = nil
	switch p.tls {
	case "in":
		socket = tls.NewListener(socket, config)
	case "out":
		target.Scheme, transport.TLSClientConfig = "https", config
	}
	handler := httputil.NewSingleHostReverseProxy(target)
	handler.Transport, handler.BufferPool = transport, &buffers{}
	return (&http.Server{Handler: handler, Protocols: protocols, ReadHeaderTimeout: time.Hour}).Serve(socket)
}

func (p standIn) lameduck() error {
	ctx, listen, next := context.Background(), netip.MustParseAddrPort(p.listen), netip.MustParseAddrPort(p.next)
	config := envoy.Config{Settings: settings.Default(), Secret: "SECRET", Mesh: &envoy.MeshTLS{
		Identity: must(certs.ReadPair(p.files.Cert, p.files.Key)), Roots: string(must(os.ReadFile(p.files.CA))),
	}}
	config.Settings.Filter = p.wasm != ""
	config.Settings.RequestMetrics = p.metrics == "on"
	cache := controlplanetest.NewXDSCache(time.Minute, slog.Default())
	if p.tls == "in" {
		config.Mesh.Stage, config.Names, config.Ports = envoy.Strict, []string{
			"pod",
		}, []envoy.Port{
			{Listen: listen, App: next, Protocol: routing.HTTP},
		}
	} else {
		web := routing.Service{
			Name:     "web",
			Hosts:    []string{"web"},
			Protocol: routing.HTTP,
			Meshed:   true,
			TLS:      routing.TLSRequired,
		}
		cache.Publish(web, []routing.Endpoint{{Address: next, Name: "pod", TLS: routing.TLSRequired}})
		config.Gateway = listen
		config.Services = map[string]envoy.Service{"web": {Service: web, Cluster: envoy.ServiceCluster(web)}}
	}
	identify := func(context.Context) (string, error) { return "stand-in", nil }
	server := controlplanetest.XDSServer{Cache: cache, Identify: identify}
	return sidecartest.RunEnvoy(ctx, p.envoy, p.wasm, config, server.DeltaAggregatedResources)
}
