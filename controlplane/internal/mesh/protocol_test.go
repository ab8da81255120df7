package mesh_test

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/mesh"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

var webIP = netip.MustParseAddrPort("10.96.0.7:80")

// tableRecorder also keeps the port tables, and which of them are provisional.
type tableRecorder struct {
	recorder
	tables   map[string]routing.PortTable
	withheld sync.Map
	// final is each table as it was last published while it was not provisional.
	final map[string]routing.PortTable
}

func newTables() (*mesh.Mesh, *tableRecorder) {
	out := &tableRecorder{tables: map[string]routing.PortTable{}, final: map[string]routing.PortTable{}}
	return mesh.New(out), out
}

func (r *tableRecorder) PublishPorts(name string, table routing.PortTable) {
	r.tables[name] = table
	if !r.isProvisional(name) {
		r.final[name] = table
	}
}

func (r *tableRecorder) SetProvisional(name string, provisional bool) {
	r.withheld.Store(name, provisional)
}

func (r *tableRecorder) isProvisional(name string) bool {
	provisional, _ := r.withheld.Load(name)
	return provisional == true
}

func (r *tableRecorder) wantWeb(t *testing.T, when string, want routing.Protocol) {
	t.Helper()
	if got := r.tables[routing.PortTableName].At(webIP); got != want || r.service.Protocol != want {
		t.Errorf("%s: the table says %q and the Service %q, want %q", when, got, r.service.Protocol, want)
	}
}

// podOf is a serving pod whose spec says nothing of its port.
func podOf(n byte, template string) mesh.Endpoint {
	e := endpoint(n, true, false, true)
	e.Template = template
	e.Group = "web"
	e.Unmarked = true
	return e
}

func declaring(n byte, declared routing.Protocol) mesh.Endpoint {
	e := podOf(n, "v1")
	e.Evidence.ByPod = declared
	e.Unmarked = declared != routing.HTTP
	return e
}

// webOf is a Service that declares no protocol.
func webOf(pods ...mesh.Endpoint) mesh.Service {
	described := routing.Service{Name: "web", Protocol: routing.Unknown, ClusterIPs: []netip.AddrPort{webIP}}
	return mesh.Service{Service: described, Endpoints: pods}
}

func update(m *mesh.Mesh, service mesh.Service) { m.Update([]mesh.Service{service}, nil) }

func carrying(ports ...uint16) *protocol.PortsReport {
	return &protocol.PortsReport{MarkedOnly: &ports}
}

func learned(ports ...uint16) *protocol.PortsReport {
	return &protocol.PortsReport{MarkedOnly: &ports, Learned: ports}
}

func TestAServiceIsHTTPIfOnePodSaysSoAndNoneSaysOtherwise(t *testing.T) {
	const http, tcp, unknown = routing.HTTP, routing.TCP, routing.Unknown
	type protocols = []routing.Protocol
	for _, c := range []struct {
		declared routing.Protocol
		pods     protocols
		want     routing.Protocol
	}{
		{unknown, protocols{unknown}, unknown},
		{unknown, protocols{unknown, http}, http},
		{unknown, protocols{http, tcp}, tcp},
		{unknown, protocols{tcp, http}, tcp},
		{http, nil, http},
		{http, protocols{unknown}, http},
		{http, protocols{unknown, tcp}, tcp},
		{tcp, protocols{http}, http},
		{tcp, protocols{http, unknown}, tcp},
	} {
		m, out := newTables()
		service := webOf()
		service.Protocol = c.declared
		for i, declared := range c.pods {
			service.Endpoints = append(service.Endpoints, declaring(byte(i), declared))
		}
		update(m, service)
		out.wantWeb(t, fmt.Sprint(c), c.want)
		if got := m.Listings()[0].Untouched; got != (c.want != http) {
			t.Errorf("%v: untouched is %t", c, got)
		}
	}
}

func TestAServiceKeepsItsProtocolWhileNoPodServes(t *testing.T) {
	m, out := newTables()
	update(m, webOf(declaring(1, routing.HTTP)))
	update(m, webOf())
	out.wantWeb(t, "with no pod", routing.HTTP)
	next := podOf(2, "v2")
	next.Serving = false
	update(m, webOf(next))
	out.wantWeb(t, "while the next pod starts", routing.HTTP)
	next.Serving = true
	update(m, webOf(next))
	out.wantWeb(t, "once a pod serves that says nothing", routing.Unknown)

	update(m, webOf(declaring(1, routing.HTTP)))
	redeclared := webOf()
	redeclared.Protocol = routing.TCP
	update(m, redeclared)
	out.wantWeb(t, "once the Service says otherwise", routing.TCP)
}

func TestALearnedPortReachesOnlyThePodsOfItsTemplate(t *testing.T) {
	m, out := newTables()
	update(m, webOf(podOf(1, "v1"), podOf(2, "v1"), podOf(3, "v2")))
	woken := false
	alike := m.Register([]mesh.PodID{"2"}, func() { woken = true })
	first := register(m, "1")
	first.SetPorts(learned(9090))
	out.wantWeb(t, "after another port was learned", routing.Unknown)

	first.SetPorts(learned(80, 9090))
	out.wantWeb(t, "after its port was learned", routing.HTTP)
	if got := alike.Status(); !slices.Equal(got.Learned, []uint16{80}) || got.Ports[80] != routing.Unknown || !woken {
		t.Errorf("a pod of the same template: %+v, woken %t", got, woken)
	}
	if got := register(m, "3").Status().Learned; len(got) > 0 {
		t.Errorf("a pod of another template has learned %v", got)
	}

	first.Close()
	update(m, webOf())
	update(m, webOf(podOf(4, "v1")))
	if got := register(m, "4").Status().Learned; !slices.Equal(got, []uint16{80}) {
		t.Errorf("a pod that starts after the others have gone has learned %v", got)
	}
}

func TestANewTargetPortIsNotLearnedFromTheOldOne(t *testing.T) {
	m, out := newTables()
	before, after := podOf(1, "v1"), podOf(1, "v1")
	after.Address = netip.AddrPortFrom(before.Address.Addr(), 3306)
	update(m, webOf(before))
	pod := register(m, "1")
	pod.SetPorts(learned(80))
	update(m, webOf(after, before))
	if got := pod.Status().Learned; !slices.Equal(got, []uint16{80}) {
		t.Errorf("while both ports are listed, it has learned %v", got)
	}
	update(m, webOf(after))
	out.wantWeb(t, "with the new port", routing.Unknown)
}

func TestAServiceForgetsOldTemplates(t *testing.T) {
	m, out := newTables()
	for n := range byte(40) {
		pod := podOf(n, fmt.Sprint("v", n))
		update(m, webOf(pod))
		register(m, pod.Pod).SetPorts(learned(80))
	}
	update(m, webOf(podOf(40, "v39")))
	out.wantWeb(t, "with the latest template", routing.HTTP)
	update(m, webOf(podOf(41, "v0")))
	out.wantWeb(t, "with the first template", routing.Unknown)
}

func TestWhichPodsGetTheMark(t *testing.T) {
	undeclared, declared := podOf(1, "v1"), declaring(1, routing.HTTP)
	bypassed := declared
	bypassed.Bypassed = true
	bypassed.Identity = "a"
	lastRelease := &protocol.PortsReport{}
	lastReleaseInTLS := &protocol.PortsReport{Accepts: map[uint16]routing.Acceptance{80: routing.AcceptsEither}}
	for name, c := range map[string]struct {
		pod               mesh.Endpoint
		report            *protocol.PortsReport
		namespaceBypassed bool
		want              bool
	}{
		"no report, declared":                {pod: declared, want: true},
		"no report, undeclared":              {pod: undeclared},
		"no report, bypassed":                {pod: bypassed},
		"it carries the port":                {pod: undeclared, report: carrying(80), want: true},
		"it carries another":                 {pod: declared, report: carrying(81)},
		"it carries none":                    {pod: declared, report: carrying()},
		"it has yet to bypass":               {pod: bypassed, report: carrying(80), want: true},
		"version 0.2":                        {pod: undeclared, report: lastRelease, want: true},
		"version 0.2, bypassed":              {pod: bypassed, report: lastRelease},
		"version 0.2, bypassed by namespace": {pod: declared, report: lastRelease, namespaceBypassed: true},
		"version 0.2, bypassed, in TLS":      {pod: bypassed, report: lastReleaseInTLS, want: true},
	} {
		m, out := newTables()
		service := webOf(c.pod, podOf(2, "v1"))
		service.Mode = routing.TLSPermissive
		service.Bypassed = c.namespaceBypassed
		update(m, service)
		other := register(m, "2")
		other.SetPorts(carrying(80))
		register(m, "1").SetPorts(c.report)
		byAddress, byClusterIP, isPeer := out.endpoints[0].Name != "", out.service.Meshed, peerNames(other) == "1"
		if byAddress != c.want || byClusterIP != c.want || isPeer != c.want {
			t.Errorf("%s: marked by address %t, by the ClusterIP %t; a peer %t", name, byAddress, byClusterIP, isPeer)
		}
	}
}

func TestOnlyANewSidecarTakesTheMarkOnAPortThatItsServiceDeclaresAsTCP(t *testing.T) {
	for report, want := range map[*protocol.PortsReport]bool{carrying(80): true, {}: false} {
		m, out := newTables()
		service := webOf(declaring(1, routing.HTTP))
		service.Protocol = routing.TCP
		update(m, service)
		register(m, "1").SetPorts(report)
		if out.service.Meshed != want {
			t.Errorf("with %+v, it takes the mark: %t", report, !want)
		}
	}
}

func TestWhichPodsAnIngressControllerCaptures(t *testing.T) {
	http, unknown := declaring(1, routing.HTTP), podOf(1, "v1")
	http.Identity, unknown.Identity = "a", "a"
	unique := http
	unique.Group = ""
	for name, c := range map[string]struct {
		pod  mesh.Endpoint
		mode routing.TLSMode
		want routing.Protocol
	}{
		"HTTP":                         {http, routing.TLSOff, routing.HTTP},
		"not known as HTTP":            {unknown, routing.TLSOff, ""},
		"no sidecar":                   {endpoint(1, true, false, false), routing.TLSStrict, ""},
		"no other could take its call": {unique, routing.TLSOff, ""},
		"the same, but strict":         {unique, routing.TLSStrict, routing.HTTP.Strictly()},
		"strict, and not HTTP":         {unknown, routing.TLSStrict, routing.Unknown.Strictly()},
	} {
		m, out := newTables()
		service := webOf(c.pod)
		service.Mode = c.mode
		update(m, service)
		table := out.tables[routing.PodTableName]
		if got := table.At(c.pod.Address); got != c.want || table[80].Usual != "" {
			t.Errorf("%s: got %v, want only %q", name, table, c.want)
		}
	}
}

func TestThePodTableFollowsAnAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, out := newTables()
		first, second := podOf(1, "v1"), podOf(2, "v1")
		want := func(when string, pod mesh.Endpoint, want routing.Protocol) {
			t.Helper()
			// A timer publishes too, so this read must come between two uses of the mesh's lock.
			m.Listings()
			defer m.Listings()
			if got := out.tables[routing.PodTableName].At(pod.Address); got != want {
				t.Errorf("%s: got %q, want %q", when, got, want)
			}
		}
		update(m, webOf(first, second))
		register(m, "1").SetPorts(learned(80))
		want("once it has learned", first, routing.HTTP)
		want("before it carries the port", second, "")
		register(m, "2").SetPorts(learned(80))

		successor := endpoint(3, true, false, false)
		successor.Address = second.Address
		update(m, webOf(successor))
		want("just after it has gone", first, routing.HTTP)
		want("once a pod with no sidecar has its address", second, "")
		time.Sleep(time.Hour)
		want("long after it has gone", first, "")
	})
}

func TestTheTablesAreProvisionalUntilThePodsHaveSaidWhatTheyLearned(t *testing.T) {
	for name, end := range map[string]func(*mesh.Registration){
		"a report":           func(pod *mesh.Registration) { pod.SetPorts(learned(80)) },
		"the end of warm-up": func(*mesh.Registration) { time.Sleep(mesh.WarmUpTime) },
	} {
		synctest.Test(t, func(t *testing.T) {
			m, out := newTables()
			go m.WarmUp(t.Context())
			want := func(when string, want bool) {
				t.Helper()
				synctest.Wait()
				for _, resource := range []string{"web", routing.PortTableName, routing.PodTableName} {
					if out.isProvisional(resource) != want {
						t.Errorf("%s: %s is provisional: %t", when, resource, !want)
					}
				}
			}
			update(m, webOf(podOf(1, "v1")))
			want("before "+name, true)
			if len(out.final) > 0 {
				t.Errorf("these were published before they became provisional: %v", out.final)
			}
			end(register(m, "1"))
			want("after "+name, false)
		})
	}
}

func TestADeclaredPortMakesNoTableProvisional(t *testing.T) {
	for _, declared := range []routing.Protocol{routing.HTTP, routing.TCP} {
		m, out := newTables()
		update(m, webOf(declaring(1, declared)))
		if got := out.final[routing.PortTableName].At(webIP); got != declared {
			t.Errorf("got %q, want %q", got, declared)
		}
	}
}

func TestAServiceThatKubeProxyRoutesHasItsClusterIPWhileAPodIsRouted(t *testing.T) {
	m, out := newTables()
	listPods := func(pods ...mesh.Endpoint) {
		service := webOf(pods...)
		service.ByKubeProxy = true
		update(m, service)
	}
	wantEndpoints := func(when string, want ...routing.Endpoint) {
		t.Helper()
		if !slices.Equal(out.endpoints, want) {
			t.Errorf("%s: got %+v, want %+v", when, out.endpoints, want)
		}
	}
	marked := routing.Service{Meshed: true}.AtClusterIP(webIP)
	old := declaring(1, routing.HTTP)
	listPods(old, endpoint(2, true, false, false))
	wantEndpoints("while one pod has no sidecar", routing.Endpoint{Address: webIP})
	listPods(old)
	wantEndpoints("with one meshed pod", marked)
	out.wantWeb(t, "with one meshed pod", routing.HTTP)

	last := register(m, "1")
	last.SetReport(mesh.Report{Intent: mesh.LeavingIfReplaced})
	wantEndpoints("while its last pod is held", marked)
	if !last.Status().Routed {
		t.Error("its last pod is not held")
	}
	listPods(old, declaring(3, routing.HTTP))
	if last.Status().Routed {
		t.Error("the old pod is held although it has been replaced")
	}
	last.SetReport(mesh.Report{Intent: mesh.Leaving})
	register(m, "3").SetReport(mesh.Report{Intent: mesh.Leaving})
	wantEndpoints("once all its pods leave")
	if out.service.Outage == nil {
		t.Error("its callers are not told of the outage")
	}
}

func TestAnOldSidecarIsToldToWaitForKubeProxyUnlessItsServiceIsHTTP(t *testing.T) {
	for name, c := range map[string]struct {
		declared routing.Protocol
		report   *protocol.PortsReport
		want     bool
	}{
		"old, TCP":  {routing.TCP, &protocol.PortsReport{}, true},
		"old, HTTP": {routing.HTTP, &protocol.PortsReport{}, false},
		"new, TCP":  {routing.TCP, carrying(), false},
	} {
		m, _ := newTables()
		update(m, webOf(declaring(1, c.declared)))
		pod := register(m, "1")
		pod.SetPorts(c.report)
		if got := pod.Status().StillDialled; got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
