package proxy

import (
	"context"
	"net/netip"

	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"

	"github.com/lameduck-mesh/lameduck/envoy"
)

// register adds all that Envoy asks of its sidecar.
func (p *Proxy) register(server *grpc.Server) {
	for service, method := range map[string]string{
		"envoy.service.cluster.v3.ClusterDiscoveryService":           "StreamClusters",
		"envoy.service.listener.v3.ListenerDiscoveryService":         "StreamListeners",
		"envoy.service.route.v3.RouteDiscoveryService":               "StreamRoutes",
		"envoy.service.secret.v3.SecretDiscoveryService":             "StreamSecrets",
		"envoy.service.extension.v3.ExtensionConfigDiscoveryService": "StreamExtensionConfigs",
	} {
		server.RegisterService(&grpc.ServiceDesc{ServiceName: service, Streams: []grpc.StreamDesc{{
			StreamName: method, ServerStreams: true, ClientStreams: true,
			Handler: func(_ any, stream grpc.ServerStream) error {
				return p.server.serve(&grpc.GenericServerStream[discoveryv3.DiscoveryRequest, discoveryv3.DiscoveryResponse]{ServerStream: stream})
			},
		}}}, nil)
	}
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(server, relay{proxy: p})
	authv3.RegisterAuthorizationServer(server, lookup{p})
}

type relay struct {
	discoveryv3.UnimplementedAggregatedDiscoveryServiceServer
	proxy *Proxy
}

func (r relay) DeltaAggregatedResources(stream discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesServer) error {
	return r.proxy.Relay(stream)
}

type lookup struct{ proxy *Proxy }

func (l lookup) Check(ctx context.Context, request *authv3.CheckRequest) (*authv3.CheckResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, envoy.LookupTimeout)
	defer cancel()
	to := request.GetAttributes().GetDestination().GetAddress().GetSocketAddress()
	ip, err := netip.ParseAddr(to.GetAddress())
	if err != nil {
		return nil, err
	}
	service := l.proxy.Lookup(ctx, netip.AddrPortFrom(ip, uint16(to.GetPortValue()))) //nolint:gosec // a port
	return l.proxy.Current().LookupAnswer(service), nil
}
