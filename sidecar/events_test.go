package sidecar

import (
	"os"
	"reflect"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/app"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/lifecycle"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/link"
)

type signalledApp struct {
	app.None
	got []syscall.Signal
}

func (a *signalledApp) Signal(signal syscall.Signal) { a.got = append(a.got, signal) }

func TestSignalsBecomeEventsOrGoToTheApp(t *testing.T) {
	stop := lifecycle.StopRequested{}
	for name, c := range map[string]struct {
		signals, toApp []syscall.Signal
		events         []lifecycle.Event
	}{
		"a second SIGTERM does nothing": {
			signals: []syscall.Signal{syscall.SIGTERM, syscall.SIGTERM},
			events:  []lifecycle.Event{stop},
		},
		"a second SIGINT forces the end": {
			signals: []syscall.Signal{syscall.SIGINT, syscall.SIGINT},
			events:  []lifecycle.Event{stop, lifecycle.ForceQuit{}},
		},
		"SIGQUIT starts a drain, and goes to the app only after it": {
			signals: []syscall.Signal{syscall.SIGQUIT, syscall.SIGQUIT, syscall.SIGTERM},
			events:  []lifecycle.Event{lifecycle.StopRequested{Quit: true}},
		},
		"other signals are the app's, also in a drain": {
			signals: []syscall.Signal{syscall.SIGHUP, syscall.SIGTERM, syscall.SIGUSR1},
			toApp:   []syscall.Signal{syscall.SIGHUP, syscall.SIGUSR1},
			events:  []lifecycle.Event{stop},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				signals := make(chan os.Signal)
				exited := make(chan int)
				child := &signalledApp{}
				var events []lifecycle.Event
				send := func(event lifecycle.Event) { events = append(events, event) }
				go forwardSignals(t.Context(), signals, exited, child, send)
				for _, signal := range c.signals {
					signals <- signal
				}
				exited <- 7
				synctest.Wait()
				want := append(slices.Clone(c.events), lifecycle.AppExited{Status: 7})
				if !slices.Equal(events, want) || !slices.Equal(child.got, c.toApp) {
					t.Errorf("got the events %#v, and the app got %v", events, child.got)
				}
			})
		})
	}
}

func TestOneReplicaCanTellOfADeleteButAllMustRecordTheExit(t *testing.T) {
	updates := []protocol.Update{{Restarts: 2, Deleting: true, Alone: true}, {Restarts: 1, Recorded: true}}
	got := meshOf(link.View{Updates: updates})
	want := lifecycle.Mesh{Replicas: 2, Restarts: 2, Deleting: true, Alone: true}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
