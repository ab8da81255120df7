package envoy_test

import (
	"net/netip"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/envoy/envoytest"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/settings"
	"github.com/lameduck-mesh/lameduck/tests/golden"
	"github.com/lameduck-mesh/lameduck/tests/harness"
)

func TestTheConfigurationIsGolden(t *testing.T) {
	for name, config := range envoytest.Configs() {
		t.Run(name, func(t *testing.T) {
			bootstrap := harness.StaticEnvoy(t, config, "/run/lameduck")
			golden.Check(t, "testdata/"+name+".yaml", envoytest.YAML(t, bootstrap))
		})
	}
}

func TestTheFilterAndTheEndpointsAreGolden(t *testing.T) {
	filter := envoy.Filter{Path: "/usr/local/bin/lameduck.wasm", Generation: 2, Rules: settings.Default().Rules}
	golden.Check(t, "testdata/filter.yaml", envoytest.YAML(t, filter.Plugins()[1]))
	golden.Check(t, "testdata/endpoints.yaml", envoytest.YAML(t, envoy.Endpoints("web", []routing.Endpoint{
		{Address: netip.MustParseAddrPort("10.244.0.5:8080"), Name: "pod-uid"},
		{Address: netip.MustParseAddrPort("[fd00::6]:8080")},
	})))
}

// Changing a filter chain closes its connections, so a new Service may change only the matchers.
func TestANewServiceChangesNoFilterChain(t *testing.T) {
	after := envoytest.Configs()["transparent"]
	before := after
	before.Services = nil
	before.PortTable = nil
	old := before.Resources().Listeners
	for i, l := range after.Resources().Listeners {
		l.FilterChainMatcher = nil
		old[i].FilterChainMatcher = nil
		if !proto.Equal(l, old[i]) {
			t.Errorf("%s changed", l.GetName())
		}
	}
}
