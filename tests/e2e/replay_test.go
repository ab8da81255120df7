package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"testing"

	"github.com/lameduck-mesh/lameduck/internal/load"
	"github.com/lameduck-mesh/lameduck/internal/traffic"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// numberedGET is a GET that the apps write in their ledger.
func numberedGET(gateway *Gateway, path string, number int) Call {
	call := gateway.Call(path)
	call.Header = map[string]string{load.NumberHeader: strconv.Itoa(number)}
	return call
}

// setOnWeb adds a key to the only Service of the services file, and returns a gateway that knows of it.
func setOnWeb(t *testing.T, m *Mesh, line string) *Gateway {
	t.Helper()
	taken := len(m.Replicas[0].Log())
	Check(t, os.WriteFile(m.File, append(Must(os.ReadFile(m.File))(t), "    "+line+"\n"...), 0o600))
	Await(t, "the file to be read", func() bool { return len(m.Replicas[0].Log()) > taken })
	return m.Gateway()
}

func TestAGETInsideACrashIsAnsweredByAnotherPod(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ wholePod, http2 bool }{{false, false}, {false, true}, {true, false}, {true, true}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			t.Parallel()
			m := NewMesh(t)
			pods := lightPods(m, 2)
			m.List(pods[0])
			gateway := m.Gateway()
			get := gateway.Call("/hold")
			get.HTTP2 = c.http2
			post := get
			post.Number = "1"
			safe, control := pods[0].Hold(get), pods[0].Hold(post)
			m.List(pods...)

			pods[0].Crash(c.wholePod)
			m.Ledger.Await(pods[1].Name, "holding", 1)
			pods[1].Free()
			if answer := WantOK(t, safe); answer.Body != pods[1].Name || gateway.Metric("lameduck_replays_total") != 1 {
				t.Errorf("got %+v", answer)
			}
			answer := control.Wait(t)
			if answer.OK() || answer.Header.Get(traffic.UndeliveredHeader) != "" || len(m.Ledger.Deliveries("1")) != 1 {
				t.Errorf("the POST must fail, and not be sent again; got %+v", answer)
			}
		})
	}
}

func TestAGETThatCrashesItsAppReachesTwoOfFive(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	lightPods(m, 5)
	answer := numberedGET(m.Gateway(), "/exit?status=1", 1).Do(t.Context())
	if got := m.Ledger.Deliveries("1"); len(got) != 2 || answer.Status != http.StatusServiceUnavailable {
		t.Errorf("it reached %v, and got %+v", got, answer)
	}
}

func TestAReplayHasABudgetOfItsOwnAndEjectsNobody(t *testing.T) {
	t.Parallel()
	for name, undelivered := range map[string]func(*Mesh) string{
		"none":             nil,
		"a refused dial":   func(m *Mesh) string { return m.NewPod().Address },
		"a pod turns back": func(m *Mesh) string { return m.Pod("--filter", "off", "--service", "other").Address },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := NewMesh(t)
			pods := lightPods(m, 2)
			wantEjections := 0.0
			if undelivered != nil {
				m.ListAs("web", pods[0].Address, pods[1].Address, undelivered(m))
				wantEjections = 3 // so that it has been a first attempt, most likely, and a later one
			}
			gateway := m.Gateway()
			gateway.AwaitPod(pods[0])
			n := 0
			Await(t, "enough calls", func() bool {
				n++
				call := numberedGET(gateway, "/drop", n)
				call.HTTP2 = n%2 == 0
				answer := call.Do(t.Context())
				got := m.Ledger.Deliveries(strconv.Itoa(n))
				if len(got) != 2 || answer.OK() || answer.Header.Get(traffic.UndeliveredHeader) != "" {
					t.Fatalf("call %d reached %v, and got %+v", n, got, answer)
				}
				return n >= 10 && gateway.Metric("lameduck_ejections_total") >= wantEjections
			})
			if replays := gateway.Metric("lameduck_replays_total"); replays != float64(n) {
				t.Errorf("%d calls made %v replays", n, replays)
			}
			if undelivered == nil && gateway.EnvoyMetric("lameduck_ejections_total") != 0 {
				t.Error("a replay ejected a pod")
			}
		})
	}
}

func TestAServiceChoosesWhatIsReplayed(t *testing.T) {
	t.Parallel()
	// The deliveries of a GET, a POST with an Idempotency-Key, and a plain POST.
	for replay, want := range map[string]string{"safe": "[2 1 1]", "idempotency-key": "[2 2 1]", "off": "[1 1 1]"} {
		t.Run(replay, func(t *testing.T) {
			t.Parallel()
			m := NewMesh(t)
			lightPods(m, 2)
			gateway := setOnWeb(t, m, "replay: \""+replay+"\"")
			calls := []Call{numberedGET(gateway, "/drop", 0), numberedGET(gateway, "/drop", 1), gateway.Call("/drop")}
			calls[1].Header["Idempotency-Key"] = "key"
			calls[1].Body = []byte("body")
			calls[2].Number = "2"
			var got []int
			for n, call := range calls {
				call.Do(t.Context())
				got = append(got, len(m.Ledger.Deliveries(strconv.Itoa(n))))
			}
			if fmt.Sprint(got) != want {
				t.Errorf("got %v, want %s", got, want)
			}
		})
	}
}

func TestASecondAttemptLooksLikeAFirstToTheApp(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pod := lightPods(m, 1)[0]
	m.ListAs("web", pod.Address, m.NewPod().Address)
	gateway := m.Gateway()
	seen := map[string]bool{}
	Await(t, "first and second attempts", func() bool {
		var header http.Header
		call := gateway.Call("/seen")
		call.HTTP2 = true
		Check(t, json.Unmarshal([]byte(call.Want(t).Body), &header))
		header.Del("Peer")
		seen[fmt.Sprint(header)] = true
		return gateway.Metric("lameduck_ejections_total") >= 2
	})
	if len(seen) != 1 {
		t.Errorf("the app saw %v", seen)
	}
}
