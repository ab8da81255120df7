package protocol

import (
	"context"
	"encoding/json"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
)

const service = "lameduck.v1.Pods"

// SessionServer is the control plane's end of a pod's stream.
type SessionServer = grpc.BidiStreamingServer[Report, Update]

// SessionClient is the pod's end.
type SessionClient = grpc.BidiStreamingClient[Report, Update]

// RegisterServer serves pods.
func RegisterServer(server *grpc.Server, attend func(SessionServer) error, sign func(context.Context, *SignRequest) (*SignResponse, error)) {
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: service,
		Methods: []grpc.MethodDesc{{
			MethodName: "Sign",
			Handler: func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) { //nolint:revive // gRPC's signature
				var request SignRequest
				if err := decode(&request); err != nil {
					return nil, err
				}
				return sign(ctx, &request)
			},
		}},
		Streams: []grpc.StreamDesc{{
			StreamName: "Attend", ServerStreams: true, ClientStreams: true,
			Handler: func(_ any, stream grpc.ServerStream) error {
				return attend(&grpc.GenericServerStream[Report, Update]{ServerStream: stream})
			},
		}},
	}, nil)
}

// OpenSession opens a pod's stream to one replica.
func OpenSession(ctx context.Context, conn grpc.ClientConnInterface) (SessionClient, error) {
	desc := &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}
	stream, err := conn.NewStream(ctx, desc, "/"+service+"/Attend", grpc.CallContentSubtype(jsonCodec{}.Name()))
	if err != nil {
		return nil, err
	}
	return &grpc.GenericClientStream[Report, Update]{ClientStream: stream}, nil
}

// Sign asks a replica for the pod's certificate.
func Sign(ctx context.Context, conn grpc.ClientConnInterface, request *SignRequest) (*SignResponse, error) {
	var response SignResponse
	return &response, conn.Invoke(ctx, "/"+service+"/Sign", request, &response, grpc.CallContentSubtype(jsonCodec{}.Name()))
}

// gRPC finds a server's codecs only in its global registry.
func init() { encoding.RegisterCodec(jsonCodec{}) }

type jsonCodec struct{}

func (jsonCodec) Name() string                       { return "json" }
func (jsonCodec) Marshal(v any) ([]byte, error)      { return json.Marshal(v) }
func (jsonCodec) Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v) }
