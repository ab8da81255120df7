package envoy

import (
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"

	"github.com/lameduck-mesh/lameduck/internal/certs"
)

const (
	tlsSocket     = "envoy.transport_sockets.tls"
	servingSecret = "serving"
)

func (c Config) secrets() (secrets []*tlsv3.Secret) {
	if c.Certificate != nil {
		secrets = append(secrets, keyPairSecret(servingSecret, c.Certificate))
	}
	if c.hasIdentity() {
		roots := &tlsv3.CertificateValidationContext{TrustedCa: inline(c.Mesh.Roots)}
		secrets = append(secrets,
			keyPairSecret(identitySecret, c.Mesh.Identity),
			&tlsv3.Secret{Name: rootsSecret, Type: &tlsv3.Secret_ValidationContext{ValidationContext: roots}},
		)
	}
	return secrets
}

func keyPairSecret(name string, pair *certs.Pair) *tlsv3.Secret {
	return &tlsv3.Secret{Name: name, Type: &tlsv3.Secret_TlsCertificate{TlsCertificate: &tlsv3.TlsCertificate{
		CertificateChain: inlineBytes(pair.Chain),
		PrivateKey:       inlineBytes(pair.Key),
	}}}
}

func inlineBytes(data []byte) *corev3.DataSource {
	return &corev3.DataSource{Specifier: &corev3.DataSource_InlineBytes{InlineBytes: data}}
}

func secretFromSidecar(name string) *tlsv3.SdsSecretConfig {
	return &tlsv3.SdsSecretConfig{Name: name, SdsConfig: fromSidecar()}
}

// ownersTLS serves the owner's certificate.
func ownersTLS() *corev3.TransportSocket {
	context := &tlsv3.DownstreamTlsContext{CommonTlsContext: &tlsv3.CommonTlsContext{
		TlsCertificateSdsSecretConfigs: []*tlsv3.SdsSecretConfig{secretFromSidecar(servingSecret)},
		// Prefer HTTP/1.1: the app gets the client's version, and every app speaks that. gRPC clients offer only h2.
		AlpnProtocols: []string{"http/1.1", "h2"},
	}}
	return transportSocket(tlsSocket, context)
}
