// Package health watches whether the app accepts connections, and whether it is failing, for the control plane.
//
// Kubelet knows neither without a readiness probe, and with one it learns seconds late.
package health

import (
	"context"
	"slices"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/inflight"
)

const (
	// checkEvery is the pace while all is well. quickestCheck is that just after a port has stopped listening.
	checkEvery    = time.Second
	quickestCheck = 25 * time.Millisecond
	// busyCheck is the pace while requests arrive, each of which would fail if the app had died unnoticed.
	busyCheck = 50 * time.Millisecond

	// An app is failing when its errors between two checks are at least minFailures, and one answer in failingOneIn.
	minFailures  = 3
	failingOneIn = 10
	// failingFor is how long it then counts as failing. A shorter time would have it attract traffic again and again.
	failingFor = 30 * time.Second
)

// Watcher watches one pod.
type Watcher struct {
	// Ports returns the pod's ports behind which the app listens, and whether it should on others too.
	// It is not ok if that cannot be seen.
	Ports func(context.Context) (listening []uint16, anyMissing, ok bool)
	// Answers returns the totals of the app's answers.
	Answers func(context.Context) (inflight.Answers, bool)
	Report  func(context.Context, *protocol.AppReport)

	listening     []uint16
	changedAt     time.Time
	answers       inflight.Answers
	answersReadAt time.Time
	failingUntil  time.Time
	isBusy        bool
}

// Run checks until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	for {
		if time.Since(w.answersReadAt) >= checkEvery {
			w.checkAnswers(ctx)
		}
		if !change.Sleep(ctx, w.Check(ctx), nil) {
			return
		}
	}
}

// Check reports on the app's ports once, and returns the pause until the next check.
func (w *Watcher) Check(ctx context.Context) time.Duration {
	listening, anyMissing, ok := w.Ports(ctx)
	if !ok {
		w.Report(ctx, nil)
		return checkEvery
	}
	if w.changedAt.IsZero() || !slices.Equal(listening, w.listening) {
		w.listening = listening
		w.changedAt = time.Now()
		w.failingUntil = time.Time{}
	}
	w.Report(ctx, &protocol.AppReport{Listening: listening, Failing: time.Now().Before(w.failingUntil)})
	longest := checkEvery
	if w.isBusy {
		longest = busyCheck
	}
	if !anyMissing {
		return longest
	}
	// Callers may be waiting for the app. But a pod may also declare a port that it never opens.
	return min(max(time.Since(w.changedAt)/100, quickestCheck), longest)
}

func (w *Watcher) checkAnswers(ctx context.Context) {
	// Envoy's own errors for an app that was not listening say nothing of the app that now does.
	portsChanged := w.changedAt.After(w.answersReadAt)
	w.answersReadAt = time.Now()
	answers, ok := w.Answers(ctx)
	if !ok {
		return
	}
	failed := answers.Failed - w.answers.Failed
	if !portsChanged && failed >= minFailures && failed*failingOneIn >= answers.Total-w.answers.Total {
		w.failingUntil = time.Now().Add(failingFor)
	}
	w.isBusy = answers.Total+answers.Probes > w.answers.Total+w.answers.Probes
	w.answers = answers
}
