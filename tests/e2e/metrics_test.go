package e2e_test

import (
	"net"
	"strings"
	"syscall"
	"testing"

	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/lameduck-mesh/lameduck/internal/traffic"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

func awaitMetrics(t *testing.T, s *Sidecar, want map[string]float64) {
	t.Helper()
	for series, value := range want {
		Await(t, series, func() bool { return s.Metric(series) == value })
	}
}

func TestRequestsAreCountedAtThePodAndAtItsCaller(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pod := lightPods(m, 1)[0]
	gateway := m.Gateway()
	Call{URL: pod.Address, Header: map[string]string{"User-Agent": "kube-probe/1.34"}}.Want(t)
	turnedBack := Call{URL: pod.Address, Header: map[string]string{traffic.MarkHeader: "another secret"}}
	for _, call := range []Call{
		turnedBack, gateway.Call("/"), gateway.Call("/?status=404"), gateway.Call("/?status=418"),
		gateway.Call("/?sleep=300ms&status=500"),
	} {
		call.Do(t.Context())
	}
	awaitMetrics(t, &gateway.Sidecar, map[string]float64{
		`lameduck_calls_total{code="2xx",grpc_code="",target="web"}`: 1,
		`lameduck_calls_total{code="4xx",grpc_code="",target="web"}`: 2,
		`lameduck_calls_total{code="5xx",grpc_code="",target="web"}`: 1,
	})
	const duration = "lameduck_served_request_duration_seconds"
	awaitMetrics(t, &pod.Sidecar, map[string]float64{
		`lameduck_served_requests_total{code="2xx",grpc_code="",port="19000"}`: 1,
		`lameduck_served_requests_total{code="5xx",grpc_code="",port="19000"}`: 1,
		duration + `_count{port="19000"}`:                                      4,
	})
	if pod.Metric(duration+`_bucket{port="19000",le="0.25"}`) > 3 || pod.Metric(duration+`_sum{port="19000"}`) < 0.29 {
		t.Error("the slow request was not timed as slow")
	}
}

func TestGRPCsStatusIsCountedAndTheMetricsCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pod := m.NewPod()
	ServeGRPC(t, pod.Name, Must(new(net.ListenConfig).Listen(t.Context(), "tcp", pod.AppAddress))(t))
	pod.StartSidecar("--filter", "off")
	m.List(pod)
	gateway := m.Gateway("--request-metrics", "off")
	client := testpb.NewTestServiceClient(DialGRPC(t, nil, gateway.Address, "web"))
	if _, err := client.UnimplementedCall(t.Context(), &testpb.Empty{}); err == nil {
		t.Fatal("the call did not fail")
	}
	awaitMetrics(t, &pod.Sidecar, map[string]float64{
		`lameduck_served_requests_total{code="2xx",grpc_code="Unimplemented",port="19000"}`: 1,
	})
	for name := range gateway.EnvoyStats() {
		if strings.HasPrefix(name, "metrics.") {
			t.Errorf("the gateway keeps %s", name)
		}
	}
	if text := Get(t, gateway.HookAddress+"/metrics").Body; strings.Contains(text, "lameduck_call") {
		t.Errorf("got:\n%s", text)
	}
}

// countSeries counts lameduck's series in the first scrape that has the series mustHave.
func countSeries(t *testing.T, address, mustHave string) (count int) {
	t.Helper()
	for line := range strings.Lines(ScrapeWith(t, Call{URL: address + "/metrics"}, mustHave)) {
		if strings.HasPrefix(line, "lameduck_") {
			count++
		}
	}
	return count
}

// Each rollout has a new pod at a new address, which is called, drains and ends.
func TestSeriesDoNotGrowWithRollouts(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	start := func() *Pod { return m.CommandPod("--filter", "off", "--callers", "mesh", "--guard", "50ms") }
	old := start()
	m.List(old)
	gateway := m.Gateway()
	calls := 0.0
	rollOut := func(times int) [3]int {
		for range times {
			next := start()
			m.List(old, next)
			old.Signal(syscall.SIGTERM)
			old.Wait()
			m.List(next)
			gateway.Call("/").Want(t)
			calls++
			old = next
		}
		const counted = `lameduck_call_duration_seconds_count{target="web"}`
		awaitMetrics(t, &gateway.Sidecar, map[string]float64{counted: calls})
		inEnvoy := len(gateway.EnvoyStats())
		inCaller := countSeries(t, gateway.HookAddress, "lameduck_retries_total")
		return [3]int{countSeries(t, m.Replicas[0].Admin, "lameduck_callers_behind"), inCaller, inEnvoy}
	}
	after2 := rollOut(2)
	rollouts := Number(t, "ROLLOUTS", 5)
	if afterAll := rollOut(rollouts - 2); afterAll != after2 {
		t.Errorf("the replica's series, the caller's, and its Envoy's stats: %v after 2 rollouts, and %v after %d",
			after2, afterAll, rollouts)
	}
	t.Logf("%v series after 2 rollouts and after %d", after2, rollouts)
}
