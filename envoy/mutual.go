package envoy

import (
	"slices"
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	tlsinspectorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/tls_inspector/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lameduck-mesh/lameduck/internal/certs"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

const (
	identitySecret, rootsSecret = "identity", "roots"
	// meshServerName tells the mesh's TLS from an app's own.
	meshServerName = "mesh.lameduck"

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

// Stage is where a pod is between taking plain traffic and taking only TLS.
type Stage int

// The stages. Ports whose clients speak first take TLS in all of them, so that permissive needs no change here.
const (
	Lenient Stage = iota
	// Changing lets TCP ports take both, at the cost of a wait for servers that speak first.
	Changing
	Strict
)

func (c Config) hasIdentity() bool { return c.Mesh != nil && c.Mesh.Identity != nil }

// stage is the port's. It is false for one that takes no mutual TLS.
func (c Config) stage(port Port) (Stage, bool) {
	if c.Mesh == nil || c.Certificate != nil {
		return Lenient, false
	}
	if port.Exempt || c.Mesh.Stage == Lenient {
		return Lenient, port.Protocol != routing.TCP
	}
	return c.Mesh.Stage, true
}

// Accepts says how each port takes mutual TLS under this configuration.
func (c Config) Accepts() map[uint16]routing.Acceptance {
	accepts := map[uint16]routing.Acceptance{}
	for _, port := range c.Ports {
		switch stage, takesTLS := c.stage(port); {
		case stage == Strict:
			accepts[port.Listen.Port()] = routing.AcceptsOnlyTLS
		case !takesTLS || !c.hasIdentity():
		case port.Protocol == routing.TCP:
			accepts[port.Listen.Port()] = routing.AcceptsForNow
		default:
			accepts[port.Listen.Port()] = routing.AcceptsEither
		}
	}
	return accepts
}

// acceptMutualTLS gives each of a listener's plain chains a twin behind TLS.
func (c Config) acceptMutualTLS(l *listenerv3.Listener, port Port) {
	stage, takesTLS := c.stage(port)
	if !takesTLS {
		return
	}
	// Before the HTTP inspector, and after the original destination.
	at := slices.IndexFunc(l.GetListenerFilters(), func(f *listenerv3.ListenerFilter) bool { return f.GetName() == httpInspector })
	if at < 0 {
		at = len(l.GetListenerFilters())
	}
	l.ListenerFilters = slices.Insert(l.ListenerFilters, at, listenerFilter("envoy.filters.listener.tls_inspector", &tlsinspectorv3.TlsInspector{}))
	l.ListenerFiltersTimeout, l.ContinueOnListenerFiltersTimeout = durationpb.New(sniffTimeout), true

	plain := l.GetFilterChains()
	l.FilterChains = nil
	for _, chain := range plain {
		if c.hasIdentity() {
			twin := proto.CloneOf(chain)
			twin.Name, twin.TransportSocket = chain.GetName()+"-tls", c.serverTLS()
			twin.FilterChainMatch = &listenerv3.FilterChainMatch{ServerNames: []string{meshServerName}}
			if chain.GetFilterChainMatch() != nil {
				twin.FilterChainMatch.ApplicationProtocols = []string{"http/1.1", "h2"} // what a caller's HTTP pools offer
			}
			l.FilterChains = append(l.FilterChains, twin)
		}
		switch {
		case chain.GetFilterChainMatch() != nil:
			chain.FilterChainMatch.TransportProtocol = "raw_buffer" // an app's own TLS names HTTP too
			l.FilterChains = append(l.FilterChains, chain)
		case stage == Strict && port.Protocol != routing.HTTP:
			l.DefaultFilterChain = &listenerv3.FilterChain{Name: "refuse"} // with no filter, Envoy closes
		default:
			l.DefaultFilterChain = chain
		}
	}
}

func (c Config) serverTLS() *corev3.TransportSocket {
	return transportSocket(tlsSocket, &tlsv3.DownstreamTlsContext{
		CommonTlsContext: mutualContext(nil), RequireClientCertificate: wrapperspb.Bool(true),
		// A resumed session would outlive its certificate.
		SessionTicketKeysType:            &tlsv3.DownstreamTlsContext_DisableStatelessSessionResumption{DisableStatelessSessionResumption: true},
		DisableStatefulSessionResumption: true,
	})
}

// clientTLS keeps Envoy's default of TLS 1.2 for clients. There a refused
// certificate fails the handshake and is retried; in 1.3 it would be a reset.
func (c Config) clientTLS(identities []string) *corev3.TransportSocket {
	context := &tlsv3.UpstreamTlsContext{Sni: meshServerName, MaxSessionKeys: u32(0)}
	if c.hasIdentity() {
		context.CommonTlsContext = mutualContext(identities)
	} else {
		// No certificate has this hash, so every handshake fails, and nothing is sent in the clear.
		context.CommonTlsContext = &tlsv3.CommonTlsContext{ValidationContextType: &tlsv3.CommonTlsContext_ValidationContext{
			ValidationContext: &tlsv3.CertificateValidationContext{VerifyCertificateHash: []string{strings.Repeat("0", 64)}},
		}}
	}
	return transportSocket(tlsSocket, context)
}

// mutualContext takes a peer that has one of the identities, or with none, any of the mesh's.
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
		ValidationContextType: &tlsv3.CommonTlsContext_CombinedValidationContext{CombinedValidationContext: &tlsv3.CommonTlsContext_CombinedCertificateValidationContext{
			DefaultValidationContext:         &tlsv3.CertificateValidationContext{MatchTypedSubjectAltNames: peers},
			ValidationContextSdsSecretConfig: secretFromSidecar(rootsSecret),
		}},
	}
}

// callWithTLS makes a cluster use TLS for the endpoints that are marked for it.
func (c Config) callWithTLS(cluster *clusterv3.Cluster, identities []string) {
	for _, use := range []routing.TLSUse{routing.TLSRequired, routing.TLSOptional} {
		if c.Mesh.Uses(use) {
			cluster.TransportSocketMatches = append(cluster.TransportSocketMatches, &clusterv3.Cluster_TransportSocketMatch{
				Name: string(use), Match: socketMatch(use), TransportSocket: c.clientTLS(identities),
			})
		}
	}
}

// Uses reports whether the pod calls with TLS where it has that use.
func (m *MeshTLS) Uses(use routing.TLSUse) bool {
	return m != nil && (use == routing.TLSRequired || use == routing.TLSOptional && m.Identity != nil && !m.Overdue)
}

func socketMatch(use routing.TLSUse) *structpb.Struct {
	return &structpb.Struct{Fields: map[string]*structpb.Value{tlsKey: structpb.NewStringValue(string(use))}}
}

// refusePlain comes before the route to the app. It lets by only kubelet's declared probes.
func refusePlain(port Port, toApp *routev3.Route) (routes []*routev3.Route) {
	for _, path := range port.ProbePaths {
		probe := proto.CloneOf(toApp)
		probe.Match = &routev3.RouteMatch{PathSpecifier: &routev3.RouteMatch_Path{Path: path}, Headers: []*routev3.HeaderMatcher{
			headerMatches("user-agent", startsWith("kube-probe/")), not(hasHeader("upgrade")),
		}}
		if !strings.HasPrefix(path, traffic.HealthPath) {
			probe.Match.Headers = append(probe.Match.Headers, headerMatches(":method", exactly("GET")))
		}
		routes = append(routes, probe)
	}
	plain := everyPath()
	plain.TlsContext = &routev3.RouteMatch_TlsContextMatchOptions{Presented: wrapperspb.Bool(false)}
	return append(routes, turnBack(plain, 403, "this port takes only mutual TLS\n"))
}
