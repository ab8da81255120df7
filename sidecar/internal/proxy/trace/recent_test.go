package trace

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
)

func TestTheLongestRequestLeavesOutStreams(t *testing.T) {
	for name, c := range map[string]struct {
		method, answer, took string
		want                 time.Duration
	}{
		"a longer one":       {"GET", "text/plain", "8000ms", 8 * time.Second},
		"a shorter one":      {"GET", "text/plain", "600ms", time.Second},
		"an event stream":    {"GET", "text/event-stream", "8000ms", time.Second},
		"a POST with events": {"POST", "text/event-stream", "8000ms", 8 * time.Second},
		"no duration":        {"GET", "text/plain", "-ms", time.Second},
	} {
		e := newEnvoy(true)
		e.write(envoy.Trace{Kind: envoy.SlowTrace, Took: "1000ms"})
		e.write(envoy.Trace{Kind: envoy.SlowTrace, Method: c.method, Answer: c.answer, Took: c.took})
		if got := e.Slow.Longest(); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestASlowRequestIsRememberedForAWhile(t *testing.T) {
	for _, intoPeriod := range []time.Duration{0, recently - 1} {
		synctest.Test(t, func(t *testing.T) {
			var slow SlowRequests
			time.Sleep(intoPeriod)
			slow.add(time.Minute)
			time.Sleep(recently)
			slow.add(time.Second)
			if got := slow.Longest(); got != time.Minute {
				t.Errorf("it was forgotten too soon: got %v", got)
			}
			time.Sleep(2*recently + 1)
			if got := slow.Longest(); got != 0 || len(slow.longest) > 0 {
				t.Errorf("it is never forgotten: got %v", got)
			}
		})
	}
}

func (e *fakeEnvoy) connect(from string) { e.take(envoy.Trace{Kind: envoy.TCPOpenTrace, From: from}) }
func (e *fakeEnvoy) hangUp(from string)  { e.take(envoy.Trace{Kind: envoy.TCPCloseTrace, From: from}) }

func (e *fakeEnvoy) wantCallers(t *testing.T, want string) {
	t.Helper()
	if got, known := e.TCPCallers.Recent(); !known || fmt.Sprint(got) != want {
		t.Errorf("got %v and known=%t, want %s", got, known, want)
	}
}

func TestATCPCallerIsKeptWhileItIsConnectedAndForAWhileAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEnvoy(true)
		e.hangUp("10.0.0.9:1") // it never reached the app
		e.connect("10.0.0.2:1")
		e.connect("[::ffff:10.0.0.1]:1")
		e.connect("10.0.0.1:2")
		e.hangUp("10.0.0.1:2")
		e.hangUp("10.0.0.2:1")
		time.Sleep(recently)
		e.wantCallers(t, "[10.0.0.1 10.0.0.2]")
		time.Sleep(time.Nanosecond)
		e.wantCallers(t, "[10.0.0.1]")
		e.Read(strings.NewReader("")) // Envoy has ended
		e.wantCallers(t, "[]")
	})
}

func TestTooManyTCPCallersAreUnknownAndNotKept(t *testing.T) {
	for _, hangUp := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			e := newEnvoy(true)
			for n := 1; n <= 2*protocol.MaxTCPCallers; n++ {
				from := fmt.Sprintf("[fd00::%x]:1", n)
				e.connect(from)
				if hangUp {
					e.hangUp(from)
				}
				if _, known := e.TCPCallers.Recent(); known != (n <= protocol.MaxTCPCallers) {
					t.Fatalf("with %d callers, known=%t", n, known)
				}
			}
			if got := len(e.TCPCallers.closed); got > protocol.MaxTCPCallers {
				t.Errorf("%d are kept", got)
			}
			time.Sleep(recently + 1)
			if _, known := e.TCPCallers.Recent(); known != hangUp {
				t.Errorf("later, with hangUp=%t, known=%t", hangUp, known)
			}
		})
	}
}
