// Package link is a sidecar's connection to the control plane.
//
// It keeps a session open to every replica, since each knows only what its own callers have acknowledged. Services and
// endpoints are the same on all replicas, so it takes those from any one.
package link

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/loss"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
)

// Options say which replicas to connect to, and as whom.
type Options struct {
	// Seeds are the configured addresses of the control plane. A DNS name stands for all the addresses it resolves to.
	Seeds []string
	// Report holds the fields of the pod's report that never change.
	Report protocol.Report
	// Source, if valid, is the local address to dial from. A replica identifies the pod by it.
	Source      netip.Addr
	Credentials []grpc.DialOption
	Log         *slog.Logger
}

// Link is the connection to all replicas.
type Link struct {
	Options
	// Changed is notified when View may have changed.
	Changed change.Signal

	mu     sync.Mutex
	report protocol.Report
	// reports counts the changes to report.
	reports  int
	replicas map[string]*replica
	// unresolved are the seeds that have not been resolved to addresses.
	unresolved []string
	// hasLookedUp is false until the seeds have been looked up once.
	hasLookedUp bool
}

// replica is one replica of the control plane. Its update and conn are nil while it cannot be reached.
type replica struct {
	address string
	stop    context.CancelFunc
	update  *protocol.Update
	conn    *grpc.ClientConn
	// hasFailed is true once a session with it has ended.
	hasFailed bool
}

// New returns a link that does nothing until Run.
func New(o Options) *Link {
	return &Link{Options: o, report: o.Report, replicas: map[string]*replica{}, unresolved: o.Seeds}
}

// ReportLeaving tells every replica that the pod is leaving, or with nil that it serves.
func (l *Link) ReportLeaving(leaving *protocol.Leaving) {
	l.changeReport(func(report *protocol.Report) { report.Leaving = leaving })
}

// ReportPorts tells every replica what callers may send to the pod's ports. It keeps the report's field Changing, which
// only AwaitCallers sets.
func (l *Link) ReportPorts(ports protocol.PortsReport) {
	l.changeReport(func(report *protocol.Report) {
		if report.Ports != nil {
			ports.Changing = report.Ports.Changing
		}
		report.Ports = &ports
	})
}

// ReportEjected tells every replica which endpoints this caller has lately ejected.
func (l *Link) ReportEjected(endpoints []string) {
	l.changeReport(func(report *protocol.Report) { report.Ejected = endpoints })
}

// ReportApp tells every replica on which ports the app listens, and whether it is failing.
func (l *Link) ReportApp(app *protocol.AppReport) {
	l.changeReport(func(report *protocol.Report) { report.App = app })
}

// ReportBypassed tells every replica whether the mesh is off for the pod.
func (l *Link) ReportBypassed(bypassed bool) {
	l.changeReport(func(report *protocol.Report) { report.Bypassed = bypassed })
}

// ReportShedding tells every replica whether the sidecar refuses new requests.
func (l *Link) ReportShedding(shedding bool) {
	l.changeReport(func(report *protocol.Report) { report.Shedding = shedding })
}

// ReportPlaintext tells every replica who calls the pod in plaintext.
func (l *Link) ReportPlaintext(callers []statusapi.PlaintextCaller) {
	l.changeReport(func(report *protocol.Report) { report.Plaintext = callers })
}

// ReportLosses tells every replica how many requests the sidecar has seen fail.
func (l *Link) ReportLosses(counts []loss.Count) {
	l.changeReport(func(report *protocol.Report) { report.Losses = counts })
}

func (l *Link) changeReport(set func(*protocol.Report)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	next := l.report
	set(&next)
	if reflect.DeepEqual(next, l.report) {
		return
	}
	l.report = next
	l.reports++
	l.Changed.Notify()
}

// Sign waits for a replica, and has it sign the pod's public key.
func (l *Link) Sign(ctx context.Context, publicKey []byte) (chain string, err error) {
	conn := l.AnyReplica(ctx)
	if conn == nil {
		return "", ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	response, err := protocol.Sign(ctx, conn, &protocol.SignRequest{PublicKey: publicKey})
	return response.Chain, err
}

// AnyReplica waits for a connected replica, and picks one at random to spread the load. It returns nil if ctx ends
// first.
func (l *Link) AnyReplica(ctx context.Context) *grpc.ClientConn {
	var conns []*grpc.ClientConn
	anyAnswers := func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, r := range l.replicas {
			if r.conn != nil {
				conns = append(conns, r.conn)
			}
		}
		return len(conns) > 0
	}
	if !l.Changed.Until(ctx, anyAnswers) {
		return nil
	}
	return conns[rand.IntN(len(conns))] //nolint:gosec // nothing secret
}
