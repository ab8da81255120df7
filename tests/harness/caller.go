package harness

import (
	"context"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// Caller is a scripted delta xDS client. It can do what a healthy Envoy would not.
type Caller struct {
	t      testing.TB
	stream discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesClient
	// Versions and Endpoints are what it was last sent, by Service.
	Versions  map[string]string
	Endpoints map[string][]string
	Close     context.CancelFunc
}

// Dial connects to a control plane that has no TLS.
func Dial(t testing.TB, address string) *grpc.ClientConn {
	t.Helper()
	plaintext := grpc.WithTransportCredentials(insecure.NewCredentials())
	conn := Must(grpc.NewClient(address, plaintext, grpc.WithNoProxy()))(t)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// Subscribe asks for the Services' endpoints, claiming to have the given versions already.
func Subscribe(t testing.TB, conn *grpc.ClientConn, name string, holds map[string]string, services ...string) *Caller {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	stream := Must(discoveryv3.NewAggregatedDiscoveryServiceClient(conn).DeltaAggregatedResources(ctx))(t)
	Check(t, stream.Send(&discoveryv3.DeltaDiscoveryRequest{
		Node:                    &corev3.Node{Id: name},
		TypeUrl:                 resource.EndpointType,
		ResourceNamesSubscribe:  services,
		InitialResourceVersions: holds,
	}))
	return &Caller{t, stream, map[string]string{}, map[string][]string{}, cancel}
}

// Receive returns the nonce of the next response.
func (c *Caller) Receive() (string, error) {
	response, err := c.stream.Recv()
	for _, r := range response.GetResources() {
		var assignment endpointv3.ClusterLoadAssignment
		if err := r.GetResource().UnmarshalTo(&assignment); err != nil {
			return "", err
		}
		c.Versions[r.GetName()] = r.GetVersion()
		c.Endpoints[r.GetName()] = nil
		for _, locality := range assignment.GetEndpoints() {
			for _, e := range locality.GetLbEndpoints() {
				address := e.GetEndpoint().GetAddress().GetSocketAddress().GetAddress()
				c.Endpoints[r.GetName()] = append(c.Endpoints[r.GetName()], address)
			}
		}
	}
	return response.GetNonce(), err
}

// Next is Receive for a response that must come.
func (c *Caller) Next() string {
	c.t.Helper()
	return Must(c.Receive())(c.t)
}

// Ack accepts a response. A broken stream shows in the next Receive.
func (c *Caller) Ack(nonce string) {
	_ = c.stream.Send(&discoveryv3.DeltaDiscoveryRequest{TypeUrl: resource.EndpointType, ResponseNonce: nonce})
}

// Nack rejects a response.
func (c *Caller) Nack(nonce string) {
	_ = c.stream.Send(&discoveryv3.DeltaDiscoveryRequest{
		TypeUrl:       resource.EndpointType,
		ResponseNonce: nonce,
		ErrorDetail:   &statuspb.Status{Message: "rejected by the test"},
	})
}
