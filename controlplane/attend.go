package controlplane

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/mesh"
	"github.com/lameduck-mesh/lameduck/internal/exitreport"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
)

const (
	// namedCallers is how many of the callers that are behind a verdict names.
	namedCallers = 3
	// recheckEvery is how soon a draining pod learns what no watch tells: that the watches have
	// gone stale or recovered, or that its workload no longer wants a replacement.
	recheckEvery = time.Second
)

// session is one pod's stream to this replica.
type session struct {
	*replica
	caller   mesh.Caller
	presence *mesh.Presence
	report   *protocol.Report
	// departure is for the drain of this number.
	departure mesh.Departure
	drain     int
	began     time.Time
	unrouted  bool
	settled   int
	recorded  *exitreport.Exit
	named     []string
	namedAt   time.Time
}

// attend takes a pod's reports, and sends it a notice whenever that would differ from the last.
func (r *replica) attend(stream protocol.SessionServer) error {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	s, err := r.admit(ctx, stream)
	if err != nil {
		return err
	}
	woken := make(chan struct{}, 1)
	wake := func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	}
	s.presence = r.mesh.Attend(s.caller.Own(s.report.Addresses), wake)
	defer s.presence.End()
	defer r.sidecars.remove(s)
	s.caller.Follow(ctx, wake)
	reports := receive(ctx, stream)

	var sent *protocol.Update
	var recheck <-chan time.Time
	for s.take(ctx); ; {
		acknowledged := r.cache.Acknowledged.Next()
		notice := s.notice()
		if !reflect.DeepEqual(notice, sent) {
			if sent = notice; stream.Send(notice) != nil {
				return nil
			}
		}
		draining := notice.Verdict != nil && s.report.Leaving.Exit == nil
		held := notice.Verdict != nil && notice.Verdict.Held
		if recheck == nil && (draining || held) {
			recheck = time.After(recheckEvery)
		}
		// Only a pod that waits for acknowledgements is woken by each.
		if changing := s.report.Ports != nil && s.report.Ports.Changing != notice.Settled; !draining && !changing {
			acknowledged = nil
		}
		select {
		case <-woken:
		case <-acknowledged:
		case <-recheck:
			if recheck = nil; held || s.departure.Unread {
				s.askAgain(ctx)
			}
		case report, open := <-reports:
			if !open {
				return nil
			}
			s.report = report
			s.take(ctx)
		}
	}
}

func (r *replica) admit(ctx context.Context, stream protocol.SessionServer) (*session, error) {
	caller, err := r.platform.Identify(ctx)
	if err != nil {
		return nil, err
	}
	report, err := stream.Recv()
	switch {
	case err != nil:
		return nil, err
	case report.Protocol > protocol.Version:
		return nil, status.Errorf(codes.FailedPrecondition, "this sidecar speaks protocol %d and the control plane only up to %d; upgrade the control plane first", report.Protocol, protocol.Version)
	case report.Protocol < protocol.OldestVersion:
		return nil, status.Errorf(codes.FailedPrecondition, "this sidecar speaks protocol %d, which is no longer served; restart the pod to give it a new one", report.Protocol)
	case len(caller.Own(report.Addresses)) == 0:
		return nil, status.Errorf(codes.PermissionDenied, "a pod may speak only for the address that it calls from, which is none of %v", report.Addresses)
	}
	return &session{replica: r, caller: caller, report: report}, nil
}

func receive(ctx context.Context, stream protocol.SessionServer) <-chan *protocol.Report {
	reports := make(chan *protocol.Report)
	go func() {
		defer close(reports)
		for {
			report, err := stream.Recv()
			if err != nil {
				return
			}
			select {
			case reports <- report:
			case <-ctx.Done():
				return
			}
		}
	}()
	return reports
}

// take acts on the pod's latest report.
func (s *session) take(ctx context.Context) {
	s.sidecars.set(s, member{cmp.Or(s.caller.Name(), s.report.Name), s.report.Version, s.caller.Own(s.report.Addresses), s.report.Ejected})
	s.presence.Accept(s.report.Ports)
	leaving := s.report.Leaving
	if leaving == nil {
		s.presence.Intend(mesh.Staying)
		return
	}
	intend := func(replaced bool) {
		if leaving.MayHold && replaced {
			s.presence.Intend(mesh.LeavingIfReplaced)
		} else {
			s.presence.Intend(mesh.Leaving)
		}
	}
	if leaving.Drain != s.drain {
		s.drain, s.began, s.unrouted = leaving.Drain, time.Now(), false
		// Callers can drop the pod while we ask why it leaves, unless it is among the last.
		if intend(true); leaving.Drain > 0 {
			s.departure = s.caller.Departure(ctx)
		}
	}
	intend(s.departure.Replaced)
	if exit := leaving.Exit; exit != nil && !reflect.DeepEqual(exit, s.recorded) {
		if s.recorded == nil || !s.recorded.Hook.Equal(exit.Hook) {
			s.metrics.observeExit(*exit)
		}
		s.recorded = exit
		s.caller.Record(ctx, *exit)
	}
}

// askAgain keeps the first answer about the delete, since kubelet does not change a running hook's time.
func (s *session) askAgain(ctx context.Context) {
	if again := s.caller.Departure(ctx); s.departure.Unread {
		s.departure = again
	} else {
		s.departure.Replaced = again.Replaced
	}
	s.take(ctx)
}

func (s *session) notice() *protocol.Update {
	standing, facts := s.presence.Standing(), s.caller.Facts()
	notice := &protocol.Update{
		Replicas: facts.Replicas, Restarts: facts.Restarts, Deleting: facts.Deleting, Names: standing.Services, Ports: standing.Ports, TLS: facts.TLS,
	}
	if ports := s.report.Ports; ports != nil && ports.Changing != s.settled && len(s.cache.Behind(standing.Latest, 1)) == 0 {
		s.settled = ports.Changing
	}
	notice.Settled = s.settled
	if s.trust != nil {
		notice.Roots = s.trust.Mesh().Roots
	}
	if s.report.Leaving == nil {
		return notice
	}
	verdict := &protocol.Verdict{
		Drain: s.drain, Held: standing.Routed, Exposed: standing.Exposed, Unsure: facts.Unsure,
		NotDeleted: s.departure.NotDeleted, GraceSeconds: s.departure.GraceSeconds,
	}
	if !standing.Routed {
		verdict.Behind = s.cache.Behind(standing.DroppedAt, namedCallers)
		verdict.Unrouted = len(verdict.Behind) == 0
		// While many are catching up, the names would change with each of them.
		if slices.Sort(verdict.Behind); len(verdict.Behind) == namedCallers {
			verdict.Behind = s.steady(verdict.Behind)
		}
	}
	if verdict.Unrouted && !s.unrouted {
		s.unrouted = true
		s.metrics.unrouted.Observe(time.Since(s.began).Seconds())
	}
	notice.Verdict, notice.Recorded = verdict, s.report.Leaving.Exit != nil && s.report.Leaving.Exit.AppExit != nil
	return notice
}

// steady keeps the same names for a second.
func (s *session) steady(names []string) []string {
	if time.Since(s.namedAt) > time.Second {
		s.named, s.namedAt = names, time.Now()
	}
	return s.named
}
