package e2e_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"testing"

	"github.com/lameduck-mesh/lameduck/internal/traffic"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// A caller that is reset while it sends may never read the turn-back that came first.
func TestACallerThatIsStillSendingIsTurnedBackAndNotReset(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		filter, calls string
		prepare       func(*Mesh, *Pod)
	}{
		"by the gate":          {"off", "web", release},
		"by the filter's gate": {"on", "web", release},
		"with the app dead":    {"off", "web", killApp},
		"by another pod":       {"off", "api", func(*Mesh, *Pod) {}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := NewMesh(t)
			pod := m.Pod(quickly("--filter", c.filter, "--service", "web")...)
			c.prepare(m, pod)
			conn := Must(new(net.Dialer).DialContext(t.Context(), "tcp", pod.Address))(t)
			defer conn.Close()
			const head = "POST / HTTP/1.1\r\nHost: web\r\nContent-Length: 50000\r\n%s: %s secret\r\n\r\n"
			fmt.Fprintf(conn, head, traffic.MarkHeader, c.calls)
			answer := Must(http.ReadResponse(bufio.NewReader(conn), nil))(t) //nolint:bodyclose // on the next line
			defer answer.Body.Close()
			if answer.Header.Get(traffic.UndeliveredHeader) == "" {
				t.Fatalf("want a turn-back, got %+v", answer)
			}
			// Once this has come, a pod that closed after its answer has reset the connection.
			Must(answer.Body.Read(make([]byte, 1)))(t)
			for range 100 {
				Must(conn.Write(make([]byte, 100)))(t)
			}
		})
	}
}

func killApp(m *Mesh, pod *Pod) {
	m.List(pod) // a pod that is in no Service would close the connection
	pod.App.Kill()
}

func release(_ *Mesh, pod *Pod) {
	pod.Hook()
	pod.AwaitState("released")
}
