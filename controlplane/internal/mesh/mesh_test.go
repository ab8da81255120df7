package mesh_test

import (
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/mesh"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

func endpoint(n byte, serving, terminating, meshed bool) mesh.Endpoint {
	e := mesh.Endpoint{Pod: mesh.PodID('0' + rune(n)), Serving: serving, Terminating: terminating}
	e.Address = netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, 0, n}), 80)
	if meshed {
		e.Name = string(e.Pod)
	}
	return e
}

func TestRoute(t *testing.T) {
	ready := endpoint(1, true, false, true)
	terminating := endpoint(2, true, true, true)
	notReady := endpoint(3, false, false, true)
	plainTerminating := endpoint(4, true, true, false)
	type intents = map[mesh.PodID]mesh.Intent
	for _, c := range []struct {
		name     string
		listed   []mesh.Endpoint
		reported intents
		want     string
	}{
		{"only the ready that stay", []mesh.Endpoint{terminating, notReady, ready, ready}, nil, "1"},
		{"the pod's report comes first", []mesh.Endpoint{ready}, intents{"1": mesh.Leaving}, ""},
		{"a last pod, before its hook", []mesh.Endpoint{terminating, notReady}, nil, "2"},
		{"last pods that will be replaced", []mesh.Endpoint{terminating, ready},
			intents{"1": mesh.LeavingIfReplaced, "2": mesh.LeavingIfReplaced}, "12"},
		{"a last pod that will not", []mesh.Endpoint{terminating}, intents{"2": mesh.Leaving}, ""},
		{"the replacement has come", []mesh.Endpoint{terminating, ready}, intents{"2": mesh.LeavingIfReplaced}, "1"},
		{"a last pod with no sidecar", []mesh.Endpoint{plainTerminating}, nil, ""},
	} {
		got := ""
		reportOf := func(id mesh.PodID) mesh.Report { return mesh.Report{Intent: c.reported[id]} }
		for _, e := range mesh.Route(mesh.Service{Endpoints: c.listed}, reportOf) {
			got += string(e.Pod)
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

// recorder is a Publisher that keeps what it was last given.
type recorder struct {
	revision    uint64
	service     routing.Service
	endpoints   []routing.Endpoint
	provisional atomic.Bool
}

func (r *recorder) Publish(service routing.Service, endpoints []routing.Endpoint) uint64 {
	r.service = service
	r.endpoints = endpoints
	r.revision++
	return r.revision
}

func (r *recorder) Withdraw(string) uint64 { return r.Publish(routing.Service{}, nil) }

func (r *recorder) SetProvisional(_ string, provisional bool) { r.provisional.Store(provisional) }

func (*recorder) IsDialled(netip.AddrPort) bool { return false }

func (*recorder) PublishPorts(string, routing.PortTable) {}

func list(m *mesh.Mesh, endpoints ...mesh.Endpoint) {
	web := routing.Service{Name: "web", Protocol: routing.HTTP}
	m.Update([]mesh.Service{{Service: web, Endpoints: endpoints}}, nil)
}

func TestLeavingLastsWhileThePodIsListed(t *testing.T) {
	out := &recorder{}
	m := mesh.New(out)
	pod := endpoint(1, true, false, true)
	list(m, pod)
	registration := m.Register([]mesh.PodID{pod.Pod}, func() {})
	registration.SetReport(mesh.Report{Intent: mesh.Leaving})
	if s := registration.Status(); s.Routed || s.DroppedAt["web"] != out.revision {
		t.Errorf("got %+v", s)
	}
	registration.Close()
	list(m, pod)
	if len(out.endpoints) != 0 {
		t.Error("it is routed again after its stream ended")
	}
	list(m)
	if !out.service.Meshed {
		t.Error("an empty Service must stay as its last pods were")
	}
	list(m, pod)
	if len(out.endpoints) != 1 {
		t.Error("a pod that is listed anew is still taken for leaving")
	}
}

func TestANewServiceIsMeshedBeforeItsFirstPodIsReady(t *testing.T) {
	for _, hasSidecar := range []bool{true, false} {
		out := &recorder{}
		m := mesh.New(out)
		list(m)
		list(m, endpoint(1, false, false, hasSidecar))
		if out.service.Meshed != hasSidecar {
			t.Errorf("its pod has a sidecar: %t; it is meshed: %t", hasSidecar, out.service.Meshed)
		}
	}
}

func TestAChangeWakesOnlyThePodsThatItConcerns(t *testing.T) {
	m := mesh.New(&recorder{})
	var pods []mesh.Endpoint
	var registrations []*mesh.Registration
	woken := ""
	for n := range byte(4) {
		pod := endpoint(n, true, false, true)
		pods = append(pods, pod)
		registrations = append(registrations, m.Register([]mesh.PodID{pod.Pod}, func() { woken += string(pod.Pod) }))
	}
	want := func(after, pods string) {
		t.Helper()
		if got := string(slices.Compact(slices.Sorted(slices.Values([]byte(woken))))); got != pods {
			t.Errorf("%s woke the pods %q, want %q", after, got, pods)
		}
		woken = ""
	}

	list(m, pods[:3]...)
	want("the first list", "012")
	list(m, pods[:3]...)
	want("the same list", "")
	list(m, pods...)
	want("a new pod", "3")
	registrations[0].SetReport(mesh.Report{Intent: mesh.Leaving})
	want("a pod's leaving", "0")
	list(m, pods[:3]...)
	want("a pod's removal", "3")
	registrations[1].SetReport(mesh.Report{Intent: mesh.LeavingIfReplaced})
	want("another pod's leaving, after which one is alone,", "12")
	registrations[2].SetReport(mesh.Report{Intent: mesh.Leaving})
	want("the leaving of the only pod that stayed, which makes the other a last pod,", "12")
	m.Update(nil, []string{"web"})
	want("the Service's removal", "012")
}

func TestAPodKeepsItsDropAndItsExposureOnceItIsNoLongerListed(t *testing.T) {
	out := &recorder{}
	m := mesh.New(out)
	pod := endpoint(1, true, false, true)
	registration := m.Register([]mesh.PodID{pod.Pod}, func() {})
	listed := []mesh.Endpoint{pod}
	m.Update([]mesh.Service{
		{Service: routing.Service{Name: "any", Protocol: routing.Unknown}, Endpoints: listed, Exposed: true},
		{Service: routing.Service{Name: "web", Protocol: routing.HTTP}, Endpoints: listed},
	}, nil)
	if s := registration.Status(); fmt.Sprint(s.Services, s.Ports) != "[any web] map[80:http]" {
		t.Errorf("got %+v", s)
	}
	m.Update(nil, []string{"any", "web"})
	s := registration.Status()
	if !s.Known || !s.Exposed || s.Routed || len(s.Ports) > 0 || s.DroppedAt["web"] != out.revision {
		t.Errorf("got %+v", s)
	}
}

func TestAServiceThatMayUseTLSIsProvisionalOnlyDuringTheWarmUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := &recorder{}
		m := mesh.New(out)
		go m.WarmUp(t.Context())
		silent := endpoint(1, true, false, true)
		silent.Identity = "a"
		provisionalUnder := func(mode routing.TLSMode) bool {
			web := routing.Service{Name: "web", Protocol: routing.HTTP}
			m.Update([]mesh.Service{{Service: web, Mode: mode, Endpoints: []mesh.Endpoint{silent}}}, nil)
			return out.provisional.Load()
		}
		if provisionalUnder(routing.TLSOff) || provisionalUnder(routing.TLSStrict) {
			t.Error("a Service is provisional although no report would turn TLS on")
		}
		time.Sleep(time.Hour)
		m.Register([]mesh.PodID{"another"}, func() {})
		time.Sleep(mesh.WarmUpTime - time.Nanosecond)
		if !provisionalUnder(routing.TLSPermissive) {
			t.Error("the warm-up must count from the first sidecar")
		}
		time.Sleep(time.Nanosecond)
		synctest.Wait()
		if out.provisional.Load() || provisionalUnder(routing.TLSPermissive) {
			t.Error("a pod that never reports holds its Service up for good")
		}
	})
}

func TestThePortTableNamesOnlyExceptions(t *testing.T) {
	var services []routing.Service
	for n := range byte(200) {
		clusterIP := endpoint(n, true, false, true).Address
		services = append(services, routing.Service{Protocol: routing.HTTP, ClusterIPs: []netip.AddrPort{clusterIP}})
	}
	services[7].Protocol = routing.TCP
	if got := fmt.Sprint(mesh.PortTable(services)); got != "map[80:{http map[tcp:[10.0.0.7]]}]" {
		t.Error(got)
	}
}

func TestTLSFollowsThePodsReportBeforeTheMode(t *testing.T) {
	const none = routing.Acceptance("")
	for _, c := range []struct {
		mode     routing.TLSMode
		protocol routing.Protocol
		accepts  routing.Acceptance
		want     routing.TLSUse
	}{
		{routing.TLSOff, routing.HTTP, routing.AcceptsEither, ""},
		{routing.TLSOff, routing.HTTP, routing.AcceptsOnlyTLS, routing.TLSRequired},
		{routing.TLSPermissive, routing.HTTP, routing.AcceptsEither, routing.TLSOptional},
		{routing.TLSPermissive, routing.HTTP, none, ""},
		{routing.TLSPermissive, routing.TCP, routing.AcceptsForNow, ""},
		{routing.TLSStrict, routing.TCP, none, ""},
		{routing.TLSStrict, routing.TCP, routing.AcceptsForNow, routing.TLSRequired},
	} {
		e := endpoint(1, true, false, true)
		e.Identity = "a"
		service := mesh.Service{Service: routing.Service{Protocol: c.protocol}, Mode: c.mode}
		ports := &protocol.PortsReport{Accepts: map[uint16]routing.Acceptance{80: c.accepts}}
		if got := mesh.UseTLS(service, e, ports); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
