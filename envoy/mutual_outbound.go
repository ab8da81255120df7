package envoy

// This file holds the side of mutual TLS that makes connections.

import (
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// clientTLS keeps Envoy's default of TLS 1.2 for clients. There a refused
// certificate fails the handshake and is retried; in 1.3 it would be a reset.
func (c Config) clientTLS(identities []string) *corev3.TransportSocket {
	context := &tlsv3.UpstreamTlsContext{Sni: routing.MeshServerName, MaxSessionKeys: u32(0)}
	if c.hasIdentity() {
		context.CommonTlsContext = mutualContext(identities)
	} else {
		// No certificate has this hash, so every handshake fails, and nothing is sent in the clear.
		rejectAll := &tlsv3.CertificateValidationContext{VerifyCertificateHash: []string{strings.Repeat("0", 64)}}
		context.CommonTlsContext = &tlsv3.CommonTlsContext{
			ValidationContextType: &tlsv3.CommonTlsContext_ValidationContext{ValidationContext: rejectAll},
		}
	}
	return transportSocket(tlsSocket, context)
}

// callWithTLS makes a cluster use TLS for the endpoints that are marked for it.
func (c Config) callWithTLS(cluster *clusterv3.Cluster, identities []string) {
	for _, use := range []routing.TLSUse{routing.TLSRequired, routing.TLSOptional} {
		if c.Mesh.Uses(use) {
			match := &clusterv3.Cluster_TransportSocketMatch{
				Name:            string(use),
				Match:           socketMatch(use),
				TransportSocket: c.clientTLS(identities),
			}
			cluster.TransportSocketMatches = append(cluster.TransportSocketMatches, match)
		}
	}
}

// Uses reports whether the pod calls an endpoint with mutual TLS. Where TLS is optional, the pod uses it only while
// its own certificate is in order.
func (m *MeshTLS) Uses(use routing.TLSUse) bool {
	if m == nil {
		return false
	}
	if use == routing.TLSOptional {
		return m.Identity != nil && !m.Overdue
	}
	return use == routing.TLSRequired
}

func socketMatch(use routing.TLSUse) *structpb.Struct {
	return &structpb.Struct{Fields: map[string]*structpb.Value{tlsKey: structpb.NewStringValue(string(use))}}
}
