package link

import (
	"context"
	"log/slog"
	"net"
	"reflect"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/lameduck-mesh/lameduck/internal/protocol"
)

func TestVerdictsAreMergedToFailClosed(t *testing.T) {
	unrouted := protocol.Update{Verdict: &protocol.Verdict{Drain: 2, Unrouted: true}}
	stale := protocol.Update{Verdict: &protocol.Verdict{Drain: 1, Unrouted: true, NotDeleted: true}}
	full := protocol.Verdict{
		Drain: 2, Behind: []string{"a"}, Held: true, Exposed: true, Unsure: true, NotDeleted: true,
		GraceSeconds: new(int64(30)),
	}
	routed := protocol.Verdict{Drain: 2}
	for name, c := range map[string]struct {
		view View
		want protocol.Verdict
	}{
		"all say unrouted":         {View{Updates: []protocol.Update{unrouted, unrouted}}, *unrouted.Verdict},
		"no replica":               {View{}, routed},
		"one is unreachable":       {View{Updates: []protocol.Update{unrouted}, Unreachable: []string{"b"}}, routed},
		"one has no verdict":       {View{Updates: []protocol.Update{{}, unrouted}}, routed},
		"one is on an older drain": {View{Updates: []protocol.Update{unrouted, stale}}, routed},
		"one's doubts all count":   {View{Updates: []protocol.Update{{Verdict: &full}, unrouted}}, full},
	} {
		if got := c.view.merge(2); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestAPodIsLastOnlyIfTheReplicasAgree(t *testing.T) {
	says := func(last protocol.Last) protocol.Update {
		return protocol.Update{Verdict: &protocol.Verdict{Drain: 1, Last: last}}
	}
	unwanted := says(protocol.NotReplaced)
	for name, c := range map[string]struct {
		updates []protocol.Update
		want    protocol.Last
	}{
		"all agree":               {[]protocol.Update{unwanted, unwanted}, protocol.NotReplaced},
		"their reasons differ":    {[]protocol.Update{unwanted, says(protocol.ReplacedAfterExit)}, ""},
		"one says that it is not": {[]protocol.Update{unwanted, says(""), unwanted}, ""},
		"one has no verdict":      {[]protocol.Update{unwanted, {}}, ""},
		"no replica":              {nil, ""},
	} {
		if got := (View{Updates: c.updates}).merge(1).Last; got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	socket, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return socket
}

// serveReplica answers each report with the replicas' addresses, and calls any pod that leaves unrouted.
func serveReplica(t *testing.T, socket net.Listener, replicas []string) *grpc.Server {
	t.Helper()
	server := grpc.NewServer()
	protocol.RegisterServer(server, func(stream protocol.SessionServer) error {
		for {
			report, err := stream.Recv()
			if err != nil {
				return err
			}
			update := &protocol.Update{Replicas: replicas}
			if report.Leaving != nil {
				update.Verdict = &protocol.Verdict{Drain: report.Leaving.Drain, Unrouted: true}
			}
			if err := stream.Send(update); err != nil {
				return err
			}
		}
	}, nil)
	go server.Serve(socket) //nolint:errcheck // it ends with Stop
	t.Cleanup(server.Stop)
	return server
}

func TestOneSeedLeadsToEveryReplicaAndEachMustAnswer(t *testing.T) {
	first := listen(t)
	second := listen(t)
	addresses := []string{first.Addr().String(), second.Addr().String()}
	serveReplica(t, first, addresses)
	lost := serveReplica(t, second, addresses)
	l := New(Options{
		Seeds:       addresses[:1],
		Credentials: []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())},
		Log:         slog.New(slog.DiscardHandler),
	})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	go l.Run(ctx)
	await := func(what string, done func(View) bool) {
		t.Helper()
		if !l.Changed.Until(ctx, func() bool { return done(l.View()) }) {
			t.Fatalf("waited for %s, got %+v", what, l.View())
		}
	}

	await("both replicas", func(v View) bool { return len(v.Updates) == 2 })
	l.ReportLeaving(&protocol.Leaving{Drain: 1})
	await("unrouted", func(v View) bool { return v.Verdict.Unrouted })
	lost.Stop()
	await("the loss of a replica", func(v View) bool { return slices.Equal(v.Unreachable, addresses[1:]) })
	if l.View().Verdict.Unrouted {
		t.Error("the pod is unrouted on one replica's word")
	}
}
