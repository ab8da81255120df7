package e2e_test

// An app may close an idle connection just as it is used again. With no mesh, only a client that keeps its connection
// runs that risk.

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// earlierRequests sends a request, and returns how many the app had already had on the connection that carried it.
func earlierRequests(t *testing.T, conn net.Conn, headers ...string) int {
	t.Helper()
	head := append([]string{"POST /earlier HTTP/1.1", "Host: web", "Content-Length: 0"}, headers...)
	Must(fmt.Fprint(conn, strings.Join(head, "\r\n"), "\r\n\r\n"))(t)
	response := Must(http.ReadResponse(bufio.NewReader(conn), nil))(t) //nolint:bodyclose // closed below
	defer response.Body.Close()
	return Must(strconv.Atoi(string(Must(io.ReadAll(response.Body))(t))))(t)
}

func TestAClientsNewConnectionGetsANewOneToTheApp(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pod := lightPods(m, 1)[0]
	for _, address := range []string{m.Gateway().Address, pod.Address} {
		// A client far away is slow with its first request, and so is one that connects ahead of need.
		for _, pause := range []time.Duration{0, 200 * time.Millisecond} {
			var conns []net.Conn
			for range 20 {
				conns = append(conns, connect(t, address))
			}
			time.Sleep(pause)
			for _, conn := range conns {
				if earlierRequests(t, conn) > 0 {
					t.Fatalf("%s sent a new connection's request on an old one, after a pause of %s", address, pause)
				}
			}
		}
		kept := connect(t, address)
		Await(t, "a client that keeps its connection to share the app's", func() bool {
			return earlierRequests(t, kept) > 0
		})
	}
}

func TestARetriedCallFromANewConnectionGetsANewOneToTheApp(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pod := lightPods(m, 1)[0]
	gateway := m.Gateway("--workers", "1")
	// Retries share connections, so it takes several in quick succession to find one that is idle.
	for range 20 {
		dead := m.NewPod()
		m.List(pod, dead)
		gateway.AwaitPod(dead)
		ejections := gateway.EnvoyMetric("lameduck_ejections_total")
		Await(t, "a call to be retried", func() bool {
			if earlierRequests(t, connect(t, gateway.Address)) > 0 {
				t.Fatal("a new connection's request was sent on an old one")
			}
			return gateway.EnvoyMetric("lameduck_ejections_total") > ejections
		})
	}
}
