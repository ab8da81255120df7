package harness

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// GRPCApp is a real gRPC server that answers with its name.
type GRPCApp struct {
	testpb.UnimplementedTestServiceServer
	Server *grpc.Server
	name   string
	// Ended gets the cause of each EmptyCall, which waits for its context.
	Ended chan error
}

// ServeGRPC serves until the test ends.
func ServeGRPC(t testing.TB, name string, socket net.Listener) *GRPCApp {
	app := &GRPCApp{Server: grpc.NewServer(), name: name, Ended: make(chan error, 16)}
	testpb.RegisterTestServiceServer(app.Server, app)
	healthpb.RegisterHealthServer(app.Server, health.NewServer())
	go app.Server.Serve(socket) //nolint:errcheck // it ends with Stop
	t.Cleanup(app.Server.Stop)
	return app
}

// UnaryCall sends a trailer, and the status that is asked for.
func (a *GRPCApp) UnaryCall(ctx context.Context, request *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	_ = grpc.SetTrailer(ctx, metadata.Pairs("last-word-bin", "\x00\xff"))
	asked := request.GetResponseStatus()
	return &testpb.SimpleResponse{Hostname: a.name}, status.Error(codes.Code(asked.GetCode()), asked.GetMessage())
}

// EmptyCall never answers.
func (a *GRPCApp) EmptyCall(ctx context.Context, _ *testpb.Empty) (*testpb.Empty, error) {
	_, hasDeadline := ctx.Deadline()
	_ = grpc.SendHeader(ctx, nil)
	<-ctx.Done()
	if hasDeadline {
		a.Ended <- context.DeadlineExceeded
	} else {
		a.Ended <- ctx.Err()
	}
	return nil, status.FromContextError(ctx.Err()).Err()
}

// FullDuplexCall echoes.
func (*GRPCApp) FullDuplexCall(stream testpb.TestService_FullDuplexCallServer) error {
	for {
		request, err := stream.Recv()
		if err == nil {
			err = stream.Send(&testpb.StreamingOutputCallResponse{Payload: request.GetPayload()})
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// DialGRPC makes one connection, with no retries of its own.
func DialGRPC(t testing.TB, from Dialer, address, authority string) *grpc.ClientConn {
	t.Helper()
	if from == nil {
		from = new(net.Dialer).DialContext
	}
	conn := Must(grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithAuthority(authority), grpc.WithDisableRetry(),
		grpc.WithContextDialer(func(ctx context.Context, to string) (net.Conn, error) {
			return from(ctx, "tcp", to)
		})))(t)
	t.Cleanup(func() { conn.Close() })
	return conn
}
