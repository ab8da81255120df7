//go:build cluster

package cluster_test

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

func TestTheLastOldPodWaitsForANewOneWithNoReadinessProbe(t *testing.T) {
	t.Parallel()
	noProbe := func(p *corev1.PodTemplateSpec) { app(p).ReadinessProbe = nil }
	for name, kind := range map[string]edit{"with lameduck": light, "the control": unmeshed} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSpace(t)
			s.deploy("web", 1, kind, noProbe)
			web := s.expose("web")
			from := s.run("client", kind).dialer()
			old := s.await("web", 1)[0]
			traffic := s.load(from, web.address)

			// The new pod is Ready, and so the old one is deleted, long before the new app listens.
			s.deploy("web", 1, kind, noProbe, flags("--delay", "12s"))
			next := s.await("web", 1, old)[0]
			listening := s.ledger.Await(next.Name, "start", 1).At
			s.ledger.Await(next.Name, "done", 1)
			stopped := s.ledger.Await(old.Name, "sigterm", 1).At
			if !old.meshed() {
				traffic.WantLoss()
				return
			}
			if stopped.Before(listening) {
				t.Errorf("the old app got SIGTERM %v before the new one listened", listening.Sub(stopped))
			}
			traffic.WantNoLoss()
			old.wantDrained("guard")
		})
	}
}

func TestAnIdleMeshedClientDoesNotHoldRedis(t *testing.T) {
	t.Parallel()
	redis := redisWithAnIdleClient(t, light)
	log := redis.followLog()
	redis.delete()
	// A pod that waits out stream-wait, 30 s, also ends on guard.
	if release := log.awaitRelease(); release.reason != drain.Guard || release.seconds > 15 {
		t.Errorf("want a release on guard, with no wait for the connection; got %+v", release)
	}
}

func TestAnIdleUnmeshedClientHoldsRedis(t *testing.T) {
	t.Parallel()
	redis := redisWithAnIdleClient(t, unmeshed)
	redis.delete()
	redis.sidecar.AwaitStatus("a drain that lasts for several guards", func(s statusapi.Status) bool {
		if s.State == statusapi.Released {
			t.Fatalf("released while the client is connected: %+v", *s.Drain)
		}
		return s.Drain != nil && s.Drain.Unrouted && s.Drain.Seconds > 8
	})
}

// redisWithAnIdleClient runs Redis in the two pods of a Service. It connects a client, which makes one query and
// stays, and returns the pod that it reached.
func redisWithAnIdleClient(t *testing.T, kind edit) *pod {
	t.Helper()
	s := newSpace(t, "filter=off")
	redis := s.expose("redis", func(redis *corev1.Service) {
		redis.Spec.Ports = []corev1.ServicePort{{Name: "redis", Port: 6379}}
	})
	s.deploy("redis", 2)
	from := s.run("client", kind).dialer()
	pods := map[string]*pod{}
	for _, p := range s.await("redis", 2) {
		pods[p.Name] = p
		server := p.network().Command("redis-server", "--protected-mode", "no", "--save", "", "--dbfilename", p.Name)
		Start(t, "Redis", server).AwaitLog("Ready to accept")
	}
	var reached *pod
	Await(t, "an answer from Redis", func() bool {
		conn, err := from(t.Context(), "tcp", redis.address)
		if err != nil {
			return false
		}
		t.Cleanup(func() { conn.Close() })
		reached = pods[redisFileName(conn)]
		return reached != nil
	})
	return reached
}

// redisFileName asks Redis for its dbfilename. It is empty if there is no answer.
func redisFileName(conn net.Conn) string {
	_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
	fmt.Fprint(conn, "CONFIG GET dbfilename\r\n")
	// The answer is the length of a list, and then the length and text of the name and of the value.
	reader := bufio.NewReader(conn)
	var line string
	for range 5 {
		line, _ = reader.ReadString('\n')
	}
	return strings.TrimSpace(line)
}
