package e2e_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/loss"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	"github.com/lameduck-mesh/lameduck/internal/traffic"
	"github.com/lameduck-mesh/lameduck/internal/version"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// withAndWithoutFilter runs a test on the filter's counts and on Envoy's own.
func withAndWithoutFilter(t *testing.T, test func(t *testing.T, filter string)) {
	t.Helper()
	for _, filter := range []string{"on", "off"} {
		t.Run("filter="+filter, func(t *testing.T) {
			t.Parallel()
			test(t, "--filter="+filter)
		})
	}
}

func connect(t *testing.T, address string) net.Conn {
	t.Helper()
	conn := Must(new(net.Dialer).DialContext(t.Context(), "tcp", address))(t)
	t.Cleanup(func() { conn.Close() })
	Check(t, conn.SetDeadline(time.Now().Add(Patience)))
	return conn
}

func TestALongRequestHoldsTheHook(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pod := m.Pod("--quiet-period", "300ms", "--guard", "300ms")
	m.List(pod)
	request := pod.Hold(m.Gateway().Call("/hold"))
	m.AddPeerOf(pod)
	hook := pod.Hook()
	pod.AwaitHeld("requests", 17) // Envoy's default timeout for a route is 15 s
	if hook.Done() {
		t.Fatal("the hook was answered with a request in flight")
	}
	pod.Free()
	WantOK(t, request)
	WantOK(t, hook)
	if drain := pod.WantRelease("guard"); *drain.Unfinished != 0 {
		t.Errorf("got %+v", drain)
	}
}

func TestAnIdlePodIsReleasedByWhatIsKnownOfIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		flags         []string
		agent, reason string
	}{
		"mesh callers only":       {[]string{"--callers", "mesh"}, "", "settle"},
		"no gate":                 {[]string{"--callers", "mesh", "--filter", "off"}, "", "guard"},
		"kubelet's probe":         {[]string{"--filter", "off"}, "kube-probe/1.34", "guard"},
		"another scraper":         {[]string{"--filter", "off"}, "vm_promscrape", "guard"},
		"a user's own scraper":    {[]string{"--filter", "off", "--scrape-agents", "mine/"}, "mine/1", "guard"},
		"a scrape":                {[]string{"--filter", "off"}, "Prometheus/3.0", "guard"},
		"a load balancer's probe": {[]string{"--filter", "off"}, "ELB-HealthChecker/2.0", "quiet-period"},
		"an outside caller":       {[]string{"--filter", "off"}, "curl/8", "quiet-period"},
		"no control plane": {
			[]string{"--filter", "off", "--callers", "mesh", "--controlplane", ""}, "", "quiet-period",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := NewMesh(t)
			pod := m.Pod(append(c.flags, "--quiet-period", "3s", "--guard", "500ms")...)
			m.ListWithAnother(pod)
			m.Gateway().Call("/").Want(t)
			if c.agent != "" {
				Call{URL: pod.Address, Header: map[string]string{"User-Agent": c.agent}}.Want(t)
			}
			WantOK(t, pod.Hook())
			pod.WantRelease(c.reason)
			if pod.Metric(fmt.Sprintf("lameduck_drain_seconds_count{reason=%q}", c.reason)) != 1 {
				t.Error("the drain is not in /metrics")
			}
			if Get(t, pod.HookAddress+"/ready").Status != http.StatusServiceUnavailable {
				t.Error("without Kubernetes, only /ready can tell outside callers")
			}
		})
	}
}

func TestACallerThatHasNotAcknowledgedMeansTheQuietPeriod(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		answer func(t *testing.T, m *Mesh, caller *Caller)
		reason string
	}{
		"acknowledges": {func(_ *testing.T, _ *Mesh, c *Caller) { c.Ack(c.Next()) }, "settle"},
		"is silent":    {func(_ *testing.T, _ *Mesh, c *Caller) { c.Next() }, "quiet-period"},
		"rejects":      {func(_ *testing.T, _ *Mesh, c *Caller) { c.Nack(c.Next()) }, "quiet-period"},
		"reconnects with the new endpoints": {func(t *testing.T, m *Mesh, c *Caller) {
			t.Helper()
			c.Next()
			reconnect(t, m, c, c.Versions["web"])
		}, "settle"},
		"reconnects with the old ones": {func(t *testing.T, m *Mesh, c *Caller) {
			t.Helper()
			old := c.Versions["web"]
			c.Next()
			reconnect(t, m, c, old)
		}, "quiet-period"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := NewMesh(t)
			pod := m.Pod("--callers", "mesh", "--quiet-period", "4s")
			m.ListWithAnother(pod)
			caller := Subscribe(t, Dial(t, m.Replicas[0].Address), "by hand", nil, "web")
			caller.Ack(caller.Next())
			pod.Hook()
			pod.AwaitStatus("the caller to be named", func(s statusapi.Status) bool {
				return s.Drain != nil && slices.Contains(s.Drain.Behind, "by hand")
			})
			c.answer(t, m, caller)
			pod.WantRelease(c.reason)
		})
	}
}

// reconnect opens the new stream before it closes the old, so that the caller is never absent.
func reconnect(t *testing.T, m *Mesh, old *Caller, version string) {
	t.Helper()
	Subscribe(t, Dial(t, m.Replicas[0].Address), "again", map[string]string{"web": version}, "web")
	Await(t, "both streams", func() bool { return m.Replicas[0].Status().Callers == 2 })
	old.Close()
}

func TestArrivalsRestartTheWaitAndProbesDoNot(t *testing.T) {
	t.Parallel()
	withAndWithoutFilter(t, func(t *testing.T, filter string) {
		const quiet = 2 * time.Second
		pod := NewMesh(t).Pod(filter, "--quiet-period", quiet.String(), "--probe-agents", "kube-probe/,odd (*) agent")
		pod.Call("/").Want(t)
		probe := Call{URL: pod.Address + "/hold", Header: map[string]string{"User-Agent": "odd (*) agent 1"}}
		stuckProbe := pod.Hold(probe)
		connect(t, pod.Address) // and send nothing
		hook := pod.Hook()
		pod.AwaitState(statusapi.Draining)

		var lastSent time.Time
		var last Answer
		for began := time.Now(); time.Since(began) < 2*quiet; time.Sleep(quiet / 20) {
			lastSent = time.Now()
			last = pod.Call("/").Want(t)
		}
		if hook.Done() || !last.Close {
			t.Fatalf("want the hook held and the client told to reconnect; got %+v", last)
		}
		probe.URL = pod.Address
		Await(t, "a release while probes go on", func() bool {
			probe.Want(t)
			return hook.Done()
		})
		if waited := WantOK(t, hook).At.Sub(lastSent); waited < quiet {
			t.Errorf("released %v after the last arrival", waited)
		}
		pod.WantRelease("quiet-period")
		if stuckProbe.Done() {
			t.Error("the stuck probe ended, so it shows nothing")
		}
	})
}

func TestALateMeshRequestIsTurnedBack(t *testing.T) {
	t.Parallel()
	for _, http2 := range []bool{false, true} {
		t.Run(fmt.Sprintf("http2=%t", http2), func(t *testing.T) {
			t.Parallel()
			m := NewMesh(t)
			// It reports to another control plane, so the gateway never hears of its exit.
			leaving := m.Pod("--callers", "mesh", "--controlplane", NewMesh(t).Replicas[0].Address)
			staying := m.Pod("--filter", "off")
			m.List(leaving, staying)
			gateway := m.Gateway()
			WantOK(t, leaving.Hook())
			leaving.WantRelease("settle")

			call := gateway.Call("/")
			n := 0
			for _, size := range []int{0, 8 << 20} {
				before := leaving.EnvoyMetric("lameduck_gate_turnbacks_total")
				Await(t, "a request to be turned back", func() bool {
					n++
					call.Number = strconv.Itoa(n)
					call.HTTP2 = http2
					call.Body = make([]byte, size)
					answer := call.Want(t)
					if answer.Header.Get("X-Body-Size") != strconv.Itoa(size) ||
						answer.Header.Get(traffic.UndeliveredHeader) != "" {
						t.Fatalf("got %+v", answer)
					}
					return leaving.Metric("lameduck_gate_turnbacks_total") > before
				})
			}
			late := m.Ledger.Events(leaving.Name, "got")
			served := m.Ledger.Events(staying.Name, "got")
			if len(late) > 0 || len(served) != n {
				t.Errorf("of %d requests, the leaving app saw %d and the other %d", n, len(late), len(served))
			}
			leaving.Call("/").Want(t) // an outside caller would not try again, so it still passes
		})
	}
}

func TestTheGateClosesForCallersThatNeverHeard(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	leaving := m.Pod("--controlplane", "", "--grace-period", "16s", "--cleanup", "6s", "--quiet-period", "3s")
	m.List(leaving, m.Pod("--filter", "off"))
	load := m.Gateway().Load(16, false)
	WantOK(t, leaving.Hook())
	leaving.App.Kill()
	// What the gate turns back is no arrival, so the quiet period can end before the deadline.
	if drain := leaving.WantRelease("quiet-period"); drain.Seconds < 4 {
		t.Errorf("the gate closed early: %+v", drain)
	}
	load.WantNoLoss()
}

func TestAWorkersFirstTurnBackDoesNotRestartTheWait(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	// The gate closes at the hook, and a quiet period that began again after 4 s would miss the deadline.
	leaving := m.Pod("--controlplane", "", "--grace-period", "24s", "--cleanup", "12s", "--quiet-period", "8s")
	m.List(leaving, m.Pod("--filter", "off"))
	gateway := m.Gateway()
	leaving.Hook()
	leaving.AwaitHeld("quiet-period", 4.1)
	Await(t, "a turn-back", func() bool {
		gateway.Call("/").Want(t)
		return leaving.Metric("lameduck_gate_turnbacks_total") > 0
	})
	leaving.WantRelease("quiet-period")
}

// A pod with outside callers closes them sooner.
func TestIdleMeshConnectionsAreClosedAtTheRelease(t *testing.T) {
	t.Parallel()
	pod := NewMesh(t).Pod("--filter", "off", "--quiet-period", "1s", "--guard", "1s")
	conn := connect(t, pod.Address)
	fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: web\r\n%s: * secret\r\n\r\n", traffic.MarkHeader)
	reader := bufio.NewReader(conn)
	response := Must(http.ReadResponse(reader, nil))(t) //nolint:bodyclose // closed below
	Check(t, response.Body.Close())
	closed := Go(func() error {
		_, err := io.ReadAll(reader)
		return err
	})

	pod.Hold(Call{URL: pod.Address + "/hold", Header: map[string]string{traffic.MarkHeader: "* secret"}})
	hook := pod.Hook()
	pod.AwaitHeld("requests", 3)
	if closed.Done() {
		t.Fatal("the connection was closed before the release")
	}
	pod.Free()
	WantOK(t, hook)
	Check(t, closed.Wait(t))
}

func TestTheDeadlineEndsADrainThatWouldNot(t *testing.T) {
	t.Parallel()
	withAndWithoutFilter(t, func(t *testing.T, filter string) {
		pod := NewMesh(t).Pod(filter, "--grace-period", "3s")
		request := pod.Hold(pod.Call("/hold"))
		WantOK(t, pod.Hook())
		drain := pod.WantRelease("deadline")
		if drain.Seconds < 2 || drain.Deadline != 2 || drain.Unfinished == nil || *drain.Unfinished != 1 {
			t.Errorf("got %+v", drain)
		}
		pod.Free()
		WantOK(t, request) // it may go on until the kill
	})
}

func TestACountThatFailsAtTheDeadlineHidesNothing(t *testing.T) {
	t.Parallel()
	for held, requests := range map[string]int64{"requests": 1, "guard": 0} {
		t.Run(held, func(t *testing.T) {
			t.Parallel()
			pod := NewMesh(t).Pod("--filter", "off", "--grace-period", "5s", "--dead-after", "5m",
				"--guard", "1m", "--callers", "mesh")
			if requests > 0 {
				pod.Hold(pod.Call("/hold"))
			}
			pod.Hook()
			pod.AwaitHeld(held, 0)
			Freeze(t, pod.Child("envoy"))
			// The last count stands for a request, but never for none.
			got := pod.WantRelease("deadline").Unfinished
			if requests == 0 && got != nil || requests > 0 && (got == nil || *got != requests) {
				t.Errorf("got %v", got)
			}
		})
	}
}

func TestMinDrainIsAFloor(t *testing.T) {
	t.Parallel()
	pod := NewMesh(t).Pod("--filter", "off", "--guard", "100ms", "--min-drain", "2s")
	WantOK(t, pod.Hook())
	if drain := pod.WantRelease("guard"); drain.Seconds < 2 {
		t.Errorf("got %+v", drain)
	}
}

func TestADrainIsUndoneWhenTheAppRestarts(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pod := m.Pod("--callers", "mesh")
	m.List(pod)
	gateway := m.Gateway()
	WantOK(t, pod.Hook())
	pod.App.Kill()
	pod.StartApp()
	pod.AwaitState(statusapi.Serving)
	pod.AwaitReady()
	Await(t, "the pod to be routed, and to keep connections", func() bool {
		return gateway.Call("/").Do(t.Context()).OK() && !pod.Call("/").Want(t).Close
	})

	request := pod.Hold(gateway.Call("/hold"))
	m.AddPeerOf(pod)
	pod.Hook()
	pod.AwaitHeld("requests", 0.5)
	pod.Free()
	WantOK(t, request)
	pod.WantRelease("settle")
}

func TestANewSidecarClearsTheOldOnesLeaving(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pod := m.Pod("--filter", "off", "--guard", "100ms")
	m.List(pod)
	gateway := m.Gateway()
	WantOK(t, pod.Hook())
	envoy := pod.Child("envoy")
	pod.Kill()
	Await(t, "the old sidecar to be gone", func() bool {
		return m.Replicas[0].Status().Sidecars[version.Number] < 2 && !Alive(envoy)
	})
	if routed := m.Replicas[0].Endpoints("web", true); len(routed) > 0 {
		t.Fatalf("a pod that has left is routed again: %v", routed)
	}
	pod.StartSidecar("--filter", "off")
	Await(t, "the new sidecar to get traffic", func() bool { return gateway.Call("/").Do(t.Context()).OK() })
}

func TestTheGatewayDrains(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pod := m.Pod("--filter", "off")
	m.List(pod)
	gateway := m.Gateway("--quiet-period", "200ms", "--guard", "200ms")
	if answer := Get(t, gateway.Address); answer.Status != http.StatusNotFound ||
		answer.Header.Get(loss.Header) != string(loss.BadRequest) {
		t.Errorf("an unknown Host got %+v", answer)
	}
	gateway.WantFailures(1)
	Call{URL: gateway.Address, Host: "WEB:18080"}.Want(t)
	request := pod.Hold(gateway.Call("/hold"))
	gateway.Signal(syscall.SIGTERM)
	gateway.AwaitHeld("requests", 1)
	pod.Free()
	WantOK(t, request)
	if gateway.Wait() != 0 {
		t.Error("want status 0")
	}
}
