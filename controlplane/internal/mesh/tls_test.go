package mesh_test

import (
	"testing"

	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

func TestCallsByTheClusterIPChangeToTLSOnceEveryPodTakesIt(t *testing.T) {
	for name, c := range map[string]struct {
		first, second routing.Acceptance
		want          routing.TLSUse
	}{
		"one pod has yet to change": {routing.AcceptsForNow, "", ""},
		"both take either":          {routing.AcceptsForNow, routing.AcceptsForNow, routing.TLSRequired},
		"one refuses plaintext":     {routing.AcceptsOnlyTLS, "", routing.TLSRequired},
	} {
		m, out := newTables()
		service := webOf(declaring(1, routing.TCP), declaring(2, routing.TCP))
		service.Mode = routing.TLSStrict
		service.Endpoints[0].Identity, service.Endpoints[1].Identity = "a", "a"
		update(m, service)
		register(m, "1").SetPorts(&protocol.PortsReport{Accepts: map[uint16]routing.Acceptance{80: c.first}})
		register(m, "2").SetPorts(&protocol.PortsReport{Accepts: map[uint16]routing.Acceptance{80: c.second}})
		if out.service.TLS != c.want {
			t.Errorf("%s: got %q", name, out.service.TLS)
		}
	}
}
