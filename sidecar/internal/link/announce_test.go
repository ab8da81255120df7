package link

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/protocol"
)

// knowing is a link that has found two replicas, and heard from neither.
func knowing() (l *Link, a, b *replica) {
	l, a, b = New(Options{Log: slog.New(slog.DiscardHandler)}), &replica{}, &replica{}
	l.replicas = map[string]*replica{"a": a, "b": b}
	l.hasLookedUp = true
	return l, a, b
}

func TestAwaitCallersNeedsEveryReplicasWordOnThisChange(t *testing.T) {
	for name, c := range map[string]struct {
		second *protocol.Update
		want   bool
	}{
		"both have settled":         {&protocol.Update{Settled: 2}, true},
		"one is on a later change":  {&protocol.Update{Settled: 3}, true},
		"one is on the last change": {&protocol.Update{Settled: 1}, false},
		"one cannot be reached":     {nil, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			l, a, b := knowing()
			l.AwaitCallers(t.Context(), 0)
			time.AfterFunc(time.Second, func() {
				l.setUpdate(a, &protocol.Update{Settled: 2}, nil)
				l.setUpdate(b, c.second, nil)
			})
			began := time.Now()
			got := l.AwaitCallers(t.Context(), time.Minute)
			if got != c.want || got != (time.Since(began) == time.Second) {
				t.Errorf("%s: got %t after %v", name, got, time.Since(began))
			}
		})
	}
}

func TestReportingPortsAndAwaitingCallersKeepEachOthersFields(t *testing.T) {
	l := New(Options{})
	l.AwaitCallers(t.Context(), 0)
	l.ReportPorts(protocol.PortsReport{Learned: []uint16{80}})
	sent := l.report.Ports
	l.AwaitCallers(t.Context(), 0)
	if got := l.report.Ports; sent.Changing != 1 || got.Changing != 2 || len(got.Learned) != 1 {
		t.Errorf("got %+v, and then %+v", sent, got)
	}
}

func TestTheControlPlaneIsDownOnlyOnceEveryReplicaHasFailed(t *testing.T) {
	if New(Options{Seeds: []string{"replicas:1"}}).View().Down {
		t.Error("it is down before the seeds have been looked up")
	}
	l, a, b := knowing()
	for _, step := range []struct {
		name string
		do   func()
		want bool
	}{
		{"one fails", func() { l.noteFailure(a) }, false},
		{"the other fails", func() { l.noteFailure(b) }, true},
		{"one answers", func() { l.setUpdate(a, &protocol.Update{}, nil) }, false},
		{"it fails again", func() { l.noteFailure(a) }, true},
	} {
		changed := l.Changed.Next()
		step.do()
		if got := l.View().Down; got != step.want || changed == l.Changed.Next() {
			t.Errorf("%s: down is %t, and notified %t", step.name, got, changed != l.Changed.Next())
		}
	}
}
