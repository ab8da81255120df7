package trace

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/loss"
)

func TestEachFailureIsCountedAtOnePlace(t *testing.T) {
	var losses Losses
	for _, line := range []envoy.Trace{
		{Kind: envoy.CallFailureTrace, Service: "web", Cause: "no-pod"},
		{Kind: envoy.CallFailureTrace, Found: "web", Cause: "no-pod"},
		{Kind: envoy.CallFailureTrace, Details: "upstream_reset_after_response_started{connection_termination}"},
		{Kind: envoy.CallFailureTrace, Service: "web", Details: "via_upstream"}, // the app's own 503
		{Kind: envoy.CallFailureTrace, Service: "web", Cause: "whatever an app says"},
		{Kind: envoy.AnswerFailureTrace, Cause: "gate", Mark: "w"},
		{Kind: envoy.AnswerFailureTrace, Cause: "no-pod", Cluster: "app|requests|or-peers"},
	} {
		losses.add(line)
	}
	want := []loss.Count{
		{Service: "web", Cause: loss.NoPod, Total: 2},
		{Service: loss.Unknown, Cause: loss.Reset, Total: 1},
		{Cause: loss.HandOff, Total: 1},
	}
	if got := losses.Counts(); !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestTheCountsAreBounded(t *testing.T) {
	var losses Losses
	for n := range 1000 {
		for _, cause := range loss.Causes() {
			losses.add(envoy.Trace{Kind: envoy.CallFailureTrace, Service: fmt.Sprint(n), Cause: string(cause)})
			losses.add(envoy.Trace{Kind: envoy.AnswerFailureTrace, Cause: string(cause)})
		}
	}
	if got := len(losses.Counts()); got > loss.MaxCounts {
		t.Errorf("it keeps %d", got)
	}
}

func TestALossIsHeardOnlyWhileAReplicaAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var losses Losses
		var answers atomic.Bool
		var reported change.Value[[]loss.Count]
		go losses.Follow(t.Context(), reported.Set, answers.Load)
		losses.add(envoy.Trace{Kind: envoy.AnswerFailureTrace, Cause: "reset"})
		for heard := range int64(2) {
			time.Sleep(time.Second)
			if got := reported.Get()[0]; got.Total != 1 || got.Heard != heard {
				t.Errorf("got %+v", got)
			}
			answers.Store(true)
		}
	})
}
