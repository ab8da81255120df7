//go:build cluster

package cluster_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-mesh/lameduck/internal/drain"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// bridge is the address from which pods see the node's own connections.
const bridge = "10.244.0.1"

// roll replaces two pods, and wants each that had a sidecar released on its caller's acknowledgement.
func roll(s *space, old []*pod, edits ...edit) {
	s.t.Helper()
	var logs []sidecarLog
	for _, p := range old {
		if p.meshed() {
			logs = append(logs, p.followLog())
		}
	}
	s.deploy("web", 2, edits...)
	s.await("web", 2, old...)
	for _, log := range logs {
		got := log.awaitRelease()
		s.t.Logf("released after %.1f s", got.seconds)
		if got.reason != drain.Guard {
			s.t.Errorf("want a release on guard; got %+v", got)
		}
	}
}

func TestTraefikInIngressMode(t *testing.T) {
	t.Parallel()
	s := newSpace(t, "tls=strict")
	controller := startTraefik(t, 2, with("mode=ingress", "quiet-period=5s"), flags(
		// A change in another test's namespace would restart its round robin.
		"--providers.kubernetesingress.namespaces="+s.name,
		// Clients must reconnect during the quiet period, since Traefik closes their connections on SIGTERM.
		"--entrypoints.web.transport.keepalivemaxtime=1s",
	))
	s.expose("web")
	s.expose("sticky", func(sticky *corev1.Service) {
		sticky.Spec.Selector["app"] = "web"
		sticky.Annotations = map[string]string{"traefik.ingress.kubernetes.io/service.sticky.cookie": "true"}
	})
	s.route(s.name, "web")
	s.route("sticky."+s.name, "sticky")
	s.deploy("web", 2, light)
	pods := s.await("web", 2)
	answers := func(host string, header map[string]string, count int) map[string]int {
		by := map[string]int{}
		for range count {
			by[Call{URL: controller.pods[0].address, Host: host, Header: header}.Do(t.Context()).Body]++
		}
		return by
	}
	for _, p := range controller.pods {
		for _, host := range []string{s.name, "sticky." + s.name} {
			Await(t, "the Ingress", func() bool { return Call{URL: p.address, Host: host}.Do(t.Context()).OK() })
		}
	}

	var seen http.Header
	Check(t, json.Unmarshal([]byte(Call{URL: controller.pods[0].address + "/seen", Host: s.name}.Want(t).Body), &seen))
	if client, _, _ := strings.Cut(seen.Get("X-Forwarded-For"), ","); client != bridge {
		t.Errorf("the app saw the client as %q", client)
	}

	first := Call{URL: controller.pods[0].address, Host: "sticky." + s.name}.Want(t)
	cookie, _, _ := strings.Cut(first.Header.Get("Set-Cookie"), ";")
	if by := answers("sticky."+s.name, map[string]string{"Cookie": cookie}, 20); by[first.Body] != 20 {
		t.Errorf("a session with %s went to %v", first.Body, by)
	}

	controller.addRoutes(fmt.Sprintf(`http:
  routers: {weighted: {rule: 'Host("weighted")', service: weighted}}
  services:
    weighted:
      loadBalancer: {passHostHeader: false, servers: [{url: "http://%s", weight: 4}, {url: "http://%s", weight: 1}]}
`, pods[0].address, pods[1].address))
	Await(t, "the weighted route", func() bool { return answers("weighted", nil, 5)[pods[1].Name] > 0 })
	// The Host is the pod that Traefik chose. Its counts are not exact, since each reload restarts its round robin.
	chosen := map[string]int{}
	for range 40 {
		chosen[Call{URL: controller.pods[0].address + "/host", Host: "weighted"}.Want(t).Body]++
	}
	heavy, slight := chosen[pods[0].Name+" "+pods[0].address], chosen[pods[1].Name+" "+pods[1].address]
	if heavy+slight != 40 || slight == 0 || heavy < 2*slight {
		t.Errorf("want each call at the pod that weights of 4 and 1 chose; got %v", chosen)
	}

	traffic := s.load(controller.dial, s.name)
	roll(s, pods, light)
	controller.pods[0].delete()
	controller.pods[0].awaitGone()
	traffic.WantNoLoss()
	WantText(t, controller.awaitEvent(controller.pods[0].Name, "Drained"), "on quiet-period", "are not counted")
}

// The app dies with no request inside, so with no mesh Traefik loses none. The operations matrix has a busy app die.
func TestTraefikWithRetriesLosesNothingToACrash(t *testing.T) {
	t.Parallel()
	controller := startTraefik(t, 1, unmeshed)
	for name, kind := range map[string]edit{"with lameduck": light, "the control": unmeshed} {
		t.Run(name, func(t *testing.T) {
			s := newSpace(t)
			s.expose("web")
			s.routeWithRetries(s.name, "web")
			s.deploy("web", 2, kind, probedAtTheRoot)
			doomed := s.await("web", 2)[0]
			if doomed.meshed() {
				doomed.awaitPeer()
			}
			s.awaitAnswer(controller.dial, s.name)
			sent := 0
			// burst is several GETs and POSTs at once. It returns the pods that answered.
			burst := func() map[string]bool {
				answered := map[string]bool{}
				var calls []*Pending[Answer]
				for range 4 {
					sent++
					get := Call{URL: s.name + "/?sleep=20ms", Dial: controller.dial}
					post := get
					post.Number = strconv.Itoa(sent)
					calls = append(calls, get.Start(t), post.Start(t))
				}
				for _, call := range calls {
					answered[WantOK(t, call).Body] = true
				}
				return answered
			}
			// Traefik takes in changes every 2 s, so it may at first know only the doomed pod.
			Await(t, "Traefik to have connections to both pods", func() bool { return len(burst()) == 2 })
			network := doomed.network()
			doomed.kill("app")
			Await(t, "the kernel to close the app's sockets", func() bool {
				return network.Output("ss", "-Htn", "state", "established", "sport", ":8080") == ""
			})
			// Traefik does not retry a request that it has written to a connection whose close it had yet to read.
			Await(t, "Traefik to close its ends", func() bool {
				return NetworkOf(t, controller.pods[0].pid("traefik")).
					Output("ss", "-Htn", "state", "close-wait", "dst", doomed.address) == ""
			})
			Await(t, "the app to answer again", func() bool { return burst()[doomed.Name] })
		})
	}
}

func TestLongNginxWithAListOfPodsThatIsNeverUpdated(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]edit{"in ingress mode": with("mode=ingress"), "the control": unmeshed} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSpace(t, "filter=off")
			s.expose("web")
			web := light
			if name == "the control" {
				web = unmeshed
			}
			s.deploy("web", 2, web)
			proxy := s.run("nginx", edit)
			pods := s.await("web", 2)
			dir := t.TempDir()
			config := fmt.Sprintf(`daemon off; master_process off; pid nginx.pid; events {}
				http { access_log off; upstream web { server %s; server %s; }
				server { listen 81; proxy_connect_timeout 2s; location / { proxy_pass http://web; } } }`,
				pods[0].address, pods[1].address)
			Check(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(config), 0o600))
			Start(t, "nginx", proxy.network().Command("nginx", "-p", dir, "-c", "nginx.conf", "-e", "stderr"))

			traffic := s.load(nil, proxy.Status.PodIP+":81")
			if name == "the control" {
				pods[0].delete()
				Await(t, "the control to lose a request", func() bool { return len(traffic.Lost()) > 0 })
				return
			}
			roll(s, pods, web)
			traffic.WantNoLoss()
		})
	}
}

func TestWhyNamesIngressModeForAMeshedCallerThatDialsPods(t *testing.T) {
	t.Parallel()
	s := newSpace(t, "filter=off")
	s.apply(s.podObject("web"))
	caller := s.run("proxy")
	web := s.await("web", 1)[0]
	Call{URL: web.address, Dial: caller.dialer()}.Want(t)
	inside := web.dialer()
	Await(t, "the caller to be sampled", func() bool { return len(askWhy(t, inside).Outside) > 0 })
	web.delete()
	web.sidecar.AwaitHeld("quiet-period", 0)
	text := web.wantWhy("outside")
	WantText(t, text, s.name+"/proxy, which has a sidecar", "lameduck.dev/mode: ingress")
	if strings.Contains(text, "Give those callers a sidecar") {
		t.Errorf("it tells the caller to get what it has:\n%s", text)
	}
}

// A pod with no peer is called with no mark, so nothing but the look-up's metadata asks for TLS.
func TestAControllersFirstCallToALoneStrictPodIsInTLS(t *testing.T) {
	t.Parallel()
	s := newSpace(t, "filter=off", "tls=strict")
	web := s.expose("web")
	p := s.run("web")
	controller := s.run("controller", with("mode=ingress")).dialer()
	s.awaitAnswer(controller, web.address)
	Call{URL: p.address, Dial: controller}.Want(t)
}

// Go's HTTP client, which Traefik uses, dials connections that it leaves unused for a time.
func TestAControllersSpareConnectionIsAMeshCall(t *testing.T) {
	t.Parallel()
	s := newSpace(t, "filter=off", "tls=strict")
	web := s.expose("web")
	p := s.run("web")
	controller := s.run("controller", with("mode=ingress")).dialer()
	s.awaitAnswer(controller, web.address)
	spare := Must(controller(t.Context(), "tcp", p.address))(t)
	defer spare.Close()
	Call{URL: p.address, Dial: controller}.Want(t)
	time.Sleep(2 * time.Second) // the silence is what is tested
	Call{URL: p.address, Dial: func(context.Context, string, string) (net.Conn, error) { return spare, nil }}.Want(t)
}
