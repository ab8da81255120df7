package envoy

import (
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"

	"github.com/lameduck-mesh/lameduck/internal/certs"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

const (
	identitySecret = "identity"
	rootsSecret    = "roots"

	socketMatchKey = "envoy.transport_socket_match"
	tlsKey         = "tls"
)

// MeshTLS is a pod's part in mutual TLS.
type MeshTLS struct {
	// Identity is nil until the pod has a certificate.
	Identity *certs.Pair
	Roots    string
	// Overdue is true when renewal has failed for so long that peers' certificates may be expiring.
	Overdue bool
	Stage   Stage
}

// Stage is where a pod is on the way from accepting plaintext to accepting only mutual TLS.
type Stage int

// The stages. Ports whose clients speak first accept TLS in all of them, so permissive mode needs no stage of its own.
const (
	// Lenient accepts plaintext on every port, and no mutual TLS on TCP ports.
	Lenient Stage = iota
	// Changing lets TCP ports accept both, at the cost of a wait for servers that speak first.
	Changing
	// Strict accepts only mutual TLS, except on exempt ports.
	Strict
)

func (c Config) hasIdentity() bool { return c.Mesh != nil && c.Mesh.Identity != nil }

// stage returns the stage that applies to a port, and whether the port accepts mutual TLS at all.
func (c Config) stage(port Port) (stage Stage, takesTLS bool) {
	if c.Mesh == nil || c.Certificate != nil || c.Gateway.IsValid() {
		return Lenient, false
	}
	if port.Exempt || c.Mesh.Stage == Lenient {
		return Lenient, port.Protocol != routing.TCP
	}
	return c.Mesh.Stage, true
}

// mutualContext accepts a peer that has one of the identities. If none is given, it accepts any identity of the mesh.
func mutualContext(identities []string) *tlsv3.CommonTlsContext {
	var peers []*tlsv3.SubjectAltNameMatcher
	allow := func(match *matcherv3.StringMatcher) {
		peers = append(peers, &tlsv3.SubjectAltNameMatcher{SanType: tlsv3.SubjectAltNameMatcher_URI, Matcher: match})
	}
	for _, identity := range identities {
		allow(exactly(identity))
	}
	if len(peers) == 0 {
		allow(startsWith(routing.IdentityPrefix))
	}
	return &tlsv3.CommonTlsContext{
		TlsCertificateSdsSecretConfigs: []*tlsv3.SdsSecretConfig{secretFromSidecar(identitySecret)},
		ValidationContextType: &tlsv3.CommonTlsContext_CombinedValidationContext{
			CombinedValidationContext: &tlsv3.CommonTlsContext_CombinedCertificateValidationContext{
				DefaultValidationContext:         &tlsv3.CertificateValidationContext{MatchTypedSubjectAltNames: peers},
				ValidationContextSdsSecretConfig: secretFromSidecar(rootsSecret),
			},
		},
	}
}
