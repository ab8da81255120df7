package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/traffic"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// In these tests dead pods stay listed and report nothing, so EDS is of no help.

func lightPods(m *Mesh, count int) []*Pod {
	pods := make([]*Pod, count)
	for i := range pods {
		pods[i] = m.Pod("--filter", "off")
	}
	m.List(pods...)
	return pods
}

func TestDeadPodsAreEjectedAndReturn(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		dead, of        int
		wholePod, http2 bool
	}{{1, 3, true, false}, {1, 3, false, true}, {5, 6, true, true}, {5, 6, false, false}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			t.Parallel()
			m := NewMesh(t)
			dead := lightPods(m, c.of)[:c.dead]
			gateway := m.Gateway()
			load := gateway.Load(16, c.http2)
			var deaths []Death
			for _, pod := range dead {
				deaths = append(deaths, pod.Crash(c.wholePod))
				load.Flow()
			}
			Await(t, "the dead pods to be left out", func() bool {
				if c.wholePod {
					return gateway.Metric("lameduck_ejections_total") >= float64(2*c.dead)
				}
				// A sidecar that lives says that its app is dead.
				return len(m.Replicas[0].Endpoints("web", true)) == c.of-c.dead
			})
			for _, pod := range dead {
				before := len(m.Ledger.Events(pod.Name, "got"))
				pod.Recover(c.wholePod, "--filter", "off")
				AwaitFor(t, 15*time.Second, "the pod to return", func() bool {
					return len(m.Ledger.Events(pod.Name, "got")) > before
				})
			}
			load.WantNoLossBut(deaths...)
		})
	}
}

func TestWithEveryPodDeadACallFailsAndThenRecovers(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pod := lightPods(m, 1)[0]
	gateway := m.Gateway()
	pod.App.Kill()
	answer := gateway.Call("/").Do(t.Context())
	if answer.Status != http.StatusServiceUnavailable || answer.Header.Get(traffic.UndeliveredHeader) != "" {
		t.Errorf("got %+v", answer)
	}
	pod.StartApp()
	gateway.Call("/").Want(t)
}

func TestLargeUploads(t *testing.T) {
	t.Parallel()
	for _, http2 := range []bool{false, true} {
		t.Run(fmt.Sprintf("http2=%t", http2), func(t *testing.T) {
			t.Parallel()
			m := NewMesh(t)
			pods := lightPods(m, 3)
			gateway := m.Gateway("--dead-after", "4s")
			gateway.AwaitPod(pods[0])
			n := 0
			upload := func(path string, size int) {
				t.Helper()
				n++
				call := gateway.Call(path)
				call.Number = strconv.Itoa(n)
				call.Body = make([]byte, size)
				call.HTTP2 = http2
				answer := call.Want(t)
				if answer.Header.Get("X-Body-Size") != strconv.Itoa(size) ||
					len(m.Ledger.Deliveries(call.Number)) != 1 {
					t.Fatalf("want it delivered whole and once; got %+v", answer)
				}
			}
			upload("/", 16<<20)
			upload("/?sleep=6s", 40<<20) // unread for longer than dead-after
			if gateway.EnvoyMetric("lameduck_too_large_to_retry_total") != 1 ||
				gateway.EnvoyMetric("lameduck_ejections_total") != 0 {
				t.Error("want one body counted as too large, and no ejection")
			}
			pods[0].Crash(true)
			pods[1].Crash(false)
			Await(t, "retries from both", func() bool {
				upload("/", 8<<20)
				return gateway.Metric("lameduck_retries_total") >= 6
			})
		})
	}
}

func TestNothingFromAnAppOrAClientCausesARetry(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	meshed := lightPods(m, 2)
	plain := m.PlainPod()
	m.ListAs("plain", plain.Address, m.PlainPod().Address)
	gateway := m.Gateway()
	gateway.AwaitPod(meshed[0])
	gateway.AwaitPod(plain)
	steering := map[string]string{
		"X-Envoy-Retry-On": "5xx,reset", "X-Envoy-Max-Retries": "3", "X-Envoy-Retriable-Status-Codes": "503",
		"X-Envoy-Retriable-Header-Names":         "x-body-size",
		"X-Envoy-Upstream-Rq-Timeout-Ms":         "1",
		"X-Envoy-Upstream-Rq-Per-Try-Timeout-Ms": "1",
		"X-Envoy-Hedge-On-Per-Try-Timeout":       "true", "X-Envoy-Internal": "true", "X-Forwarded-For": "10.0.0.1",
		traffic.MarkHeader: "web chosen", traffic.UndeliveredHeader: "web chosen",
	}
	forged := "/?sleep=20ms&status=503&header=x-envoy-immediate-health-check-fail:true&header=" +
		traffic.UndeliveredHeader + ":web+chosen"
	n := 0
	for _, to := range []Call{gateway.Call(""), {URL: gateway.Address, Host: "plain"}, meshed[0].Call("")} {
		for _, path := range []string{"/?status=500", "/?status=503", "/drop", forged} {
			for _, http2 := range []bool{false, true} {
				if to.Host == "plain" && path == "/drop" {
					continue // with no Envoy before it, a dropped connection looks like a crash
				}
				n++
				answer := Call{
					URL: to.URL + path, Host: to.Host, Number: strconv.Itoa(n), Header: steering, HTTP2: http2,
				}.Do(t.Context())
				got := m.Ledger.Deliveries(strconv.Itoa(n))
				echo := answer.Header.Get(traffic.UndeliveredHeader)
				// A pod tells whoever sent a mark that the app took the request and gave no answer.
				unanswered := to.URL == meshed[0].Address && path == "/drop" && strings.HasSuffix(echo, " unanswered")
				if len(got) != 1 || answer.Status < 500 || answer.Status == 504 || (echo != "" && !unanswered) {
					t.Errorf("%s%s: delivered to %v, with %+v", to.Host, path, got, answer)
				}
				retries := gateway.EnvoyMetric("lameduck_retries_total")
				ejections := gateway.EnvoyMetric("lameduck_ejections_total")
				if retries != 0 || ejections != 0 {
					t.Fatalf("%s%s, http2=%t: %v retries and %v ejections", to.Host, path, http2, retries, ejections)
				}
			}
		}
	}
}

func TestTheAppSeesOnlyTheForwardedHeaders(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pod := lightPods(m, 1)[0]
	gateway := m.Gateway()
	for _, http2 := range []bool{false, true} {
		seen := func(call Call) (header http.Header) {
			call.HTTP2 = http2
			Check(t, json.Unmarshal([]byte(call.Want(t).Body), &header))
			return header
		}
		direct := seen(Call{URL: pod.AppAddress + "/seen"})
		through := seen(gateway.Call("/seen"))
		for name := range through {
			// Connection belongs to the last hop, and a new client's first request has that hop to itself.
			if direct[name] == nil && name != "Connection" && !strings.HasPrefix(name, "X-Forwarded-") {
				t.Errorf("the app saw %s", name)
			}
		}
		if !slices.Equal(direct["Protocol"], through["Protocol"]) {
			t.Errorf("%v arrived as %v", direct["Protocol"], through["Protocol"])
		}
	}
}

func TestAPodOfAnotherServiceAtADeadPodsAddress(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pods := lightPods(m, 2)
	link := NewRelay(t, m.Replicas[0].Address)
	gateway := m.Gateway("--controlplane", link.Address)
	load := gateway.Load(16, false)
	link.Stall(true)
	death := pods[0].Crash(true)

	stranger := pods[0]
	stranger.Name = "stranger"
	stranger.Recover(true, "--filter", "off", "--service", "api")
	ejections := gateway.EnvoyMetric("lameduck_ejections_total")
	Await(t, "the stranger to be tried", func() bool {
		return gateway.Metric("lameduck_ejections_total") >= ejections+2
	})
	load.WantNoLossBut(death)
	if seen := m.Ledger.Events("stranger", "got"); len(seen) > 0 {
		t.Errorf("the other Service's app saw %d requests", len(seen))
	}
}

func TestAPodLearnsItsServicesFromTheControlPlane(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pod := lightPods(m, 1)[0]
	marked := func(name string) Answer {
		return Call{URL: pod.Address, Header: map[string]string{traffic.MarkHeader: name + " secret"}}.Do(t.Context())
	}
	Await(t, "a call for another Service to be turned back", func() bool {
		return marked("api").Header.Get(traffic.UndeliveredHeader) == "api secret"
	})
	if !marked("web").OK() || !marked(traffic.AnyPod).OK() || marked("we").OK() {
		t.Error("want only its own Service, and calls by the ClusterIP, to pass")
	}
}

func TestAPodWhoseKernelTakesOurBytesIsNotCutOff(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pod := lightPods(m, 1)[0]
	call := m.Gateway("--dead-after", "2s").Call("/hold")
	call.HTTP2, call.Number = true, "post"
	held := pod.Hold(call)
	envoy := pod.Child("envoy")
	Freeze(t, pod.Command.Process.Pid)
	Freeze(t, envoy)
	time.Sleep(4 * time.Second) // as long without CPU as twice dead-after
	Check(t, syscall.Kill(envoy, syscall.SIGCONT))
	pod.Signal(syscall.SIGCONT)
	pod.Free()
	WantOK(t, held)
}

func TestAnAppThatAnswersNothingGetsNextToNoRequests(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pods := lightPods(m, 2)
	gateway := m.Gateway()
	Freeze(t, pods[0].App.Command.Process.Pid)
	var hung int64
	for range 100 {
		call := gateway.Call("/").Start(t)
		Await(t, "an answer, or the frozen app to have it", func() bool {
			if inside := pods[0].Status().Requests; inside != nil && *inside > hung {
				hung = *inside
				return true
			}
			return call.Done()
		})
	}
	if hung == 0 || hung > 4 {
		t.Errorf("%d of 100 requests went to it", hung)
	}
}

func TestDeadAfterWorksOverItsWholeRange(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pod := lightPods(m, 1)[0]
	for _, deadAfter := range []string{"2s", "270s", "24h", "720h"} {
		gateway := m.Gateway("--dead-after", deadAfter, "--pod-wait", "0s")
		gateway.AwaitPod(pod)
		for _, http2 := range []bool{false, true} {
			call := gateway.Call("/")
			call.HTTP2 = http2
			if answer := call.Do(t.Context()); !answer.OK() {
				t.Errorf("with %s: %+v", deadAfter, answer)
			}
		}
		gateway.Kill()
	}
}
