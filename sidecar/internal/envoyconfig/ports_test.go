package envoyconfig

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/lameduck-mesh/lameduck/internal/certs"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

func TestWhichPortsGetAListener(t *testing.T) {
	listen := netip.MustParseAddrPort("0.0.0.0:8012")
	web := podspec.Port{App: 80, Listen: 8013, Protocol: routing.HTTP}
	for name, c := range map[string]struct {
		in   Inputs
		want []string
	}{
		"a gateway has none":     {in: Inputs{Pod: Pod{Gateway: true, Listen: listen}}},
		"nor has an ingress pod": {in: Inputs{Pod: injected(podspec.Ingress, web)}},
		"a host has its one": {
			Inputs{Pod: Pod{Listen: listen, App: netip.MustParseAddrPort("127.0.0.1:80")}},
			[]string{"0.0.0.0:8012 127.0.0.1:80 http"},
		},
		"explicit mode has those that the pod declares": {
			Inputs{
				Pod:  injected(podspec.Explicit, web, podspec.Port{App: 81, Listen: 8014}),
				Mesh: servicesAt(protocols{82: routing.HTTP}),
			},
			[]string{"0.0.0.0:8013 10.0.0.1:80 http", "0.0.0.0:8014 10.0.0.1:81 tcp"},
		},
		"the sidecar's own ports get none": {
			in: Inputs{Pod: injected(podspec.Transparent), Mesh: servicesAt(protocols{podspec.HookPort: routing.HTTP})},
		},
	} {
		var got []string
		for _, port := range Build(c.in).Ports {
			got = append(got, fmt.Sprint(port.Listen, port.App, " ", port.Protocol))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestACapturedPortKeepsItsListenerOnceItHasBeenHTTP(t *testing.T) {
	http, tcp, unknown := protocols{80: routing.HTTP}, protocols{80: routing.TCP}, protocols{80: routing.Unknown}
	shared := Mesh{}.With([]protocol.Update{{Ports: unknown}, {Ports: unknown, Learned: []uint16{80}}})
	for name, c := range map[string]struct {
		declared            podspec.Port
		mesh                Mesh
		learned, skipped    []uint16
		isHTTP, hasListener bool
	}{
		"nothing is known":          {mesh: servicesAt(unknown)},
		"the pod says TCP":          {declared: podspec.Port{Protocol: routing.TCP}, mesh: servicesAt(http)},
		"it is skipped":             {skipped: []uint16{80}, mesh: servicesAt(http)},
		"it is probed":              {declared: podspec.Port{Probed: true}, isHTTP: true, hasListener: true},
		"it is learned":             {learned: []uint16{80}, isHTTP: true, hasListener: true},
		"another pod learned it":    {mesh: shared, isHTTP: true, hasListener: true},
		"it outlives its Service":   {mesh: servicesAt(http, nil), isHTTP: true, hasListener: true},
		"an earlier sidecar had it": {mesh: Inherited([]uint16{80}), isHTTP: true, hasListener: true},
		"its Service changes":       {mesh: servicesAt(http, tcp), hasListener: true},
		"learned, then declared":    {learned: []uint16{80}, mesh: servicesAt(tcp), hasListener: true},
	} {
		c.declared.App = 80
		in := Inputs{Pod: injected(podspec.Transparent, c.declared), Mesh: c.mesh, Learned: c.learned}
		in.Pod.Spec.SkipInbound = c.skipped
		if ports := in.AppPorts(); in.IsHTTP(80) != c.isHTTP || (len(ports) == 1) != c.hasListener {
			t.Errorf("%s: IsHTTP is %t, and the listeners are %+v", name, in.IsHTTP(80), ports)
		}
	}
}

func TestAProbesPathIsThePodsOwnUnlessItIsTheRoot(t *testing.T) {
	in := Inputs{Pod: injected(podspec.Transparent, podspec.Port{App: 80, Probed: true})}
	in.Pod.Spec.ReadinessPaths = map[uint16][]string{80: {"/", "/ready"}}
	for range 2 { // the first must not have changed the spec
		if got := in.AppPorts()[0].OwnPaths; !slices.Equal(got, []string{"/ready"}) {
			t.Errorf("got %q", got)
		}
	}
}

func TestAPodHasPeersOnlyIfEachHTTPPortOfAServiceHasOne(t *testing.T) {
	peers := []protocol.Peer{{Address: netip.MustParseAddrPort("10.0.0.2:80")}}
	for other, want := range map[routing.Protocol]int{routing.HTTP: 0, routing.TCP: 1, routing.Unknown: 1} {
		in := Inputs{Pod: injected(podspec.Transparent), Mesh: servicesAt(protocols{80: routing.HTTP, 81: other})}
		in.Pod.Settings.HandOff = true
		in.Identity.Pair, in.Mesh.Roots = &certs.Pair{}, "roots"
		in.Mesh.Peers = map[uint16][]protocol.Peer{80: peers}
		if got := in.HandOffPeers(); len(got) != want || !slices.Equal(in.HandOffPorts(), []uint16{80}) {
			t.Errorf("beside %s: got the peers %v and the ports %v", other, got, in.HandOffPorts())
		}
	}
}

func TestAHandOffCannotReachWhoeverHasAPeersAddress(t *testing.T) {
	peers := map[uint16][]protocol.Peer{80: {{Address: netip.MustParseAddrPort("10.0.0.2:80")}}}
	pod := Inputs{Pod: injected(podspec.Transparent), Mesh: servicesAt(protocols{80: routing.HTTP})}
	pod.Mesh.Peers = peers
	if got := pod.AppPorts()[0].Peers; len(got) > 0 {
		t.Errorf("with no certificate, a pod has the peers %v", got)
	}
	pod.Identity.Pair, pod.Mesh.Roots = &certs.Pair{}, "roots"
	if got := pod.AppPorts()[0].Peers; len(got) != 1 || got[0].TLS != routing.TLSRequired {
		t.Errorf("with TLS off, a pod has the peers %v", got)
	}
	host := Inputs{Pod: Pod{Listen: netip.MustParseAddrPort("10.0.0.1:80")}, Mesh: Mesh{Peers: peers}}
	if got := host.AppPorts()[0].Peers; len(got) != 1 || got[0].TLS != "" {
		t.Errorf("a host has the peers %v", got)
	}
	for _, in := range []Inputs{pod, host} {
		in.ControlPlaneGone = true
		if got := in.AppPorts()[0].Peers; len(got) > 0 {
			t.Errorf("with no control plane, the peers are still %v", got)
		}
	}
}
