package xds_test

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"runtime"
	"testing"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/xds"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

func serve(t *testing.T) (*xds.Cache, *grpc.ClientConn) {
	t.Helper()
	cache, server := xds.NewCache(time.Hour, slog.New(slog.DiscardHandler)), grpc.NewServer()
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(server, xds.Server{Cache: cache, Identify: func(context.Context) (string, error) { return "", nil }})
	socket := Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))(t)
	go server.Serve(socket) //nolint:errcheck // it ends with Stop
	t.Cleanup(server.Stop)
	return cache, Dial(t, socket.Addr().String())
}

func publish(cache *xds.Cache, name string, port uint16) map[string]uint64 {
	endpoints := []routing.Endpoint{{Address: netip.AddrPortFrom(netip.IPv6Loopback(), port)}}
	return map[string]uint64{name: cache.Publish(routing.Service{Name: name}, endpoints)}
}

func TestALaterAckDoesNotCoverARejectedResource(t *testing.T) {
	cache, conn := serve(t)
	publish(cache, "web", 1)
	publish(cache, "api", 1)
	caller := Subscribe(t, conn, "caller", nil, "web", "api")
	caller.Ack(caller.Next())

	web := publish(cache, "web", 2)
	caller.Nack(caller.Next())
	api := publish(cache, "api", 2)
	caller.Ack(caller.Next())
	Await(t, "the ACK", func() bool { return len(cache.Behind(api, 1)) == 0 })
	if len(cache.Behind(web, 1)) == 0 {
		t.Error("the rejected endpoints count as held")
	}
	publish(cache, "web", 3)
	caller.Ack(caller.Next())
	Await(t, "a later version to cover it", func() bool { return len(cache.Behind(web, 1)) == 0 })
}

func TestReplicasAgreeOnVersions(t *testing.T) {
	first, firstConn := serve(t)
	second, secondConn := serve(t)
	publish(first, "web", 7)
	publish(second, "web", 6)
	revision := publish(second, "web", 7)
	caller := Subscribe(t, firstConn, "caller", nil, "web")
	caller.Next()
	Subscribe(t, secondConn, "caller", caller.Versions, "web")
	Await(t, "the caller", func() bool { connected, _ := second.Callers(); return connected == 1 })
	if behind := second.Behind(revision, 1); len(behind) > 0 {
		t.Errorf("%v is taken to be behind", behind)
	}
}

func TestAServiceThatIsMissingOrGoneHasNoEndpoints(t *testing.T) {
	cache, conn := serve(t)
	caller := Subscribe(t, conn, "caller", nil, "web")
	for i, change := range []func(){func() {}, func() { publish(cache, "web", 1) }, func() { cache.Withdraw("web") }} {
		change()
		if caller.Ack(caller.Next()); caller.Versions["web"] == "" || len(caller.Endpoints["web"]) != i%2 {
			t.Fatalf("step %d: %v", i, caller.Endpoints)
		}
	}
}

func TestACallerThatStopsReadingCostsNoMore(t *testing.T) {
	cache, conn := serve(t)
	publish(cache, "web", 1)
	stuck := Subscribe(t, conn, "stuck", nil, "web")
	nonce := stuck.Next()
	for port := range uint16(5000) {
		publish(cache, "web", 2+port)
		runtime.Gosched()
	}
	// One response brings it up to date, so the others were not kept for it.
	last := publish(cache, "web", 9999)
	stuck.Ack(nonce)
	stuck.Ack(stuck.Next())
	Await(t, "it to catch up", func() bool { return len(cache.Behind(last, 1)) == 0 })
}
