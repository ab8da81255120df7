//go:build cluster

package cluster_test

import (
	"net"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	"github.com/lameduck-mesh/lameduck/internal/traffic"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

const relists = `lameduck_watch_relists_total{resource="endpointslices"}`

func TestLongAStaleWatchIsNoticedAndListedAgain(t *testing.T) {
	t.Parallel()
	s, control := newPrivateMesh(t, nil, "filter=off")
	s.expose("web")
	// A healthy watch is proved fresh without another list.
	began := time.Now()
	Await(t, "several proofs", func() bool {
		watchAge := `lameduck_watch_age_seconds{resource="endpointslices"}`
		return time.Since(began) > 25*time.Second && Metric(t, control.admin, watchAge) < 15
	})
	if lists := control.relay.wholeLists.Load(); lists != 1 {
		t.Errorf("%d whole lists with nothing wrong", lists)
	}

	control.relay.set(&control.relay.stalledWatches, true)
	AwaitFor(t, 30*time.Second, "the stall to be noticed", func() bool {
		return Metric(t, control.admin, relists) >= 1
	})
	p := s.run("web", with("quiet-period=5m"))
	Await(t, "the new pod, from lists alone", func() bool {
		if !strings.Contains(control.status().Problem, "endpointslices") {
			t.Fatal("/status does not say that the watch is stale")
		}
		return control.routes(s, p.address)
	})
	p.delete()
	p.sidecar.AwaitStatus("being unrouted", func(s statusapi.Status) bool {
		return s.Drain != nil && s.Drain.Unrouted && s.Drain.WaitingFor == "quiet-period"
	})
	p.wantWhy("stale-watch")
	control.relay.set(&control.relay.stalledWatches, false)
	Await(t, "the watches to recover", func() bool { return control.status().Problem == "" })
	p.wantDrained("guard")
}

func TestLongCallersGetPastAWatchThatStaysStale(t *testing.T) {
	t.Parallel()
	// Here the control plane never notices, so only retries and ejection protect the traffic.
	s, control := newPrivateMesh(t, []string{"--stale-after", "1h"}, "callers=mesh", "guard=1s")
	s.deploy("web", 3)
	web := s.expose("web")
	caller := s.run("client", light)
	old := s.await("web", 3)
	Await(t, "the first endpoints", func() bool {
		return control.routes(s, old[0].address, old[1].address, old[2].address)
	})
	load := s.load(caller.dialer(), web.address)
	control.relay.set(&control.relay.stalledWatches, true)

	s.kubectl("scale", "deployment/web", "--replicas", "2")
	s.await("web", 2)
	s.deploy("web", 2, light)
	for _, p := range s.await("web", 2, old...) {
		s.ledger.Await(p.Name, "got", 1)
	}
	load.WantNoLoss()
	if !control.routes(s) || caller.sidecar.EnvoyMetric("lameduck_fallbacks_total") < 10 {
		t.Error("want the new pods unknown to the control plane, and reached by the ClusterIP")
	}
}

func TestTheRealDeadlineOutlastsAFailedRead(t *testing.T) {
	t.Parallel()
	s, control := newPrivateMesh(t, nil, "filter=off", "min-drain=5m")
	p := s.run("web")
	control.relay.set(&control.relay.refusedPods, true)
	p.delete(100)
	Await(t, "the read to fail", func() bool { return control.relay.refusals.Load() > 0 })
	control.relay.set(&control.relay.refusedPods, false)
	p.sidecar.AwaitStatus("the real deadline", func(s statusapi.Status) bool {
		return s.Drain != nil && s.Drain.Deadline == 95
	})
}

func TestEndpointsEqualTheSlices(t *testing.T) {
	t.Parallel()
	s, control := newPrivateMesh(t, nil, "filter=off", "guard=100ms")
	s.expose("web", func(web *corev1.Service) { web.Spec.Selector = nil })
	want := func(pods ...*pod) {
		t.Helper()
		var addresses []string
		for _, p := range pods {
			addresses = append(addresses, p.address)
		}
		Await(t, "the endpoints to equal the slices", func() bool { return control.routes(s, addresses...) })
	}
	a := s.run("a")
	b := s.run("b", unmeshed)
	c := s.run("c")
	for _, p := range []*pod{a, b, c} {
		s.apply(handMadeSlice(listedAs(p, p)))
	}
	want(a, b, c)
	s.kubectl("delete", "endpointslice", "a")
	want(b, c)
	s.kubectl("delete", "pod", "a", "b")
	want(b, c)
	s.kubectl("delete", "endpointslice", "b")
	want(c)
}

func TestARestartWithSlowListsSendsNothingPartial(t *testing.T) {
	t.Parallel()
	s, control := newPrivateMesh(t, nil, "filter=off")
	web := s.expose("web")
	p := s.run("web")
	caller := s.run("client")
	load := s.load(caller.dialer(), web.address)
	Await(t, "calls to use the endpoints", func() bool {
		before := caller.sidecar.EnvoyMetric("lameduck_fallbacks_total")
		load.Flow()
		return caller.sidecar.Metric("lameduck_fallbacks_total") == before
	})
	fallbacks := caller.sidecar.EnvoyMetric("lameduck_fallbacks_total")
	lists := control.relay.wholeLists.Load()

	control.Kill()
	control.relay.set(&control.relay.slowSlices, true)
	control.start()
	Await(t, "the slow list", func() bool { return control.relay.wholeLists.Load() > lists })
	for range 5 {
		load.Flow()
		if conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", control.address); err == nil {
			conn.Close()
			t.Fatal("it takes callers before it has the slices")
		}
	}
	control.relay.set(&control.relay.slowSlices, false)
	Await(t, "the caller to be back", func() bool {
		return control.routes(s, p.address) && control.status().Callers == 1
	})
	load.WantNoLoss()
	// With empty endpoints, the caller would have fallen back to the ClusterIP.
	if now := caller.sidecar.EnvoyMetric("lameduck_fallbacks_total"); now != fallbacks {
		t.Errorf("%v calls fell back", now-fallbacks)
	}
}

func TestPodsStartCallAndDrainWithNoControlPlane(t *testing.T) {
	t.Parallel()
	s, control := newPrivateMesh(t, nil, "quiet-period=3s")
	control.Kill()
	s.deploy("web", 2)
	web := s.expose("web")
	from := s.run("client", light).dialer()
	pods := s.await("web", 2)
	load := s.load(from, web.address)
	if seenBy(t, from, web.address).Get("X-Forwarded-For") == "" {
		t.Error("the call did not pass the sidecars")
	}
	log := pods[0].followLog()
	pods[0].delete()
	if release := log.awaitRelease(); release.reason != drain.QuietPeriod {
		t.Errorf("want a release on the quiet period; got %+v", release)
	}
	pods[0].awaitGone()
	load.WantNoLoss()
}

func TestAPodTurnsBackCallsMeantForAnother(t *testing.T) {
	t.Parallel()
	s := newSpace(t, "filter=off")
	web := s.expose("web", func(web *corev1.Service) { web.Spec.Selector = nil })
	dead := s.run("dead")
	stranger := s.run("stranger")
	alive := s.run("alive")
	s.apply(handMadeSlice(listedAs(alive, alive)))
	caller := s.run("client")
	load := s.load(caller.dialer(), web.address)
	// The slice is stale: it gives one pod's address as another's.
	s.apply(handMadeSlice(listedAs(alive, alive), listedAs(stranger, dead)))
	Await(t, "the stranger to be tried", func() bool { return caller.sidecar.Metric("lameduck_ejections_total") >= 2 })
	load.WantNoLoss()
	answer := Call{
		URL: stranger.address, Header: map[string]string{traffic.MarkHeader: string(dead.UID) + " x"},
	}.Do(t.Context())
	if seen := s.ledger.Events("stranger", "got"); len(seen) > 0 || answer.Header.Get(traffic.UndeliveredHeader) == "" {
		t.Errorf("the other app saw %d requests; a direct call got %+v", len(seen), answer)
	}
}

func TestACrashedAppOrEnvoyInAPod(t *testing.T) {
	t.Parallel()
	s := newSpace(t, "filter=off")
	s.deploy("web", 3)
	web := s.expose("web")
	from := s.run("client").dialer()
	pods := s.await("web", 3)
	load := s.load(from, web.address)
	deaths := []Death{pods[0].kill("app")}
	load.Flow()
	deaths = append(deaths, pods[1].kill("envoy"))
	load.Flow()
	for _, p := range s.await("web", 3) {
		p.sidecar.AwaitState(statusapi.Serving)
		s.ledger.Await(p.Name, "got", len(s.ledger.Events(p.Name, "got"))+1)
	}
	load.WantNoLossBut(deaths...)
}

func TestLongCallersGiveUpTheEndpointsOfAControlPlaneThatHasGone(t *testing.T) {
	t.Parallel()
	s, control := newPrivateMesh(t, nil, "filter=off")
	web := s.expose("web")
	old := s.run("web")
	caller := s.run("client")
	call := func() bool { return try(t, caller.dialer(), web.address).OK() }
	fallbacks := func() float64 { return caller.sidecar.EnvoyMetric("lameduck_fallbacks_total") }
	usesClusterIP := func() bool {
		before := fallbacks()
		return call() && fallbacks() > before
	}
	Await(t, "calls to use the endpoints", func() bool { return call() && !usesClusterIP() })

	control.Kill()
	Await(t, "the endpoints to be given up", usesClusterIP)
	s.deploy("web", 1, unmeshed)
	s.await("web", 2)
	old.delete()
	old.awaitGone()
	s.awaitAnswer(caller.dialer(), web.address)
	retries := caller.sidecar.EnvoyMetric("lameduck_retries_total")
	s.load(caller.dialer(), web.address).WantNoLoss()
	if more := caller.sidecar.EnvoyMetric("lameduck_retries_total") - retries; more > 0 {
		t.Errorf("%v calls tried the dead pod first", more)
	}
}
