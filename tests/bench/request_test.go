//go:build bench

package bench_test

import (
	"context"
	"net/netip"
	"os"
	"slices"
	"sync"
	"testing"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/proto"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/settings"
	"github.com/lameduck-mesh/lameduck/tests/bench/results"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

func ratio(a, b float64) float64      { return a / b }
func difference(a, b float64) float64 { return a - b }

func BenchmarkRequests(b *testing.B) {
	for _, s := range []scenario{
		{name: "http1-one-hop", hops: 1}, {name: "http1-two-hops", hops: 2},
		{name: "grpc-one-hop", hops: 1, grpc: true}, {name: "grpc-two-hops", hops: 2, grpc: true},
		{name: "mutual-tls", hops: 2, tls: true},
	} {
		b.Run(s.name, func(b *testing.B) { compare(b, s) })
	}
}

func compare(b *testing.B, s scenario) {
	const rounds = 5
	chains := startContenders(b, s)
	calls := make([]func(context.Context) error, len(chains))
	cpu := make([][]float64, len(chains))
	p50 := make([][]float64, len(chains))
	p99 := make([][]float64, len(chains))
	for i, c := range chains {
		calls[i] = newCall(b, c.address, s.grpc)
		flood(b, c.address, s.grpc, 5000)
	}
	for round := range rounds {
		for turn := range chains {
			i := (turn + round) % len(chains)
			cpu[i] = append(cpu[i], cpuPerRequest(b, chains[i], s.grpc, 10_000))
			samples := latencies(b, calls[i], 1600)[100:]
			p50[i] = append(p50[i], results.Percentile(samples, 50))
			p99[i] = append(p99[i], results.Percentile(samples, 99))
		}
	}
	table := results.Table{
		Plot: true,
		Head: []string{
			"contender", "CPU a request, µs", "over plain Envoy's", "median, ms", "p99, ms", "added p99, ms",
		},
	}
	for i, c := range chains {
		table.Add(c.name, results.Median(cpu[i]), results.Paired(cpu[i], cpu[plainEnvoy], ratio),
			results.Median(p50[i]), results.Median(p99[i]), results.Paired(p99[i], p99[noProxy], difference))
	}
	table.Save(b, s.name)
}

// BenchmarkParts runs the sidecar's configuration, with no filter, whole and with a part taken out.
func BenchmarkParts(b *testing.B) {
	const traces = "envoy.access_loggers.stdout"
	without := func(manager *hcmv3.HttpConnectionManager, logger string) {
		manager.AccessLog = slices.DeleteFunc(manager.AccessLog, func(log *accesslogv3.AccessLog) bool {
			return log.GetName() == logger
		})
	}
	parts := []struct {
		name   string
		remove func(*hcmv3.HttpConnectionManager)
	}{
		{"nothing", func(*hcmv3.HttpConnectionManager) {}},
		{"the details of requests, for `lameduck why`", func(m *hcmv3.HttpConnectionManager) {
			without(m, traces)
			m.AccessLogOptions.AccessLogFlushInterval = nil
		}},
		{"Envoy's own count of requests", func(m *hcmv3.HttpConnectionManager) {
			without(m, "envoy.access_loggers.stats")
		}},
		{"carrying any upgrade", func(m *hcmv3.HttpConnectionManager) { m.EarlyHeaderMutationExtensions = nil }},
	}
	backend := startBackend(b, false)
	var chains []chain
	for _, part := range parts {
		address := newAddress()
		dir := Must(os.MkdirTemp("", "ldb"))(b) //nolint:usetesting // a socket's path must be short
		b.Cleanup(func() { os.RemoveAll(dir) })
		config := envoy.Config{Settings: settings.Default(), Names: []string{"web"}, Ports: []envoy.Port{
			{Listen: netip.MustParseAddrPort(address), App: netip.MustParseAddrPort(backend), Protocol: routing.HTTP},
		}}
		config.Settings.Filter = false
		bootstrap := StaticEnvoy(b, config, envoy.Dir(dir))
		manager := &hcmv3.HttpConnectionManager{}
		packed := bootstrap.GetStaticResources().GetListeners()[1].GetFilterChains()[0].GetFilters()[0].GetTypedConfig()
		Check(b, packed.UnmarshalTo(manager))
		part.remove(manager)
		packed.Value = envoy.Pack(manager).GetValue()
		bootstrap.DynamicResources = nil
		bootstrap.OverloadManager = nil
		chains = append(chains, chain{
			part.name,
			address,
			[]*Process{runEnvoy(b, writeFile(b, "envoy.pb", string(Must(proto.Marshal(bootstrap))(b))))},
		})
		newCall(b, address, false)
	}
	cpu := make([][]float64, len(chains))
	// Load all chains at once: the differences are smaller than the machine's drift from one turn to the next.
	for range 30 {
		var running sync.WaitGroup
		for i, c := range chains {
			running.Go(func() { cpu[i] = append(cpu[i], cpuPerRequest(b, c, false, 5000)) })
		}
		running.Wait()
	}
	table := results.Table{Head: []string{"part", "share of the CPU a request, %"}}
	for i := 1; i < len(chains); i++ {
		table.Add(chains[i].name, results.Paired(cpu[0], cpu[i], func(whole, less float64) float64 {
			return 100 * (whole - less) / whole
		}))
	}
	table.Save(b, "parts")
}
