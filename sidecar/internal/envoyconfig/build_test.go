package envoyconfig

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/certs"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

func injected(mode podspec.Mode, ports ...podspec.Port) Pod {
	return Pod{
		Listen: netip.MustParseAddrPort("0.0.0.0:8012"),
		Spec:   &podspec.Pod{Mode: mode, Ports: ports},
		IPs:    []netip.Addr{netip.MustParseAddr("10.0.0.1")},
	}
}

type protocols = map[uint16]routing.Protocol

// servicesAt is the Mesh after one update for each set of ports.
func servicesAt(history ...protocols) Mesh {
	var mesh Mesh
	for _, ports := range history {
		mesh = mesh.With([]protocol.Update{{Ports: ports}})
	}
	return mesh
}

func TestEnvoyBypassesOnlyWhereItOwnsThePortAndIsLenient(t *testing.T) {
	for name, c := range map[string]struct {
		mode  podspec.Mode
		stage envoy.Stage
		want  bool
	}{
		"explicit":            {podspec.Explicit, envoy.Lenient, true},
		"captured":            {podspec.Transparent, envoy.Lenient, false},
		"explicit and strict": {podspec.Explicit, envoy.Strict, false},
	} {
		if got := Build(Inputs{Pod: injected(c.mode), Stage: c.stage, Bypass: true}).Bypass; got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAPodsOwnNamesComeBeforeTheControlPlanes(t *testing.T) {
	in := Inputs{Mesh: Mesh{}.With([]protocol.Update{{Names: []string{"web"}}, {Names: []string{"web", "api"}}})}
	if got := Build(in).Names; !slices.Equal(got, []string{"api", "web"}) {
		t.Errorf("with none of its own: %q", got)
	}
	in.Pod.Names = []string{"uid"}
	if got := Build(in).Names; !slices.Equal(got, []string{"uid"}) {
		t.Errorf("with its own: %q", got)
	}
}

func TestAnIdentityIsUsedOnlyWithRoots(t *testing.T) {
	in := Inputs{Pod: injected(podspec.Transparent), Identity: Identity{Pair: &certs.Pair{}}}
	if Build(in).Mesh.Identity != nil {
		t.Error("it is used with no roots")
	}
	in.Mesh.Roots = "roots"
	if Build(in).Mesh.Identity == nil {
		t.Error("it is not used with roots")
	}
}

func TestRootsFollowTheLatestUpdates(t *testing.T) {
	var mesh Mesh
	for _, step := range []struct {
		updates []protocol.Update
		want    string
	}{
		{[]protocol.Update{{Roots: "A"}, {Roots: "A"}}, "A"},
		{[]protocol.Update{{Roots: "A"}, {Roots: "B"}}, "AB"},
		{[]protocol.Update{{Roots: "B"}, {Roots: "B"}}, "B"},
		{nil, "B"},
	} {
		mesh = mesh.With(step.updates)
		if mesh.Roots != step.want {
			t.Errorf("after %+v: got %q, want %q", step.updates, mesh.Roots, step.want)
		}
	}
}

func TestStrictMeansMeshOnlyIfItCoversEveryPort(t *testing.T) {
	skipping := injected(podspec.Transparent)
	skipping.Spec.SkipInbound = []uint16{9090}
	for name, c := range map[string]struct {
		pod   Pod
		stage envoy.Stage
		want  bool
	}{
		"strict":           {injected(podspec.Transparent), envoy.Strict, true},
		"not yet strict":   {injected(podspec.Transparent), envoy.Changing, false},
		"in explicit mode": {injected(podspec.Explicit), envoy.Strict, false},
		"an exempt port":   {injected(podspec.Transparent, podspec.Port{App: 80, Exempt: true}), envoy.Strict, false},
		"a skipped port":   {skipping, envoy.Strict, false},
	} {
		if got := (Inputs{Pod: c.pod, Stage: c.stage}).MeshOnly(); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
