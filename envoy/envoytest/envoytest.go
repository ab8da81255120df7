// Package envoytest holds example configurations. The unit tests of package envoy compare them with golden files,
// and the end-to-end tests have a real Envoy validate them.
package envoytest

import (
	"net/netip"
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"sigs.k8s.io/yaml"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/certs"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/settings"
)

// Configs returns the examples by the names of their golden files.
func Configs() map[string]envoy.Config {
	return map[string]envoy.Config{"sidecar": sidecar(), "gateway": gateway(), "transparent": transparent()}
}

// sidecar runs on a host, and has rules that are full of characters with a meaning to Envoy.
func sidecar() envoy.Config {
	odd := settings.Default()
	odd.Rules.ProbeAgents = []string{`a"b (%REQ(x)%) [`, "c"}
	odd.Rules.StreamPaths = []string{"/watch.*"}
	return envoy.Config{
		Settings: odd,
		Names:    []string{"web", "web.v2"},
		Ports: []envoy.Port{{
			Listen:   netip.MustParseAddrPort("[::]:8012"),
			App:      netip.MustParseAddrPort("127.0.0.1:8080"),
			Protocol: routing.HTTP,
		}},
	}
}

// gateway serves TLS, has no filter, and has no mesh certificate yet.
func gateway() envoy.Config {
	noFilter := settings.Default()
	noFilter.Filter = false
	return envoy.Config{
		Settings:    noFilter,
		Gateway:     netip.MustParseAddrPort("127.0.0.1:8080"),
		Certificate: &certs.Pair{},
		Mesh:        &envoy.MeshTLS{},
		Services:    map[string]*clusterv3.Cluster{"web": service("web")},
	}
}

// transparent is an injected dual-stack pod under strict TLS.
func transparent() envoy.Config {
	app := netip.MustParseAddrPort("10.244.0.5:8080")
	clusterIP := netip.MustParseAddrPort("10.96.0.7:80")
	return envoy.Config{
		Settings: settings.Default(),
		Names:    []string{"pod-uid"},
		Outbound: true,
		Mesh:     &envoy.MeshTLS{Stage: envoy.Strict, Identity: &certs.Pair{}},
		Capture:  []netip.Addr{app.Addr(), netip.MustParseAddr("fd00::5")},
		Ports:    []envoy.Port{{Listen: app, App: app, Protocol: routing.HTTP, ProbePaths: []string{"/health"}}},
		PortTable: routing.PortTable{80: {
			Usual:  routing.HTTP,
			Except: map[routing.Protocol][]netip.Addr{routing.TCP: {netip.MustParseAddr("10.96.0.9")}},
		}},
		Services: map[string]*clusterv3.Cluster{clusterIP.String(): service("shop/web:80", clusterIP)},
	}
}

func service(name string, clusterIPs ...netip.AddrPort) *clusterv3.Cluster {
	return envoy.ServiceCluster(routing.Service{
		Name:       name,
		Protocol:   routing.HTTP,
		Hosts:      []string{"web"},
		ClusterIPs: clusterIPs,
		Meshed:     true,
		TLS:        routing.TLSRequired,
		Identities: []string{routing.Identity("shop", "web")},
	})
}

// YAML renders a message as Envoy reads it.
func YAML(t testing.TB, message proto.Message) string {
	t.Helper()
	text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(message)
	if err != nil {
		t.Fatal(err)
	}
	text, err = yaml.JSONToYAML(text)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
