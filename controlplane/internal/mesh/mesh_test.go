package mesh_test

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/mesh"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

func endpoint(n byte, serving, terminating, meshed bool) mesh.Endpoint {
	e := mesh.Endpoint{Pod: mesh.PodID('0' + rune(n)), Serving: serving, Terminating: terminating}
	if e.Address = netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, 0, n}), 80); meshed {
		e.Name = string(e.Pod)
	}
	return e
}

func TestRoute(t *testing.T) {
	ready, terminating := endpoint(1, true, false, true), endpoint(2, true, true, true)
	notReady, plainTerminating := endpoint(3, false, false, true), endpoint(4, true, true, false)
	type intents = map[mesh.PodID]mesh.Intent
	for name, c := range map[string]struct {
		listed []mesh.Endpoint
		said   intents
		want   string
	}{
		"only the ready that stay":        {[]mesh.Endpoint{terminating, notReady, ready, ready}, nil, "1"},
		"the pod's word comes first":      {[]mesh.Endpoint{ready}, intents{"1": mesh.Leaving}, ""},
		"a last pod, before its hook":     {[]mesh.Endpoint{terminating, notReady}, nil, "2"},
		"last pods that will be replaced": {[]mesh.Endpoint{terminating, ready}, intents{"1": mesh.LeavingIfReplaced, "2": mesh.LeavingIfReplaced}, "12"},
		"a last pod that will not":        {[]mesh.Endpoint{terminating}, intents{"2": mesh.Leaving}, ""},
		"the replacement has come":        {[]mesh.Endpoint{terminating, ready}, intents{"2": mesh.LeavingIfReplaced}, "1"},
		"a last pod with no sidecar":      {[]mesh.Endpoint{plainTerminating}, nil, ""},
	} {
		got := ""
		for _, e := range mesh.Route(mesh.Service{Endpoints: c.listed}, func(id mesh.PodID) mesh.Intent { return c.said[id] }) {
			got += string(e.Pod)
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

type recorder struct {
	revision  uint64
	service   routing.Service
	endpoints int
	ports     routing.PortTable
}

func (r *recorder) Publish(service routing.Service, endpoints []routing.Endpoint) uint64 {
	r.service, r.endpoints = service, len(endpoints)
	return r.Withdraw("")
}
func (r *recorder) Withdraw(string) uint64               { r.revision++; return r.revision }
func (r *recorder) PublishPorts(table routing.PortTable) { r.ports = table }

func TestLeavingLastsWhileThePodIsListed(t *testing.T) {
	out := &recorder{}
	m := mesh.New(out)
	list := func(endpoints ...mesh.Endpoint) {
		m.Update([]mesh.Service{{Service: routing.Service{Name: "web"}, Endpoints: endpoints}}, nil)
	}
	pod := endpoint(1, true, false, true)
	list(pod)
	presence := m.Attend([]mesh.PodID{pod.Pod}, func() {})
	presence.Intend(mesh.Leaving)
	if s := presence.Standing(); s.Routed || s.DroppedAt["web"] != out.revision {
		t.Errorf("got %+v", s)
	}
	presence.End()
	if list(pod); out.endpoints != 0 {
		t.Error("it is routed again after its stream ended")
	}
	if list(); !out.service.Meshed {
		t.Error("an empty Service must stay as its last pods were")
	}
	if list(pod); out.endpoints != 1 {
		t.Error("a pod that is listed anew is still taken for leaving")
	}
}

func TestThePortTableNamesOnlyExceptions(t *testing.T) {
	services := map[string]mesh.Service{}
	for n := range byte(200) {
		services[fmt.Sprint(n)] = mesh.Service{
			Service: routing.Service{Protocol: routing.HTTP, ClusterIPs: []netip.AddrPort{endpoint(n, true, false, true).Address}}, Untouched: n == 7,
		}
	}
	if got := fmt.Sprint(mesh.PortTable(services)); got != "map[80:{http map[tcp:[10.0.0.7]]}]" {
		t.Error(got)
	}
}

func TestTLSFollowsThePodsWordBeforeTheMode(t *testing.T) {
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
		if got := mesh.UseTLS(service, e, &protocol.PortsReport{Accepts: map[uint16]routing.Acceptance{80: c.accepts}}); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
