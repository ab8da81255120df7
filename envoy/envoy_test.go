package envoy_test

import (
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"sigs.k8s.io/yaml"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/certs"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/settings"
	"github.com/lameduck-mesh/lameduck/tests/golden"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

func proxies() map[string]envoy.Config {
	at := netip.MustParseAddrPort
	off, odd := settings.Default(), settings.Default()
	off.Filter = false
	odd.Rules.ProbeAgents, odd.Rules.StreamPaths = []string{`a"b (%REQ(x)%) [`, "c"}, []string{"/watch.*"}
	service := func(name string, protocol routing.Protocol, clusterIPs ...netip.AddrPort) *clusterv3.Cluster {
		return envoy.ServiceCluster(routing.Service{Name: name, Protocol: protocol, Hosts: []string{"web"}, ClusterIPs: clusterIPs, Meshed: true,
			TLS: routing.TLSRequired, Identities: []string{routing.Identity("shop", "web")}})
	}
	return map[string]envoy.Config{
		"sidecar": {
			Settings: odd, Names: []string{"web", "web.v2"},
			Ports: []envoy.Port{{Listen: at("[::]:8012"), App: at("127.0.0.1:8080"), Protocol: routing.HTTP}},
		},
		"gateway": {Settings: off, Gateway: at("127.0.0.1:8080"), Certificate: &certs.Pair{}, Mesh: &envoy.MeshTLS{}, Services: map[string]*clusterv3.Cluster{"web": service("web", routing.HTTP)}},
		"transparent": {
			Settings: settings.Default(), Names: []string{"pod-uid"}, Outbound: true, Mesh: &envoy.MeshTLS{Stage: envoy.Strict, Identity: &certs.Pair{}},
			Capture: []netip.Addr{netip.MustParseAddr("10.244.0.5"), netip.MustParseAddr("fd00::5")},
			Ports:   []envoy.Port{{Listen: at("10.244.0.5:8080"), App: at("10.244.0.5:8080"), Protocol: routing.HTTP, ProbePaths: []string{"/health"}}},
			PortTable: routing.PortTable{
				80: {Usual: routing.HTTP, Except: map[routing.Protocol][]netip.Addr{routing.TCP: {netip.MustParseAddr("10.96.0.9")}}},
			},
			Services: map[string]*clusterv3.Cluster{"10.96.0.7:80": service("shop/web:80", routing.HTTP, at("10.96.0.7:80"))},
		},
	}
}

func toYAML(t *testing.T, message proto.Message) string {
	t.Helper()
	return string(Must(yaml.JSONToYAML(Must(protojson.MarshalOptions{UseProtoNames: true}.Marshal(message))(t)))(t))
}

func TestEnvoyAcceptsTheGoldenConfiguration(t *testing.T) {
	for name, p := range proxies() {
		t.Run(name, func(t *testing.T) {
			golden.Check(t, "testdata/"+name+".yaml", toYAML(t, StaticEnvoy(t, p, "/run/lameduck")))
			dir := t.TempDir()
			path := filepath.Join(dir, "envoy.yaml")
			Check(t, os.WriteFile(path, []byte(toYAML(t, StaticEnvoy(t, p, envoy.Dir(dir)))), 0o600))
			validate := exec.CommandContext(t.Context(), Built(t, "envoy"), "--mode", "validate", "--log-level", "error", "--config-path", path)
			if output, err := validate.CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, output[max(0, len(output)-2000):])
			}
		})
	}
}

func TestWhatComesLaterIsGoldenToo(t *testing.T) {
	filter := envoy.Filter{Path: "/usr/local/bin/lameduck.wasm", Generation: 2, Rules: settings.Default().Rules}
	golden.Check(t, "testdata/filter.yaml", toYAML(t, filter.Plugins()[1]))
	golden.Check(t, "testdata/endpoints.yaml", toYAML(t, envoy.Endpoints("web", []routing.Endpoint{
		{Address: netip.MustParseAddrPort("10.244.0.5:8080"), Name: "pod-uid"}, {Address: netip.MustParseAddrPort("[fd00::6]:8080")},
	})))
}

// Changing a filter chain closes its connections, so a new Service may change only the matchers.
func TestANewServiceChangesNoFilterChain(t *testing.T) {
	after := proxies()["transparent"]
	before := after
	before.Services, before.PortTable = nil, nil
	old := before.Resources().Listeners
	for i, l := range after.Resources().Listeners {
		if l.FilterChainMatcher, old[i].FilterChainMatcher = nil, nil; !proto.Equal(l, old[i]) {
			t.Errorf("%s changed", l.GetName())
		}
	}
}
