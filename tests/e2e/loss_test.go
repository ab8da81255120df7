package e2e_test

import (
	"fmt"
	"strconv"
	"syscall"
	"testing"

	"github.com/lameduck-mesh/lameduck/internal/cli/why"
	"github.com/lameduck-mesh/lameduck/internal/loss"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

func awaitLosses(t *testing.T, want string, replicas ...*Replica) {
	t.Helper()
	args := []string{"why", "service/web"}
	for _, replica := range replicas {
		args = append(args, "--admin", replica.Admin)
	}
	var got string
	defer func() { t.Log("the last losses:", got) }()
	Await(t, "the losses "+want, func() bool {
		got = ""
		for _, l := range LameduckJSON[why.WorkloadAnswer](t, args...).Losses {
			got += fmt.Sprint(l.Count, " ", l.Cause, " by ", l.SeenBy, ". ")
		}
		return got == want
	})
}

func TestEachLossIsCountedOnceAndOutlivesItsPodAndAReplica(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	m.AddReplica()
	pod := lightPods(m, 1)[0]
	gateway := m.Gateway("--pod-wait", "1s")
	n := 0
	send := func(call Call, post bool) {
		n++
		for _, http2 := range []bool{false, true} {
			call.HTTP2 = http2
			if post {
				call.Number = strconv.Itoa(n)
			}
			if call.Do(t.Context()).OK() {
				t.Fatalf("%+v did not fail", call)
			}
		}
	}
	// The app's own errors are no losses, even if it passes on one of ours.
	send(gateway.Call("/?status=503"), true)
	send(gateway.Call("/?status=503&header="+loss.Header+":no-pod"), false)
	send(pod.Call("/?status=503"), false)
	// A GET is replayed, and is still one loss.
	for _, post := range []bool{false, true} {
		send(gateway.Call("/drop"), post)
		send(gateway.Call("/half"), post)
	}
	send(pod.Call("/drop"), true)
	awaitLosses(t, "8 reset by caller. 2 reset by pod. ", m.Replicas[0])

	pod.App.Kill()
	for range 2 {
		send(pod.Call("/"), true)
	}
	for _, post := range []bool{false, true, true} {
		send(gateway.Call("/"), post)
	}
	const all = "8 reset by caller. 6 wait-expired by caller. 4 no-pod by pod. 2 reset by pod. "
	awaitLosses(t, all, m.Replicas[1])

	gateway.AwaitStatus("all replicas to have heard", func(s statusapi.Status) bool { return s.Unheard == 0 })
	pod.Kill()
	m.Replicas[0].Kill()
	m.Replicas[0].Start()
	Await(t, "the gateway to reconnect", func() bool { return len(m.Replicas[0].Status().Sidecars) > 0 })
	awaitLosses(t, all, m.Replicas...)
	// The gateway still reports its totals, which the new replica must not take for new losses.
	awaitLosses(t, "", m.Replicas[0])
}

func TestAnExitWarnsOnlyOfWhatWasCutOff(t *testing.T) {
	t.Parallel()
	for linger, want := range map[string]int64{"0s": 1, "5s": 0} {
		t.Run("an app that lingers for "+linger, func(t *testing.T) {
			t.Parallel()
			m := NewMesh(t)
			pod := m.NewPod()
			flags := quickly("--grace-period", "60s", "--cleanup", "59s", "--")
			pod.StartSidecar(append(flags, pod.AppCommand("--linger", linger)...)...)
			m.ListWithAnother(pod)
			Await(t, "the app", func() bool { return Get(t, pod.Address).OK() })
			held := pod.Hold(pod.Call("/hold"))
			pod.Signal(syscall.SIGTERM)
			if want == 0 {
				m.Ledger.Await(pod.Name, "sigterm", 1)
				pod.Free()
				WantOK(t, held)
			}
			pod.Wait()
			answer := LameduckJSON[why.WorkloadAnswer](t, "why", "service/web", "--admin", m.Replicas[0].Admin)
			exit := answer.Exits[0].Exit
			if exit.Cut == nil || *exit.Cut != want || exit.CutOff() != (want > 0) || *exit.Unfinished != 1 {
				t.Errorf("got %s", exit.Summary())
			}
			m.Replicas[0].AwaitLog("msg=exit")
			if want > 0 {
				awaitLosses(t, "1 reset by pod. ", m.Replicas[0])
			}
		})
	}
}
