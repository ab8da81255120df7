package lifecycle_test

import (
	"reflect"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/lifecycle"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy/connpolicy"
)

func oneRequest(f *facts) { f.requests = 1 }
func noRequest(f *facts)  { f.requests = 0 }
func appDown(f *facts)    { f.sockets = lifecycle.Sockets{Known: true} }
func appAnew(f *facts)    { f.sockets = listening(f.sockets.Inodes[0]+1, "a") }

func TestTheHookIsAnsweredOnTime(t *testing.T) {
	for name, c := range map[string]struct {
		pod     func(*facts)
		verdict protocol.Verdict
		reason  drain.Cause
		after   time.Duration
		ready   bool
	}{
		"a delete": {noRequest, deleted(60), drain.Settle, 50 * ms, true},
		"no word":  {noRequest, protocol.Verdict{}, drain.QuietPeriod, 30 * s, true},
		"a controller with no peer": {
			noRequest, protocol.Verdict{Unrouted: true, StillDialled: true, Exposed: true},
			drain.QuietPeriod, 30 * s, true,
		},
		"a request":                  {oneRequest, deleted(60), drain.Deadline, 55 * s, true},
		"the delete's shorter grace": {oneRequest, deleted(12), drain.Deadline, 10 * s, true},
		"the delete's longer grace":  {oneRequest, deleted(90), drain.Deadline, 85 * s, true},
		"no delete":                  {oneRequest, notDeleted, drain.Deadline, 10 * s, false},
		"a stream":                   {func(f *facts) { f.streams = 1 }, deleted(60), drain.Settle, 30 * s, true},
		"an unknown count":           {func(f *facts) { f.unknown = true }, deleted(60), drain.Deadline, 55 * s, true},
		"a gate that will not close": {func(f *facts) { f.gateStuck = true }, deleted(6), drain.Deadline, 5 * s, true},
		"a last pod":                 {noRequest, protocol.Verdict{Held: true}, drain.QuietPeriod, 48 * s, true},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, config(injected), func(t *testing.T, w *world) {
				w.set(c.pod)
				hook := w.hook("a")
				w.says(c.verdict)
				if f := w.facts.Get(); f.connections != connpolicy.CloseAfterAnswer || !f.leaving.MayHold {
					t.Errorf("got %+v", f)
				}
				w.pass(c.after + 200*ms)
				hook.want(t, 1, c.reason, c.after)
				f := w.facts.Get()
				if !f.wantsClosed() || f.connections != connpolicy.CloseIdle || f.leaving.Exit == nil ||
					f.releases != 1 {
					t.Errorf("got %+v", f)
				}
				if w.State().Desired().Ready != c.ready {
					t.Errorf("want ready to be %t", c.ready)
				}
			})
		})
	}
}

func TestAReadingIsNotBelievedOnceThePodIsRoutedAgain(t *testing.T) {
	now := time.Now()
	state := lifecycle.Step(lifecycle.New(config(injected)), lifecycle.HookCalled{ID: 1}, now)
	verdict := func(unrouted bool) lifecycle.Event {
		return lifecycle.MeshChanged{Mesh: lifecycle.Mesh{Verdict: protocol.Verdict{Drain: 1, Unrouted: unrouted}}}
	}
	state = lifecycle.Step(state, verdict(true), now)
	read := lifecycle.DrainRead{Poll: state.Desired().Poll}
	read.Reading.Decision = drain.Decision{Release: true, Cause: drain.Settle}

	if got := lifecycle.Step(state, read, now); got.Phase != lifecycle.Released {
		t.Errorf("the control was not released: %+v", got)
	}
	if got := lifecycle.Step(lifecycle.Step(state, verdict(false), now), read, now); got.Phase != lifecycle.Draining {
		t.Errorf("it was released on facts that no longer hold: %+v", got)
	}
}

func TestEachSignOfARestartUndoesTheDrain(t *testing.T) {
	for name, restart := range map[string]func(*world){
		"a new socket": func(w *world) { w.set(appAnew) },
		"down and up again": func(w *world) {
			w.set(appDown)
			w.pass(s)
			w.set(func(f *facts) { f.sockets = listening(1) })
		},
		"the restart count": func(w *world) {
			w.mesh.Restarts++
			w.says(notDeleted)
		},
		"no kill": func(w *world) { w.pass(70 * s) },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, config(injected), func(t *testing.T, w *world) {
				w.hook("a")
				w.says(notDeleted)
				w.pass(s)
				if w.State().Phase != lifecycle.Released {
					t.Fatal("want it released")
				}
				restart(w)
				w.pass(s)
				f := w.facts.Get()
				if f.leaving != nil || f.wantsClosed() || f.connections != connpolicy.KeepAlive ||
					!w.State().Desired().Ready {
					t.Errorf("want it to serve; got %+v", f)
				}
				if w.log.count("msg=exit") != 1 || w.log.count("the app has restarted") != 1 {
					t.Errorf("got %s", &w.log.text)
				}
			})
		})
	}
}

func TestADeleteIsNeverTakenForARestart(t *testing.T) {
	scenario(t, config(injected), func(t *testing.T, w *world) {
		w.set(oneRequest)
		hook := w.hook("a")
		w.says(deleted(300))
		w.controlPlaneGoes()
		w.pass(80 * s)
		w.set(noRequest)
		w.pass(s)
		hook.want(t, 1, drain.QuietPeriod, 80*s)
		w.set(appAnew)
		w.pass(100 * s)
		if f := w.facts.Get(); f.leaving == nil || !f.wantsClosed() {
			t.Errorf("it serves again: %+v", f)
		}
	})
}

func TestSocketsThatCouldNotBeListedDoNotMakeTheAppLookNew(t *testing.T) {
	scenario(t, config(injected), func(t *testing.T, w *world) {
		w.set(func(f *facts) { f.sockets = lifecycle.Sockets{} })
		w.hook("a")
		w.says(notDeleted)
		w.pass(s)
		w.set(func(f *facts) { f.sockets = listening(1) })
		w.pass(s)
		if w.State().Phase != lifecycle.Released {
			t.Fatal("the same app was taken for a new one")
		}
		w.set(appAnew)
		w.pass(s)
		if w.State().Phase != lifecycle.Serving {
			t.Error("a new app was missed")
		}
	})
}

func TestAHookRightAfterARestartGetsADrainOfItsOwn(t *testing.T) {
	scenario(t, config(external), func(t *testing.T, w *world) {
		w.hook("")
		w.says(protocol.Verdict{Unrouted: true})
		w.pass(s)
		// Envoy is frozen, so the gate stays as it is.
		w.set(func(f *facts) { f.gateStuck = true })
		w.set(appAnew)
		w.set(oneRequest)
		second := w.hook("")
		w.says(protocol.Verdict{Unrouted: true})
		w.pass(5 * s)
		second.wantWaiting(t)
		w.set(noRequest)
		w.pass(s)
		second.want(t, 2, drain.Settle, 5*s)
	})
}

func TestADeleteAroundALivenessDrainGetsItsWholeGracePeriod(t *testing.T) {
	for name, deleteAt := range map[string]time.Duration{"during it": 4 * s, "after its release": 11 * s} {
		t.Run(name, func(t *testing.T) {
			scenario(t, config(injected), func(t *testing.T, w *world) {
				w.set(oneRequest)
				liveness := w.hook("b")
				w.says(notDeleted)
				w.pass(deleteAt)
				// The hook comes first, and the watch a moment later.
				deletion := w.hook("a")
				w.mesh.Deleting = true
				w.send(lifecycle.MeshChanged{Mesh: w.mesh})
				w.pass(12*s - deleteAt)
				liveness.want(t, 1, drain.Deadline, 10*s)
				deletion.wantWaiting(t)
				if f := w.facts.Get(); !f.wantsClosed() || f.leaving.Drain != 2 || f.leaving.MayHold {
					t.Errorf("a pod with a stopped container must take no calls; got %+v", f)
				}

				w.says(deleted(60))
				w.pass(28 * s)
				w.set(noRequest)
				w.pass(s)
				deletion.want(t, 2, drain.Settle, 40*s-deleteAt)
			})
		})
	}
}

func TestANodesShutdownIsOneDrainForAllContainers(t *testing.T) {
	scenario(t, config(injected), func(t *testing.T, w *world) {
		w.set(oneRequest)
		first := w.hook("a")
		w.says(notDeleted)
		second := w.hook("b")
		w.pass(11 * s)
		first.want(t, 1, drain.Deadline, 10*s)
		second.want(t, 1, drain.Deadline, 10*s)
	})
}

func TestAContainersOwnHookRunsOnceBetweenTheReleaseAndItsAnswer(t *testing.T) {
	for sleep, answered := range map[int64]time.Duration{3: 3*s + 50*ms, 500: 57500 * ms} {
		c := config(injected)
		c.Containers[0].PreStop = &podspec.Action{SleepSeconds: sleep}
		scenario(t, c, func(t *testing.T, w *world) {
			first, again, other := w.hook("a"), w.hook("a"), w.hook("b")
			w.says(deleted(60))
			w.pass(s)
			other.want(t, 1, drain.Settle, 50*ms)
			if got := w.State().InOwnHook(); !slices.Equal(got, []string{"a"}) {
				t.Errorf("in their own hook: %v", got)
			}
			w.pass(60 * s)
			first.want(t, 1, drain.Settle, answered)
			again.want(t, 1, drain.Settle, answered)
			if got := w.facts.Get().ownHooks; got != 1 {
				t.Errorf("it ran %d times", got)
			}
		})
	}
}

func TestAContainerIsNamedOnlyOnceItsOriginalGraceIsUsedUp(t *testing.T) {
	type container = podspec.Container
	port := []uint16{8080}
	for name, c := range map[string]struct {
		containers []container
		listening  []string
		after      time.Duration
		want       []string
	}{
		"it listens on":            {[]container{{Name: "a", Ports: port}}, []string{"a"}, 15 * s, []string{"a"}},
		"it has stopped":           {[]container{{Name: "a", Ports: port}}, nil, 50 * s, nil},
		"it has no port":           {[]container{{Name: "a"}}, nil, 15 * s, []string{"a"}},
		"it is in its exec hook":   {[]container{{Name: "a", Ports: port, ExecHook: true}}, []string{"a"}, 50 * s, nil},
		"another has an exec hook": {[]container{{Name: "a"}, {Name: "b", ExecHook: true}}, nil, 50 * s, nil},
	} {
		t.Run(name, func(t *testing.T) {
			pod := injectedWithOriginalGrace()
			pod.Containers = c.containers
			scenario(t, pod, func(t *testing.T, w *world) {
				w.set(func(f *facts) { f.sockets = listening(1, c.listening...) })
				w.hook("a")
				w.says(deleted(60))
				w.pass(c.after)
				if got := w.facts.Get().leaving.Exit.Lingering; got != nil {
					t.Errorf("%v was named too soon", got)
				}
				w.pass(s)
				if got := w.facts.Get().leaving.Exit.Lingering; !slices.Equal(got, c.want) {
					t.Errorf("got %v", got)
				}
			})
		})
	}
}

func TestTheReportNamesWhatWasCutOffWithoutItsPath(t *testing.T) {
	scenario(t, config(injected), func(t *testing.T, w *world) {
		w.set(oneRequest)
		w.hook("a")
		w.pass(54900 * ms)
		// The last reading fails, which must not hide the request.
		w.set(func(f *facts) { f.unknown = true })
		w.pass(s)
		exit := w.facts.Get().leaving.Exit
		if exit.Unfinished == nil || *exit.Unfinished != 1 || len(exit.Open) != 1 || exit.Open[0].Path != "" {
			t.Errorf("got %+v", exit)
		}
	})
}

func TestAnAppThatDiesInADrainGetsAReport(t *testing.T) {
	for name, c := range map[string]struct {
		app   lifecycle.Traits
		death lifecycle.Event
	}{
		"a command": {command, lifecycle.AppExited{Status: 137}},
		"injected":  {injected, lifecycle.StopRequested{}},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, config(c.app), func(t *testing.T, w *world) {
				w.set(oneRequest)
				w.mesh.Recorded = true
				w.says(protocol.Verdict{})
				hook := w.hook("a")
				w.pass(3 * s)
				w.set(noRequest)
				w.send(c.death)
				w.pass(s)
				hook.want(t, 1, lifecycle.AppEnded, 3*s)
				if w.log.count("app_exit=3 reason=app-exited unfinished=1") != 1 || w.status.Get() == nil {
					t.Errorf("got %s", &w.log.text)
				}
			})
		})
	}
}

func TestACommandGetsOneSIGTERMAfterTheReleaseAndPassesOnItsStatus(t *testing.T) {
	scenario(t, config(command), func(t *testing.T, w *world) {
		w.set(oneRequest)
		w.send(lifecycle.StopRequested{})
		w.says(protocol.Verdict{Unrouted: true})
		w.pass(5 * s)
		if got := w.facts.Get().signals; len(got) > 0 || w.State().Desired().Ready {
			t.Fatalf("it is ready, or the app got %v with a request in flight", got)
		}
		w.set(noRequest)
		w.set(appAnew) // no restart undoes the drain of a sidecar that is ending
		w.pass(100 * s)
		if got := w.facts.Get().signals; !slices.Equal(got, []syscall.Signal{syscall.SIGTERM}) {
			t.Errorf("got %v", got)
		}
		if w.log.count("the grace period is over") != 1 || w.status.Get() != nil {
			t.Errorf("want one warning, and the app left alone; got %s", &w.log.text)
		}
		w.send(lifecycle.AppExited{Status: 7})
		w.pass(s)
		if status := w.status.Get(); status == nil || *status != 7 {
			t.Errorf("got %v", status)
		}
	})
}

func TestWhenASignalledSidecarEnds(t *testing.T) {
	for name, c := range map[string]struct {
		app    lifecycle.Traits
		hooked bool
		pod    func(*facts)
		endsAt time.Duration
	}{
		"a gateway":                   {gateway, true, noRequest, 50 * ms},
		"an app that nobody stops":    {external, false, noRequest, 50 * ms},
		"a hooked app that has ended": {external, true, appDown, 50 * ms},
		"a hooked app that lives on":  {external, true, noRequest, 60*s - 500*ms},
		"a slow reader":               {gateway, false, func(f *facts) { f.unsent = true }, 60*s - 500*ms},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, config(c.app), func(t *testing.T, w *world) {
				w.set(c.pod)
				w.mesh.Recorded = true
				if c.hooked {
					w.hook("")
				}
				w.send(lifecycle.StopRequested{})
				w.says(protocol.Verdict{Unrouted: true})
				w.pass(c.endsAt - ms)
				if w.status.Get() != nil {
					t.Fatal("it ended too soon")
				}
				if f := w.facts.Get(); f.unsent && f.connections == connpolicy.CloseIdle {
					t.Error("a slow reader's connection would be closed as idle")
				}
				w.pass(50 * ms)
				if w.status.Get() == nil || w.log.count("msg=exit") != 1 {
					t.Errorf("want it ended with one report; got %s", &w.log.text)
				}
			})
		})
	}
}

func TestAnExitWaitsForTheLastCountThatItsReportNeeds(t *testing.T) {
	scenario(t, config(injected), func(t *testing.T, w *world) {
		w.mesh.Recorded = true
		w.hook("")
		w.says(protocol.Verdict{Unrouted: true})
		w.pass(40 * s)
		w.set(func(f *facts) { f.unknown = true })
		w.send(lifecycle.StopRequested{})
		w.pass(2 * s)
		if w.status.Get() != nil {
			t.Fatal("it ended while Envoy was slow to count")
		}
		w.set(func(f *facts) { f.unknown = false })
		w.pass(s)
		if w.status.Get() == nil {
			t.Error("it did not end")
		}
	})
}

func TestAnExitWaitsForASlowReplicaToRecordItsReport(t *testing.T) {
	for name, records := range map[string]bool{"it is slow": true, "it never does": false} {
		t.Run(name, func(t *testing.T) {
			scenario(t, config(injected), func(t *testing.T, w *world) {
				w.hook("")
				w.says(protocol.Verdict{Unrouted: true})
				w.pass(40 * s)
				w.send(lifecycle.StopRequested{})
				w.pass(s)
				if w.status.Get() != nil {
					t.Fatal("it ended with its report unrecorded")
				}
				if records {
					w.mesh.Recorded = true
					w.says(protocol.Verdict{Unrouted: true})
					w.pass(ms)
				} else {
					w.pass(s + 50*ms)
				}
				if w.status.Get() == nil {
					t.Error("it has not ended")
				}
			})
		})
	}
}

func TestAnExitWithoutADrainTellsTheCallers(t *testing.T) {
	for name, heardAfter := range map[string]time.Duration{"they hear": 20 * ms, "they never do": 250 * ms} {
		t.Run(name, func(t *testing.T) {
			scenario(t, config(injected), func(t *testing.T, w *world) {
				w.send(lifecycle.StopRequested{})
				w.pass(heardAfter - ms)
				if got := w.facts.Get().leaving; !reflect.DeepEqual(got, &protocol.Leaving{Drain: -1}) {
					t.Errorf("got %+v", got)
				}
				if w.status.Get() != nil {
					t.Fatal("it ended before its callers could hear")
				}
				if heardAfter < 250*ms {
					w.says(protocol.Verdict{Unrouted: true})
				}
				w.pass(ms)
				if w.status.Get() == nil || w.log.count("msg=exit") != 0 {
					t.Errorf("want it ended with no report; got %s", &w.log.text)
				}
			})
		})
	}
}

func TestASecondSIGINTEndsEveryWait(t *testing.T) {
	scenario(t, config(command), func(t *testing.T, w *world) {
		w.set(oneRequest)
		w.send(lifecycle.StopRequested{})
		w.pass(s)
		w.send(lifecycle.ForceQuit{})
		if status := w.status.Get(); status == nil || *status != 130 || w.log.count("reason=interrupted") != 2 {
			t.Errorf("got %v, and %s", status, &w.log.text)
		}
	})
}

func TestADrainGoesOnWithoutItsCaller(t *testing.T) {
	scenario(t, config(injected), func(t *testing.T, w *world) {
		hook := w.hook("a")
		hook.hangUp()
		w.pass(s)
		if state := w.State(); state.Phase != lifecycle.Draining || len(state.Calls) > 0 || hook.answer.Get().ok {
			t.Fatalf("got %+v", state)
		}
		if report, ok := w.AwaitRelease(t.Context()); !ok || report.Exit.Reason != string(drain.QuietPeriod) {
			t.Errorf("got %+v", report)
		}
	})
}

func TestALastPodClosesItsGateAtOnceAndFinishesWhatIsInFlight(t *testing.T) {
	for why, want := range map[protocol.Last]drain.Last{
		protocol.ReplacedAfterExit: drain.ReplacedAfterExit,
		protocol.NotReplaced:       drain.NotReplaced,
	} {
		scenario(t, config(injected), func(t *testing.T, w *world) {
			w.set(oneRequest)
			hook := w.hook("a")
			w.says(lastPod(why, 60))
			w.pass(10 * ms)
			if got := w.facts.Get().wantGate; got < drain.GateClosed || w.State().Drain.Verdict.Last != want {
				t.Errorf("%s: the gate is %d, and the facts are %+v", why, got, w.State().Drain.Verdict)
			}
			w.pass(3 * s)
			// The gate does not move back when the word is lost.
			w.controlPlaneGoes()
			w.pass(s)
			if got := w.facts.Get().wantGate; got != drain.GateCutOff {
				t.Errorf("%s: the gate is %d after guard", why, got)
			}
			hook.wantWaiting(t)
			w.says(lastPod(why, 60))
			w.set(noRequest)
			w.pass(s)
			hook.want(t, 1, drain.LastPod, 4010*ms)
		})
	}
}

func TestTheLastWordOnBeingAloneOutlivesTheControlPlane(t *testing.T) {
	for name, c := range map[string]struct {
		words []bool
		want  drain.Gate
	}{
		"alone":           {[]bool{true}, drain.GateOpen},
		"no longer alone": {[]bool{true, false}, drain.GateClosed},
	} {
		scenario(t, config(injected), func(t *testing.T, w *world) {
			for _, alone := range c.words {
				w.send(lifecycle.MeshChanged{Mesh: lifecycle.Mesh{Replicas: 1, Alone: alone}})
			}
			w.controlPlaneGoes()
			w.set(oneRequest)
			w.hook("a")
			w.says(protocol.Verdict{})
			w.controlPlaneGoes()
			w.pass(51 * s)
			if got := w.facts.Get().wantGate; got != c.want {
				t.Errorf("%s: the gate is %d", name, got)
			}
		})
	}
}

func TestACommandGetsSIGQUITInPlaceOfSIGTERM(t *testing.T) {
	scenario(t, config(command), func(t *testing.T, w *world) {
		w.set(oneRequest)
		w.send(lifecycle.StopRequested{Quit: true})
		w.says(protocol.Verdict{Unrouted: true})
		w.pass(5 * s)
		if got := w.facts.Get().signals; len(got) > 0 {
			t.Fatalf("the app got %v with a request in flight", got)
		}
		w.set(noRequest)
		w.pass(s)
		if got := w.facts.Get().signals; !slices.Equal(got, []syscall.Signal{syscall.SIGQUIT}) {
			t.Errorf("got %v", got)
		}
	})
}

func TestADrainThatFollowsAnotherIsReadyOnlyOnceThePodIsDeleted(t *testing.T) {
	scenario(t, config(injected), func(t *testing.T, w *world) {
		w.hook("a")
		w.says(notDeleted)
		w.pass(s)
		w.hook("b")
		if state := w.State(); state.Drain.Number != 2 || state.Desired().Ready {
			t.Errorf("want a second drain that is not ready; got %+v", state)
		}
		w.says(deleted(60))
		if !w.State().Desired().Ready {
			t.Error("a deleted pod is not ready")
		}
	})
}

func TestAConnectionThatTheLastReadingMissedIsCalledUnknown(t *testing.T) {
	scenario(t, config(injected), func(t *testing.T, w *world) {
		w.set(oneRequest)
		w.hook("a")
		w.pass(s)
		w.set(func(f *facts) { f.lastUntouched = time.Now() })
		w.set(noRequest)
		w.pass(s)
		w.send(lifecycle.StopRequested{})
		w.pass(s)
		if w.log.count("late_tcp=true") != 1 {
			t.Errorf("got %s", &w.log.text)
		}
	})
}
