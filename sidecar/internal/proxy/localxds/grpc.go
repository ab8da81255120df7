package localxds

import (
	"context"
	"net/netip"

	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"

	"github.com/lameduck-mesh/lameduck/envoy"
)

// Relay carries Envoy's ADS stream, by which it gets endpoints, to a control plane.
type Relay func(discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesServer) error

// Lookup hears of a call to a ClusterIP that Envoy does not hold, and says how to carry it.
type Lookup func(ctx context.Context, destination netip.AddrPort) *authv3.CheckResponse

type serverStream = grpc.GenericServerStream[discoveryv3.DiscoveryRequest, discoveryv3.DiscoveryResponse]

// Register adds all that Envoy asks of its sidecar to a gRPC server.
func (s *Server) Register(server *grpc.Server, relay Relay, lookup Lookup) {
	methods := map[string]string{
		"envoy.service.cluster.v3.ClusterDiscoveryService":           "StreamClusters",
		"envoy.service.listener.v3.ListenerDiscoveryService":         "StreamListeners",
		"envoy.service.route.v3.RouteDiscoveryService":               "StreamRoutes",
		"envoy.service.secret.v3.SecretDiscoveryService":             "StreamSecrets",
		"envoy.service.extension.v3.ExtensionConfigDiscoveryService": "StreamExtensionConfigs",
	}
	serve := func(_ any, stream grpc.ServerStream) error {
		return s.store.serve(&serverStream{ServerStream: stream})
	}
	for service, method := range methods {
		stream := grpc.StreamDesc{StreamName: method, ServerStreams: true, ClientStreams: true, Handler: serve}
		server.RegisterService(&grpc.ServiceDesc{ServiceName: service, Streams: []grpc.StreamDesc{stream}}, nil)
	}
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(server, relayService{relay: relay})
	authv3.RegisterAuthorizationServer(server, lookupService{lookup})
}

type relayService struct {
	discoveryv3.UnimplementedAggregatedDiscoveryServiceServer
	relay Relay
}

func (r relayService) DeltaAggregatedResources(
	stream discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesServer,
) error {
	return r.relay(stream)
}

// lookupService is an authorization server, as that is the only way in which a worker can ask the sidecar something.
type lookupService struct{ lookup Lookup }

func (l lookupService) Check(ctx context.Context, request *authv3.CheckRequest) (*authv3.CheckResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, envoy.LookupTimeout)
	defer cancel()
	to := request.GetAttributes().GetDestination().GetAddress().GetSocketAddress()
	ip, err := netip.ParseAddr(to.GetAddress())
	if err != nil {
		return nil, err
	}
	return l.lookup(ctx, netip.AddrPortFrom(ip, uint16(to.GetPortValue()))), nil
}
