//go:build cluster

package cluster_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lameduck-mesh/lameduck/cli/overview"
	"github.com/lameduck-mesh/lameduck/internal/load"
	"github.com/lameduck-mesh/lameduck/internal/traffic"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

func TestServicesKeepTheirMeaning(t *testing.T) {
	t.Parallel()
	s := newSpace(t, "filter=off", "quiet-period=1s", "guard=1s")
	s.expose("db", func(db *corev1.Service) { db.Spec.ClusterIP = corev1.ClusterIPNone })
	s.apply(&appsv1.StatefulSet{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "StatefulSet"},
		ObjectMeta: metav1.ObjectMeta{Name: "db"},
		Spec: appsv1.StatefulSetSpec{
			ServiceName: "db", Replicas: new(int32(2)), PodManagementPolicy: appsv1.ParallelPodManagement,
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}}, Template: s.template("db"),
		},
	})
	like := func(name string, change func(*corev1.ServiceSpec)) service {
		return s.expose(name, func(other *corev1.Service) {
			other.Spec.Selector["app"] = "db"
			change(&other.Spec)
		})
	}
	usual := like("usual", func(*corev1.ServiceSpec) {})
	sticky := like("sticky", func(spec *corev1.ServiceSpec) { spec.SessionAffinity = corev1.ServiceAffinityClientIP })
	local := like("local", func(spec *corev1.ServiceSpec) {
		spec.InternalTrafficPolicy = new(corev1.ServiceInternalTrafficPolicyLocal)
	})
	near := like("near", func(spec *corev1.ServiceSpec) {
		spec.TrafficDistribution = new(corev1.ServiceTrafficDistributionPreferClose)
	})
	like("alias", func(spec *corev1.ServiceSpec) {
		spec.Type = corev1.ServiceTypeExternalName
		spec.ExternalName = "usual." + s.name + ".svc.cluster.local"
		spec.Selector = nil
	})
	from := s.run("client").network()
	pods := s.await("db", 2)
	// answers are the pods that 30 requests reach, on one connection where that stays open.
	answers := func(address string) map[string]bool {
		url := "http://" + address + "/?[1-30]"
		output, _ := from.Command("curl", "-s", "-m", "3", "--fail-early", "-w", " ", url).Output()
		names := map[string]bool{}
		for name := range strings.FieldsSeq(string(output)) {
			names[name] = true
		}
		return names
	}
	Await(t, "an ordinary Service, and its alias, to be balanced by request", func() bool {
		return len(answers(usual.address)) == 2 && len(answers("alias."+s.name+".svc.cluster.local")) == 2
	})
	// Kube-proxy picks a pod for each connection. Once the caller's Envoy knows the Service, it keeps to one.
	for _, special := range []service{sticky, local, near} {
		s.awaitAnswer(from.Dial, special.address)
		Await(t, special.Name+" to be routed by kube-proxy", func() bool { return len(answers(special.address)) == 1 })
	}
	var byKubeProxy []string
	for _, listed := range LameduckJSON[overview.Mesh](t, "status", "-n", s.name).Services {
		if listed.ByKubeProxy {
			byKubeProxy = append(byKubeProxy, listed.Name)
		}
	}
	if len(byKubeProxy) != 3 {
		t.Errorf("want three Services routed by kube-proxy; got %v", byKubeProxy)
	}

	byName := "db-0.db." + s.name + ".svc.cluster.local:8080"
	reachesOnlyIt := func() bool {
		got := answers(byName)
		if got["db-1"] {
			t.Fatal("another pod answered for db-0")
		}
		return got["db-0"]
	}
	Await(t, "db-0", reachesOnlyIt)
	pods[0].delete()
	s.await("db", 2, pods[0])
	Await(t, "db-0 at its new address", reachesOnlyIt)
}

func TestHTTPIsCarriedToAServiceThatKubeProxyRoutes(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*corev1.Service){
		"affinity": func(web *corev1.Service) { web.Spec.SessionAffinity = corev1.ServiceAffinityClientIP },
		"trafficDistribution": func(web *corev1.Service) {
			web.Spec.TrafficDistribution = new(corev1.ServiceTrafficDistributionPreferClose)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSpace(t, "filter=off")
			web := s.expose("web", change)
			s.deploy("web", 2)
			caller := s.run("client")
			pods := s.await("web", 2)
			caller.awaitCaptured(web.address)
			marks := caller.tap(traffic.MarkHeader)
			numbers := caller.tap(load.NumberHeader)
			calls := s.load(caller.dialer(), web.address)
			Await(t, "the mark", func() bool { return marks.isClear(s) })

			busy := s.ledger.Events("", "got")[0].Pod
			death := pods[slices.IndexFunc(pods, func(p *pod) bool { return p.Name == busy })].kill("app")
			s.ledger.Await(busy, "start", 2)
			s.await("web", 2)
			if caller.sidecar.EnvoyMetric("lameduck_retries_total") <= 0 {
				t.Error("no call to the dead app was retried")
			}

			s.setTLS("strict")
			for _, p := range pods {
				p.awaitStrict(1)
			}
			if numbers.isClear(s) {
				t.Error("under strict, something is sent in the clear")
			}
			calls.WantNoLossBut(death)
			s.wantNoMarkSeen()
		})
	}
}

// An app may close an idle connection just as it is used again. With no mesh, a new client never runs that risk.
func TestAPodsFirstCallGetsItsOwnConnectionToTheApp(t *testing.T) {
	t.Parallel()
	s := newSpace(t, "filter=off")
	web := s.expose("web")
	s.run("web")
	s.awaitAnswer(nil, web.address)
	caller := s.run("client")
	if seen := seenBy(t, caller.dialer(), web.address); seen.Get("Connection") != "close" {
		t.Errorf("the app saw %v", seen)
	}
	if caller.sidecar.EnvoyMetric("lameduck_fallbacks_total") == 0 {
		t.Error("the call did not go by the ClusterIP")
	}
}

func TestPortsCanBeLeftOutOfCapture(t *testing.T) {
	t.Parallel()
	s := newSpace(t, "filter=off")
	web := s.expose("web")
	skipped := s.expose("skipped")
	s.run("web")
	s.run("skipped", with("skip-inbound-ports=8080"))
	meshed := s.run("meshed")
	skipping := s.run("skipping", with("skip-outbound-ports=80"))

	s.awaitAnswer(meshed.dialer(), skipped.address)
	seen := seenBy(t, meshed.dialer(), skipped.address)
	if seen.Get("X-Forwarded-Proto") != "" || !strings.HasPrefix(seen.Get("Peer"), meshed.Status.PodIP+":") {
		t.Errorf("want neither sidecar in the way to a skipped port; the app saw %v", seen)
	}
	s.awaitAnswer(skipping.dialer(), web.address)
	meshed.awaitCaptured(web.address)
	if seen := seenBy(t, skipping.dialer(), web.address); seen.Get("X-Forwarded-For") == "" || skipping.calls() > 0 {
		t.Errorf("want only the called pod's sidecar in the way of a skipped call; the app saw %v", seen)
	}
}

func TestStreamsThatNeedTenSecondsMoreFinish(t *testing.T) {
	t.Parallel()
	// A last pod waits no longer than guard for its callers to drop it.
	s := newSpace(t, "callers=mesh", "guard=20s")
	web := s.expose("web")
	p := s.run("web")
	from := s.run("client", light).dialer()
	s.awaitAnswer(from, web.address)
	socket := dialWebSocket(t, from, web.address)
	events := Call{URL: web.address + "/events", Dial: from}.Start(t)
	p.sidecar.AwaitCounts(0, 2)

	p.delete()
	p.sidecar.AwaitHeld("streams", 10)
	Check(t, socket.Write(t.Context(), websocket.MessageText, []byte("last")))
	if _, echo, err := socket.Read(t.Context()); string(echo) != "last" {
		t.Errorf("got %q, %v", echo, err)
	}
	Check(t, socket.Close(websocket.StatusNormalClosure, ""))
	p.tell("/free")
	if text := WantOK(t, events).Body; !strings.Contains(text, "finished") {
		t.Errorf("got %q", text)
	}
	p.wantDrained("settle")
}

func TestASlowReaderOutlastsThePod(t *testing.T) {
	t.Parallel()
	const size = 100 << 10
	s := newSpace(t, "filter=off", "quiet-period=1s", "guard=1s")
	p := s.run("web")
	// With this little room, most of the answer waits in the pod's kernel.
	conn := Must(Narrow(4096)(t.Context(), "tcp", p.address))(t)
	defer conn.Close()
	fmt.Fprintf(conn, "GET /download?size=%d HTTP/1.1\r\nHost: a\r\n\r\n", size)
	response := Must(http.ReadResponse(bufio.NewReader(conn), nil))(t) //nolint:bodyclose // the connection is closed
	p.delete()
	s.ledger.Await("web", "exit", 1)
	time.Sleep(5 * time.Second) // the reader's own pause, for longer than a pod takes to go
	Check(t, conn.SetDeadline(time.Now().Add(20*time.Second)))
	if got, err := io.Copy(io.Discard, response.Body); got != size {
		t.Errorf("got %d bytes: %v", got, err)
	}
	p.awaitGone()
}

func TestNewRedisConnectionsAreAnsweredWhileAPodLeaves(t *testing.T) {
	t.Parallel()
	s := newSpace(t, "filter=off", "callers=mesh", "guard=1s", "quiet-period=4s")
	redis := s.expose("redis", func(redis *corev1.Service) {
		redis.Spec.Ports = []corev1.ServicePort{{Name: "redis", Port: 6379}}
	})
	s.deploy("redis", 2)
	from := s.run("client").network()
	pods := s.await("redis", 2)
	for _, p := range pods {
		server := p.network().Command("redis-server", "--protected-mode", "no", "--save", "", "--dbfilename", p.Name)
		Start(t, "Redis", server).AwaitLog("Ready to accept")
	}
	who := func() string {
		output, _ := from.Command("redis-cli", "-h", redis.Spec.ClusterIP, "config", "get", "dbfilename").Output()
		return strings.TrimSpace(strings.TrimPrefix(string(output), "dbfilename"))
	}
	Await(t, "the first pod", func() bool { return who() == pods[0].Name })
	// Its replacement would have no Redis.
	s.kubectl("annotate", "pod", pods[0].Name, corev1.PodDeletionCost+"=-1")
	s.kubectl("scale", "deployment/redis", "--replicas", "1")
	Await(t, "it to be gone", func() bool {
		// The test's Redis outlives the app, so an answer after the app's SIGTERM stands for a refusal.
		hadStopped := len(s.ledger.Events(pods[0].Name, "sigterm")) > 0
		if got := who(); got != pods[1].Name && (got != pods[0].Name || hadStopped) {
			t.Fatalf("a new connection reached %q", got)
		}
		return pods[0].gone()
	})
}

func dialWebSocket(t *testing.T, from Dialer, address string) *websocket.Conn {
	t.Helper()
	//nolint:bodyclose // the library does
	socket, _, err := websocket.Dial(t.Context(), "ws://"+address+"/socket", &websocket.DialOptions{
		HTTPClient: &http.Client{Transport: &http.Transport{DialContext: from}},
	})
	Check(t, err)
	return socket
}
