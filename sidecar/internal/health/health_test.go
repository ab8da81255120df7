package health

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/envoyconfig"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/inflight"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/sockets"
)

// app has one port.
type app struct {
	down, hidden bool
	answers      inflight.Answers
}

// watched is an app, and the latest report on it.
type watched struct {
	app    change.Value[app]
	report change.Value[*protocol.AppReport]
}

func watch(t *testing.T) *watched {
	t.Helper()
	w := &watched{}
	watcher := &Watcher{
		Ports: func(context.Context) ([]uint16, bool, bool) {
			if w.app.Get().down {
				return nil, true, true
			}
			return []uint16{80}, false, !w.app.Get().hidden
		},
		Answers: func(context.Context) (inflight.Answers, bool) { return w.app.Get().answers, true },
		Report:  func(_ context.Context, report *protocol.AppReport) { w.report.Set(report) },
	}
	go watcher.Run(t.Context())
	synctest.Wait()
	return w
}

func (w *watched) after(pause time.Duration, state app) *protocol.AppReport {
	w.app.Set(state)
	time.Sleep(pause)
	synctest.Wait()
	return w.report.Get()
}

func TestAnAppIsFailingByItsRecentAnswers(t *testing.T) {
	for name, c := range map[string]struct {
		total, failed int64
		want          bool
	}{
		"no errors":            {100, 0, false},
		"too few to tell":      {2, 2, false},
		"all of a few":         {3, 3, true},
		"one in ten":           {100, 10, true},
		"under one in ten":     {101, 10, false},
		"a new Envoy's counts": {-900, -50, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := watch(t)
			w.after(checkEvery, app{answers: inflight.Answers{Total: 1000, Failed: 50}})
			next := app{answers: inflight.Answers{Total: 1000 + c.total, Failed: 50 + c.failed}}
			if w.after(checkEvery, next).Failing != c.want || w.after(failingFor-1, next).Failing != c.want {
				t.Errorf("%s: want failing=%t, for all of %v", name, c.want, failingFor)
			}
			if w.after(1, next).Failing {
				t.Errorf("%s: it never recovers", name)
			}
		})
	}
}

func TestAnAppsReturnIsSeenSoonerTheShorterItWasDown(t *testing.T) {
	for down, within := range map[time.Duration]time.Duration{
		2 * time.Second:  quickestCheck,
		20 * time.Second: 200 * time.Millisecond,
		time.Hour:        checkEvery,
	} {
		synctest.Test(t, func(t *testing.T) {
			w := watch(t)
			if got := w.after(down, app{down: true}).Listening; len(got) > 0 {
				t.Errorf("it listens on %v", got)
			}
			if got := w.after(within, app{}).Listening; !slices.Equal(got, []uint16{80}) {
				t.Errorf("after %v down, its return was not seen within %v", down, within)
			}
		})
	}
}

func TestPortsThatCannotBeSeenAreNotReportedAsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if got := watch(t).after(checkEvery, app{hidden: true}); got != nil {
			t.Errorf("got %+v", got)
		}
	})
}

func at(addresses ...string) []sockets.Socket {
	var all []sockets.Socket
	for _, address := range addresses {
		all = append(all, sockets.Socket{Local: netip.MustParseAddrPort(address)})
	}
	return all
}

func TestFindListsThePortsThatCallersUse(t *testing.T) {
	host := envoyconfig.Pod{
		Listen: netip.MustParseAddrPort("0.0.0.0:8012"),
		App:    netip.MustParseAddrPort("127.0.0.1:80"),
	}
	captured := envoyconfig.Pod{
		Spec: &podspec.Pod{Mode: podspec.Transparent, Ports: []podspec.Port{{App: 80}}},
		IPs:  []netip.Addr{netip.MustParseAddr("10.0.0.1")},
	}
	var own []sockets.Socket
	for _, port := range []uint16{podspec.HookPort, podspec.InboundPort} {
		own = append(own, sockets.Socket{Local: netip.AddrPortFrom(netip.IPv4Unspecified(), port)})
	}
	for name, c := range map[string]struct {
		pod     envoyconfig.Pod
		sockets []sockets.Socket
		accepts bool
		want    []uint16
		missing bool
	}{
		"Envoy's port on a host":       {pod: host, sockets: at("127.0.0.1:80"), want: []uint16{8012}},
		"only Envoy listens":           {pod: host, sockets: at("0.0.0.0:8012"), missing: true},
		"in another network namespace": {pod: host, accepts: true, want: []uint16{8012}},
		"an undeclared port":           {pod: captured, sockets: at("[::]:81", "0.0.0.0:80"), want: []uint16{80, 81}},
		"only on loopback":             {pod: captured, sockets: at("127.0.0.1:80"), missing: true},
		"the sidecar's own":            {pod: captured, sockets: own, missing: true},
	} {
		ports := Ports{
			Applied:   func() envoyconfig.Inputs { return envoyconfig.Inputs{Pod: c.pod} },
			Listening: func() ([]sockets.Socket, error) { return c.sockets, nil },
			Accepts:   func(context.Context) bool { return c.accepts },
		}
		if got, missing, ok := ports.Find(t.Context()); !ok || !slices.Equal(got, c.want) || missing != c.missing {
			t.Errorf("%s: got %v, missing=%t, ok=%t", name, got, missing, ok)
		}
		ports.Listening = func() ([]sockets.Socket, error) { return nil, errors.New("not permitted") }
		if _, _, ok := ports.Find(t.Context()); ok {
			t.Errorf("%s: it is ok with no list of sockets", name)
		}
	}
}

func TestAnAppThatListensJustBeforeTheDialIsNotTakenToBeElsewhere(t *testing.T) {
	pod := envoyconfig.Pod{App: netip.MustParseAddrPort("127.0.0.1:80")}
	var listening []sockets.Socket
	ports := Ports{
		Applied:   func() envoyconfig.Inputs { return envoyconfig.Inputs{Pod: pod} },
		Listening: func() ([]sockets.Socket, error) { return listening, nil },
		Accepts: func(context.Context) bool {
			listening = at("127.0.0.1:80")
			return true
		},
	}
	if _, missing, _ := ports.Find(t.Context()); missing {
		t.Error("its start was missed")
	}
	listening = nil
	ports.Accepts = func(context.Context) bool { return false }
	if _, missing, _ := ports.Find(t.Context()); !missing {
		t.Error("its crash was missed")
	}
}

func TestAnAppIsNotFailingForTheTimeThatItWasDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := watch(t)
		w.after(2*checkEvery, app{down: true})
		w.after(checkEvery*3/2, app{down: true, answers: inflight.Answers{Total: 50, Failed: 50}})
		if w.after(2*checkEvery, app{answers: inflight.Answers{Total: 100, Failed: 75}}).Failing {
			t.Error("an app that has given no error is failing")
		}
	})
}
