package hop

// This file holds the client side of mutual TLS.

import (
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"

	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/envoy/internal/pb"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// ClientTLS returns the transport socket for mutual TLS to a server with one of the identities. It keeps Envoy's client
// default of TLS 1.2, in which a refused client certificate fails the handshake, so the request is retried. In TLS 1.3
// the refusal would come later, as a reset.
func (c Builder) ClientTLS(identities []string) *corev3.TransportSocket {
	context := &tlsv3.UpstreamTlsContext{Sni: routing.MeshServerName, MaxSessionKeys: pb.U32(0)}
	if c.HasIdentity() {
		context.CommonTlsContext = MutualContext(identities)
	} else {
		// No certificate has this hash, so every handshake fails, and nothing is sent in the clear.
		rejectAll := &tlsv3.CertificateValidationContext{VerifyCertificateHash: []string{strings.Repeat("0", 64)}}
		context.CommonTlsContext = &tlsv3.CommonTlsContext{
			ValidationContextType: &tlsv3.CommonTlsContext_ValidationContext{ValidationContext: rejectAll},
		}
	}
	return pb.TransportSocket(pb.TLSSocket, context)
}

// CallWithTLS makes a cluster use TLS for the endpoints whose metadata asks for it.
func (c Builder) CallWithTLS(cluster *clusterv3.Cluster, identities []string) {
	for _, use := range []routing.TLSUse{routing.TLSRequired, routing.TLSOptional} {
		if c.Mesh.Uses(use) {
			match := &clusterv3.Cluster_TransportSocketMatch{
				Name:            string(use),
				Match:           envoy.SocketMatch(use),
				TransportSocket: c.ClientTLS(identities),
			}
			cluster.TransportSocketMatches = append(cluster.TransportSocketMatches, match)
		}
	}
}

// MutualContext returns a TLS context that requires the other end to have one of the identities. If none is given, it
// accepts any identity of the mesh.
func MutualContext(identities []string) *tlsv3.CommonTlsContext {
	var matchers []*tlsv3.SubjectAltNameMatcher
	allow := func(match *matcherv3.StringMatcher) {
		matchers = append(
			matchers,
			&tlsv3.SubjectAltNameMatcher{SanType: tlsv3.SubjectAltNameMatcher_URI, Matcher: match},
		)
	}
	for _, identity := range identities {
		allow(pb.Exactly(identity))
	}
	if len(matchers) == 0 {
		allow(pb.StartsWith(routing.IdentityPrefix))
	}
	return &tlsv3.CommonTlsContext{
		TlsCertificateSdsSecretConfigs: []*tlsv3.SdsSecretConfig{SecretFromSidecar(envoy.IdentitySecret)},
		ValidationContextType: &tlsv3.CommonTlsContext_CombinedValidationContext{
			CombinedValidationContext: &tlsv3.CommonTlsContext_CombinedCertificateValidationContext{
				DefaultValidationContext: &tlsv3.CertificateValidationContext{
					MatchTypedSubjectAltNames: matchers,
				},
				ValidationContextSdsSecretConfig: SecretFromSidecar(envoy.RootsSecret),
			},
		},
	}
}
