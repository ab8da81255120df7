package protocol

import (
	"context"
	"encoding/json"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
)

// The names of the gRPC service and its methods. Sidecars of earlier releases call them, so they cannot change.
const (
	serviceName   = "lameduck.v1.Pods"
	sessionMethod = "Attend"
	signMethod    = "Sign"
	codecName     = "json"
)

// SessionServer is the control plane's end of a session.
type SessionServer = grpc.BidiStreamingServer[Report, Update]

// SessionClient is the sidecar's end of a session.
type SessionClient = grpc.BidiStreamingClient[Report, Update]

// RegisterServer adds the service to a gRPC server. It calls session for each sidecar that connects, and sign for each
// request for a certificate.
func RegisterServer(
	server *grpc.Server,
	session func(SessionServer) error,
	sign func(context.Context, *SignRequest) (*SignResponse, error),
) {
	handleSession := func(_ any, stream grpc.ServerStream) error {
		return session(&grpc.GenericServerStream[Report, Update]{ServerStream: stream})
	}
	//nolint:revive // gRPC chooses the order of the parameters
	handleSign := func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		var request SignRequest
		if err := decode(&request); err != nil {
			return nil, err
		}
		return sign(ctx, &request)
	}
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: serviceName,
		Methods:     []grpc.MethodDesc{{MethodName: signMethod, Handler: handleSign}},
		Streams: []grpc.StreamDesc{
			{StreamName: sessionMethod, Handler: handleSession, ServerStreams: true, ClientStreams: true},
		},
	}, nil)
}

// OpenSession opens a sidecar's session with one replica.
func OpenSession(ctx context.Context, conn grpc.ClientConnInterface) (SessionClient, error) {
	desc := &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}
	stream, err := conn.NewStream(ctx, desc, "/"+serviceName+"/"+sessionMethod, grpc.CallContentSubtype(codecName))
	if err != nil {
		return nil, err
	}
	return &grpc.GenericClientStream[Report, Update]{ClientStream: stream}, nil
}

// Sign asks a replica for the pod's certificate.
func Sign(ctx context.Context, conn grpc.ClientConnInterface, request *SignRequest) (*SignResponse, error) {
	var response SignResponse
	err := conn.Invoke(ctx, "/"+serviceName+"/"+signMethod, request, &response, grpc.CallContentSubtype(codecName))
	return &response, err
}

// The codec is registered globally, because that is the only place where a gRPC server looks for a second one.
func init() { encoding.RegisterCodec(jsonCodec{}) }

// jsonCodec encodes gRPC messages as JSON.
type jsonCodec struct{}

func (jsonCodec) Name() string                       { return codecName }
func (jsonCodec) Marshal(v any) ([]byte, error)      { return json.Marshal(v) }
func (jsonCodec) Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v) }
