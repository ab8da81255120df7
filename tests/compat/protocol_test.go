package compat_test

import (
	"context"
	"encoding/json"
	"net"
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

func TestTheProtocolsMessagesStillRead(t *testing.T) {
	report := readWhole[protocol.Report](t, released(t, "protocol/report.json"))
	if report.Protocol < protocol.OldestVersion || report.Protocol > protocol.Version {
		t.Errorf("the protocol's version %d is no longer served", report.Protocol)
	}
	readWhole[protocol.Update](t, released(t, "protocol/update.json"))
	readWhole[protocol.SignRequest](t, released(t, "protocol/sign-request.json"))
	readWhole[protocol.SignResponse](t, released(t, "protocol/sign-response.json"))
}

func TestWhatTravelsBesideXDSStillReads(t *testing.T) {
	readWhole[routing.PortTable](t, released(t, "protocol/port-table.json"))
	description := released(t, "protocol/service.json")
	service := readWhole[routing.Service](t, description)

	var cluster clusterv3.Cluster
	check(t, protojson.Unmarshal(released(t, "protocol/cluster.json"), &cluster))
	described, err := envoy.Describe(&cluster)
	check(t, err)
	expectKept(t, description, described)

	// The release's sidecars look for the description where its control plane put it.
	written := envoy.ServiceCluster(service).GetMetadata().GetFilterMetadata()
	for namespace, fields := range cluster.GetMetadata().GetFilterMetadata() {
		for key, value := range fields.GetFields() {
			today := written[namespace].GetFields()[key].GetStringValue()
			expectKept(t, []byte(value.GetStringValue()), json.RawMessage(today))
		}
	}
}

// call is how a client addresses a gRPC method.
type call struct {
	Method string `json:"method"`
	Codec  string `json:"codec"`
}

// connect serves today's protocol in memory. The server checks what it receives against the release's messages, and
// answers with the release's.
func connect(t *testing.T) *grpc.ClientConn {
	report := released(t, "protocol/report.json")
	signRequest := released(t, "protocol/sign-request.json")
	update := decode[protocol.Update](t, released(t, "protocol/update.json"))
	signResponse := decode[protocol.SignResponse](t, released(t, "protocol/sign-response.json"))
	session := func(stream protocol.SessionServer) error {
		received, err := stream.Recv()
		if err != nil {
			return err
		}
		expectKept(t, report, received)
		return stream.Send(&update)
	}
	sign := func(_ context.Context, received *protocol.SignRequest) (*protocol.SignResponse, error) {
		expectKept(t, signRequest, received)
		return &signResponse, nil
	}
	server := grpc.NewServer()
	protocol.RegisterServer(server, session, sign)
	listener := bufconn.Listen(1 << 16)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	conn, err := grpc.NewClient("passthrough:///memory",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return listener.DialContext(ctx)
		}))
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestTheReleasesCallsReachTodaysServer(t *testing.T) {
	calls := decode[map[string]call](t, released(t, "protocol/grpc.json"))
	conn := connect(t)
	var answer json.RawMessage

	sign := calls["sign"]
	request := json.RawMessage(released(t, "protocol/sign-request.json"))
	check(t, conn.Invoke(t.Context(), sign.Method, request, &answer, grpc.CallContentSubtype(sign.Codec)))
	expectKept(t, released(t, "protocol/sign-response.json"), answer)

	session := calls["session"]
	bothWays := &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}
	stream, err := conn.NewStream(t.Context(), bothWays, session.Method, grpc.CallContentSubtype(session.Codec))
	check(t, err)
	check(t, stream.SendMsg(json.RawMessage(released(t, "protocol/report.json"))))
	check(t, stream.RecvMsg(&answer))
	expectKept(t, released(t, "protocol/update.json"), answer)
}

// recordingConn is a gRPC connection that only records the last call made on it.
type recordingConn struct{ last call }

func (c *recordingConn) Invoke(_ context.Context, method string, _, _ any, options ...grpc.CallOption) error {
	c.last = call{Method: method}
	for _, option := range options {
		if subtype, ok := option.(grpc.ContentSubtypeCallOption); ok {
			c.last.Codec = subtype.ContentSubtype
		}
	}
	return nil
}

func (c *recordingConn) NewStream(
	ctx context.Context, _ *grpc.StreamDesc, method string, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	return nil, c.Invoke(ctx, method, nil, nil, options...)
}

func TestTodaysClientMakesTheReleasesCalls(t *testing.T) {
	var session, sign recordingConn
	_, err := protocol.OpenSession(t.Context(), &session)
	check(t, err)
	_, err = protocol.Sign(t.Context(), &sign, &protocol.SignRequest{})
	check(t, err)
	expectKept(t, released(t, "protocol/grpc.json"), map[string]call{"session": session.last, "sign": sign.last})
}
