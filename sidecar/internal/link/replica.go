package link

import (
	"context"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"

	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
)

// replica's notice and conn are guarded by the link, and are nil while it cannot be reached.
type replica struct {
	address string
	stop    context.CancelFunc
	notice  *protocol.Update
	conn    *grpc.ClientConn
}

func (l *Link) dial(address string) (*grpc.ClientConn, error) {
	dialer := &net.Dialer{}
	if to, err := netip.ParseAddrPort(address); err == nil && l.Source.IsValid() &&
		to.Addr().Is4() == l.Source.Is4() && !to.Addr().IsLoopback() && !l.Source.IsLoopback() {
		dialer.LocalAddr = &net.TCPAddr{IP: l.Source.AsSlice()}
	}
	// A replica's certificate is for the name that was configured, not for the address that it resolved to.
	authority := address
	if named := slices.IndexFunc(l.Seeds, func(seed string) bool { _, err := netip.ParseAddrPort(seed); return err != nil }); named >= 0 && !slices.Contains(l.Seeds, address) {
		authority = l.Seeds[named]
	}
	return grpc.NewClient("passthrough:///"+address, append([]grpc.DialOption{
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return dialer.DialContext(ctx, "tcp", address)
		}),
		grpc.WithAuthority(authority),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.3, MaxDelay: time.Second},
			MinConnectTimeout: 5 * time.Second,
		}),
		// Without pings a silent link goes unnoticed. gRPC allows them no more often.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}),
		grpc.WithReadBufferSize(4 << 10), grpc.WithWriteBufferSize(4 << 10),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(64 << 20)),
	}, l.Credentials...)...)
}

// attend keeps a stream open to one replica.
func (l *Link) attend(ctx context.Context, r *replica) {
	conn, err := l.dial(r.address)
	if err != nil {
		l.Log.Error("setting up a connection to the control plane", "replica", r.address, "cause", err)
		return
	}
	defer conn.Close()
	var logged time.Time
	for pause := time.Duration(0); change.Sleep(ctx, pause, nil); pause = min(pause+20*time.Millisecond, 500*time.Millisecond) {
		answered, err := l.converse(ctx, r, conn)
		if answered {
			pause = 0
			l.edit(func() { r.notice, r.conn = nil, nil })
		}
		if ctx.Err() == nil && time.Since(logged) > time.Minute {
			logged = time.Now()
			l.Log.Warn("a control-plane replica cannot be reached; drains wait the quiet period until it can", "replica", r.address, "cause", err)
		}
	}
}

func (l *Link) converse(ctx context.Context, r *replica, conn *grpc.ClientConn) (answered bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := protocol.OpenSession(ctx, conn)
	if err != nil {
		return false, err
	}
	go func() {
		report, first := l.Report, true
		for l.Changed.Until(ctx, func() bool {
			l.mu.Lock()
			defer l.mu.Unlock()
			isNew := first || report.Leaving != l.leaving || report.Ports != l.ports || !slices.Equal(report.Ejected, l.ejected)
			report.Leaving, report.Ports, report.Ejected, first = l.leaving, l.ports, l.ejected, false
			return isNew
		}) {
			if stream.Send(&report) != nil {
				return // Recv gives the cause
			}
		}
	}()
	for {
		notice, err := stream.Recv()
		if err != nil {
			return answered, err
		}
		answered = true
		l.edit(func() { r.notice, r.conn = notice, conn })
	}
}

// anyReplica waits for one that answers, and picks at random to spread the callers. It is nil if ctx ends first.
func (l *Link) anyReplica(ctx context.Context) *grpc.ClientConn {
	var conns []*grpc.ClientConn
	if !l.Changed.Until(ctx, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, r := range l.replicas {
			if r.conn != nil {
				conns = append(conns, r.conn)
			}
		}
		return len(conns) > 0
	}) {
		return nil
	}
	return conns[rand.IntN(len(conns))] //nolint:gosec // nothing secret
}
