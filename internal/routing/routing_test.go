package routing_test

import (
	"net/netip"
	"testing"

	"github.com/lameduck-mesh/lameduck/internal/routing"
)

func TestProtocolOf(t *testing.T) {
	for _, test := range []struct {
		appProtocol, name string
		want              routing.Protocol
	}{
		{"", "", routing.Unknown},
		{"", "web", routing.Unknown},
		{"", "httpd", routing.Unknown},
		{"", "admin-http", routing.Unknown},
		{"", "http", routing.HTTP},
		{"", "grpc-admin", routing.HTTP},
		{"", "https", routing.TCP},
		{"", "redis", routing.TCP},
		{"HTTP", "", routing.HTTP},
		{"kubernetes.io/h2c", "tcp", routing.HTTP},
		{"kubernetes.io/wss", "http", routing.TCP},
		{"example.com/own", "http", routing.TCP},
	} {
		if got := routing.ProtocolOf(test.appProtocol, test.name); got != test.want {
			t.Errorf("ProtocolOf(%q, %q) = %s, want %s", test.appProtocol, test.name, got, test.want)
		}
	}
}

func TestSplitUndoesStrictly(t *testing.T) {
	for _, protocol := range []routing.Protocol{routing.Unknown, routing.HTTP, routing.TCP} {
		if plain, strict := protocol.Strictly().Split(); plain != protocol || !strict {
			t.Errorf("%s splits into %s, %t", protocol.Strictly(), plain, strict)
		}
		if plain, strict := protocol.Split(); plain != protocol || strict {
			t.Errorf("%s splits into %s, %t", protocol, plain, strict)
		}
	}
}

func TestAnExceptionInThePortTableBeatsTheUsualProtocol(t *testing.T) {
	odd := []netip.Addr{netip.MustParseAddr("10.96.0.9")}
	table := routing.PortTable{
		80:  {Usual: routing.HTTP, Except: map[routing.Protocol][]netip.Addr{routing.HTTP.Strictly(): odd}},
		443: {Usual: routing.TCP.Strictly(), Except: map[routing.Protocol][]netip.Addr{routing.TCP: odd}},
	}
	for destination, want := range map[string]bool{
		"10.96.0.1:80":  false,
		"10.96.0.9:80":  true,
		"10.96.0.1:443": true,
		"10.96.0.9:443": false,
		"10.96.0.9:81":  false,
	} {
		if _, got := table.At(netip.MustParseAddrPort(destination)).Split(); got != want {
			t.Errorf("%s is strict: %t", destination, got)
		}
	}
}

func TestTheStrongestEvidenceDecides(t *testing.T) {
	const http, tcp, unknown = routing.HTTP, routing.TCP, routing.Unknown
	for _, test := range []struct {
		evidence routing.Evidence
		protocol routing.Protocol
		reason   routing.Reason
	}{
		{routing.Evidence{Skipped: true, ByPod: http}, tcp, routing.Skipped},
		{routing.Evidence{ByPod: http, ByService: tcp}, http, routing.DeclaredByPod},
		{routing.Evidence{ByPod: tcp, ByService: http, Probed: true, Learned: true}, tcp, routing.DeclaredByPod},
		{routing.Evidence{ByPod: unknown, ByService: http}, http, routing.DeclaredByService},
		{routing.Evidence{ByService: tcp, Probed: true, Learned: true}, tcp, routing.DeclaredByService},
		{routing.Evidence{ByService: unknown, Probed: true, Learned: true}, http, routing.Probed},
		{routing.Evidence{Learned: true}, http, routing.Learned},
		{routing.Evidence{ByPod: unknown, ByService: unknown}, unknown, routing.NoEvidence},
		{routing.Evidence{}, unknown, routing.NoEvidence},
	} {
		if protocol, reason := test.evidence.Decide(); protocol != test.protocol || reason != test.reason {
			t.Errorf("%+v: got %s by %s", test.evidence, protocol, reason)
		}
	}
}
