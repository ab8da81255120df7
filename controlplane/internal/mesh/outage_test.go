package mesh_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/mesh"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

var (
	podA = endpoint(1, true, false, true)
	podB = endpoint(2, true, false, true)

	listening = mesh.Report{App: &protocol.AppReport{Listening: []uint16{80}}}
	refusing  = mesh.Report{App: &protocol.AppReport{Listening: []uint16{9090}}}
	// These are of a StatefulSet's pod.
	draining = mesh.Report{Intent: mesh.Leaving, Draining: true, Successor: mesh.SuccessorWanted}
	released = mesh.Report{Intent: mesh.Leaving, Successor: mesh.SuccessorWanted}
	unwanted = mesh.Report{Intent: mesh.Leaving, Draining: true, Successor: mesh.SuccessorUnwanted}
)

// scene is a mesh with the Service web.
type scene struct {
	t    *testing.T
	mesh *mesh.Mesh
	out  *recorder
}

// play runs a test in which web has listed some pods for a minute.
func play(t *testing.T, pods []mesh.Endpoint, test func(scene)) {
	synctest.Test(t, func(t *testing.T) {
		out := &recorder{}
		s := scene{t: t, mesh: mesh.New(out), out: out}
		list(s.mesh, pods...)
		time.Sleep(time.Minute)
		test(s)
	})
}

func (s scene) connect(pod mesh.Endpoint, report mesh.Report) *mesh.Registration {
	registration := s.mesh.Register([]mesh.PodID{pod.Pod}, func() {})
	registration.SetReport(report)
	return registration
}

func (s scene) wantRouted(want string) {
	s.t.Helper()
	got := ""
	for _, e := range s.out.endpoints {
		got += fmt.Sprint(e.Address.Addr().As4()[3])
	}
	if got != want {
		s.t.Errorf("the pods %q are routed, want %q", got, want)
	}
}

// wantOutage checks the published outage, and then lets a second pass.
func (s scene) wantOutage(want *routing.Outage) {
	s.t.Helper()
	if diff := cmp.Diff(want, s.out.service.Outage, cmpopts.IgnoreFields(routing.Outage{}, "Deserted")); diff != "" {
		s.t.Error(diff)
	}
	time.Sleep(time.Second)
}

func terminating(e mesh.Endpoint) mesh.Endpoint {
	e.Terminating = true
	return e
}

func TestTheLastOldPodIsHeldUntilANewOneAccepts(t *testing.T) {
	play(t, []mesh.Endpoint{podA, podB}, func(s scene) {
		next := s.connect(podB, refusing)
		old := s.connect(podA, mesh.Report{Intent: mesh.LeavingIfReplaced, App: listening.App})
		s.wantRouted("1")
		s.wantOutage(nil)
		next.SetReport(listening)
		s.wantRouted("2")

		next.SetReport(refusing)
		old.SetReport(mesh.Report{Intent: mesh.LeavingIfReplaced, App: refusing.App})
		s.wantRouted("2")
		s.wantOutage(&routing.Outage{PodWanted: true, Since: time.Now(), ServedFor: 61 * time.Second})
	})
}

func TestAReportOfTheAppLastsAsLongAsItsSession(t *testing.T) {
	play(t, []mesh.Endpoint{podA, podB}, func(s scene) {
		a := s.connect(podA, refusing)
		b := s.connect(podB, mesh.Report{App: &protocol.AppReport{Listening: []uint16{80}, Failing: true}})
		s.wantRouted("2")
		if !s.out.endpoints[0].Failing {
			s.t.Error("the pod is not marked as failing")
		}
		a.Close()
		b.Close()
		s.wantRouted("12")
		if s.out.endpoints[1].Failing {
			s.t.Error("the mark outlives the session")
		}
	})
}

func TestAPortThatBypassesTheSidecarAlwaysAccepts(t *testing.T) {
	play(t, []mesh.Endpoint{endpoint(1, true, false, false), podB}, func(s scene) {
		s.connect(podA, refusing)
		s.wantRouted("12")
	})
}

func TestTheOutageOfARestart(t *testing.T) {
	play(t, []mesh.Endpoint{terminating(podA)}, func(s scene) {
		pod := s.connect(podA, draining)
		outage := &routing.Outage{PodWanted: true, ServedFor: time.Minute}
		s.wantOutage(outage)
		pod.SetReport(released)
		outage.Since = time.Now()
		s.wantOutage(outage)
		pod.Close()
		list(s.mesh)
		s.wantOutage(outage)
		list(s.mesh, endpoint(2, false, false, true))
		s.wantOutage(outage)
		list(s.mesh, podB)
		s.wantOutage(nil)

		// What the first pod's workload wanted says nothing about this outage.
		list(s.mesh)
		s.wantOutage(&routing.Outage{Since: time.Now(), ServedFor: time.Second})
	})
}

func TestAnOutageCountsFromTheEndOfAllLastPods(t *testing.T) {
	play(t, []mesh.Endpoint{podA, podB}, func(s scene) {
		a := s.connect(podA, draining)
		s.connect(podB, draining).SetReport(released)
		list(s.mesh)
		s.wantOutage(&routing.Outage{PodWanted: true, ServedFor: time.Minute})
		a.Close()
		s.wantOutage(&routing.Outage{PodWanted: true, Since: time.Now(), ServedFor: time.Minute})
	})
}

func TestNoOtherDrainDelaysTheOutageOfACrash(t *testing.T) {
	play(t, []mesh.Endpoint{podA, podB}, func(s scene) {
		s.connect(podA, draining)
		b := s.connect(podB, refusing)
		outage := &routing.Outage{PodWanted: true, Since: time.Now(), ServedFor: time.Minute}
		s.wantOutage(outage)
		b.SetReport(draining)
		s.wantOutage(outage)
	})
}

func TestWhetherAPodIsWantedFollowsTheLastDeparture(t *testing.T) {
	play(t, []mesh.Endpoint{podA}, func(s scene) {
		pod := s.connect(podA, unwanted) // the source does not list it as terminating yet
		s.wantOutage(&routing.Outage{ServedFor: time.Minute})
		list(s.mesh)
		pod.SetReport(draining)
		s.wantOutage(&routing.Outage{PodWanted: true, ServedFor: time.Minute})
	})
}

func TestAnOutageThatBeganBeforeTheReplica(t *testing.T) {
	notReady := endpoint(1, false, true, true)
	play(t, []mesh.Endpoint{notReady}, func(s scene) {
		s.wantOutage(&routing.Outage{Since: time.Now().Add(-time.Minute)})
		s.connect(notReady, draining)
		s.wantOutage(&routing.Outage{PodWanted: true})
	})
}

func TestAServiceIsDesertedWhenKubeProxyHasNoGoodPodEither(t *testing.T) {
	for name, c := range map[string]struct {
		listed []mesh.Endpoint
		want   bool
	}{
		"no pod":                             {nil, true},
		"a pod that is not ready":            {[]mesh.Endpoint{endpoint(2, false, false, true)}, true},
		"the leaving pod, terminating":       {[]mesh.Endpoint{terminating(podA)}, true},
		"the leaving pod, in a stale watch":  {[]mesh.Endpoint{podA}, false},
		"a terminating pod without lameduck": {[]mesh.Endpoint{endpoint(2, true, true, false)}, false},
	} {
		play(t, []mesh.Endpoint{podA}, func(s scene) {
			s.connect(podA, draining)
			list(s.mesh, c.listed...)
			if outage := s.out.service.Outage; outage == nil || outage.Deserted != c.want {
				t.Errorf("%s: got %+v", name, outage)
			}
		})
	}
}

func TestThePodsOfAHeadlessServiceCountForEachOther(t *testing.T) {
	m := mesh.New(&recorder{})
	headless := mesh.Service{Endpoints: []mesh.Endpoint{podA, podB}, Headless: true}
	m.Update([]mesh.Service{headless}, nil)
	a := m.Register([]mesh.PodID{podA.Pod}, func() {})
	a.SetReport(draining)
	if s := a.Status(); s.Alone || s.InOutage || s.Routed {
		t.Errorf("with another pod: %+v", s)
	}
	m.Register([]mesh.PodID{podB.Pod}, func() {}).SetReport(draining)
	if s := a.Status(); !s.Alone || !s.InOutage {
		t.Errorf("with none: %+v", s)
	}
}
