package podspec_test

import (
	"testing"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

func TestAt(t *testing.T) {
	ports := []podspec.Port{{App: 8080, Listen: 8012}, {App: 9090, Listen: 8013, Exempt: true}}
	captured := podspec.Pod{Mode: podspec.Transparent, Ports: ports, SkipInbound: []uint16{7000}}
	explicit := podspec.Pod{Mode: podspec.Explicit, Ports: ports}
	ownTLS := podspec.Pod{Mode: podspec.Explicit, Ports: ports, ServesTLS: true}
	for _, test := range []struct {
		name            string
		pod             podspec.Pod
		port            uint16
		covered, exempt bool
	}{
		{"a declared port", captured, 8080, true, false},
		{"an exempt port", captured, 9090, true, true},
		{"an undeclared port", captured, 1234, true, false},
		{"a skipped port", captured, 7000, false, false},
		{"the hook's port", captured, podspec.HookPort, false, false},
		{"Envoy's port in explicit mode", explicit, 8012, true, false},
		{"an exempt port in explicit mode", explicit, 8013, true, true},
		{"the app's port in explicit mode", explicit, 8080, false, false},
		{"a port that serves the owner's certificate", ownTLS, 8012, false, false},
	} {
		if covered, exempt := test.pod.At(test.port); covered != test.covered || exempt != test.exempt {
			t.Errorf("%s: covered %t, exempt %t", test.name, covered, exempt)
		}
	}
}

func TestEvidenceIsTheSameAtTheAppsPortAndAtEnvoys(t *testing.T) {
	pod := podspec.Pod{
		Ports:       []podspec.Port{{App: 8080, Listen: 8012, Protocol: routing.TCP, Probed: true}},
		SkipInbound: []uint16{7000},
	}
	for port, want := range map[uint16]routing.Evidence{
		8080: {ByPod: routing.TCP, Probed: true},
		8012: {ByPod: routing.TCP, Probed: true},
		7000: {Skipped: true},
		1234: {},
	} {
		if got := pod.Evidence(port); got != want {
			t.Errorf("port %d: got %+v", port, got)
		}
	}
}
