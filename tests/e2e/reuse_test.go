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
	"testing"
	"time"

	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// earlierRequests sends a request, and returns how many the app had already had on the connection that carried it.
func earlierRequests(t *testing.T, conn net.Conn) int {
	t.Helper()
	Must(fmt.Fprint(conn, "POST /earlier HTTP/1.1\r\nHost: web\r\nContent-Length: 0\r\n\r\n"))(t)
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
	kept := connect(t, gateway.Address)
	for range 20 {
		// A call that is sent to this dead pod is retried by the slow path.
		dead := m.NewPod()
		m.List(pod, dead)
		gateway.AwaitPod(dead)
		ejections := gateway.Metric("lameduck_ejections_total")
		Await(t, "a retry", func() bool {
			if earlierRequests(t, connect(t, gateway.Address)) > 0 {
				t.Fatal("a new connection's request was sent on an old one")
			}
			return gateway.Metric("lameduck_ejections_total") > ejections
		})
		// This leaves an idle connection to the app for the next retry to take.
		earlierRequests(t, kept)
	}
}
