package mesh_test

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/mesh"
	"github.com/lameduck-mesh/lameduck/internal/wire"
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
	service   wire.Service
	endpoints int
	ports     wire.PortTable
}

func (r *recorder) Publish(service wire.Service, endpoints []wire.Endpoint) uint64 {
	r.service, r.endpoints = service, len(endpoints)
	return r.Withdraw("")
}
func (r *recorder) Withdraw(string) uint64            { r.revision++; return r.revision }
func (r *recorder) PublishPorts(table wire.PortTable) { r.ports = table }

func TestLeavingLastsWhileThePodIsListed(t *testing.T) {
	out := &recorder{}
	m := mesh.New(out)
	list := func(endpoints ...mesh.Endpoint) {
		m.Update([]mesh.Service{{Service: wire.Service{Name: "web"}, Endpoints: endpoints}}, nil)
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
			Service: wire.Service{Protocol: wire.HTTP, ClusterIPs: []netip.AddrPort{endpoint(n, true, false, true).Address}}, Untouched: n == 7,
		}
	}
	if got := fmt.Sprint(mesh.PortTable(services)); got != "map[80:{http map[tcp:[10.0.0.7]]}]" {
		t.Error(got)
	}
}

func TestTLSFollowsThePodsWordBeforeTheMode(t *testing.T) {
	const none = wire.Acceptance("")
	for _, c := range []struct {
		mode     wire.TLSMode
		protocol wire.Protocol
		accepts  wire.Acceptance
		want     wire.TLSUse
	}{
		{wire.TLSOff, wire.HTTP, wire.AcceptsEither, ""},
		{wire.TLSOff, wire.HTTP, wire.AcceptsOnlyTLS, wire.TLSRequired},
		{wire.TLSPermissive, wire.HTTP, wire.AcceptsEither, wire.TLSOptional},
		{wire.TLSPermissive, wire.HTTP, none, ""},
		{wire.TLSPermissive, wire.TCP, wire.AcceptsForNow, ""},
		{wire.TLSStrict, wire.TCP, none, ""},
		{wire.TLSStrict, wire.TCP, wire.AcceptsForNow, wire.TLSRequired},
	} {
		e := endpoint(1, true, false, true)
		e.Identity = "a"
		service := mesh.Service{Service: wire.Service{Protocol: c.protocol}, Mode: c.mode}
		if got := mesh.UseTLS(service, e, &wire.PortsReport{Accepts: map[uint16]wire.Acceptance{80: c.accepts}}); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
