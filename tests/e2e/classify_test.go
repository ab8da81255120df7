package e2e_test

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	"github.com/lameduck-mesh/lameduck/internal/traffic"
	"github.com/lameduck-mesh/lameduck/internal/traffic/traffictest"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// The unit test of package traffic feeds the same table to the filter's rules.
func TestEnvoyClassifiesByTheSharedTable(t *testing.T) {
	t.Parallel()
	pod := NewMesh(t).NewPod()
	arrived := serveWithoutAnswering(t, pod.AppAddress)
	rules := traffictest.Rules()
	pod.StartSidecar(
		"--filter", "off",
		"--scrape-agents", strings.Join(rules.ScrapeAgents, ","),
		"--probe-agents", strings.Join(rules.ProbeAgents, ","),
		"--stream-paths", strings.Join(rules.StreamPaths, ","),
	)
	type counts struct{ requests, streams int64 }
	countsOf := map[traffic.Kind]counts{traffic.Request: {requests: 1}, traffic.Stream: {streams: 1}, traffic.Probe: {}}

	for i, c := range traffictest.Cases() {
		conn := connect(t, pod.Address)
		fmt.Fprint(conn, rawRequest(c))
		// Envoy counts a request before it forwards it, so the counts are final once the app has it.
		Await(t, "the app to get "+c.Name, func() bool { return arrived.Load() == int64(i+1) })
		status := pod.AwaitStatus("a count", func(s statusapi.Status) bool { return s.Requests != nil })
		if got := (counts{*status.Requests, *status.Streams}); got != countsOf[c.Want] {
			t.Errorf("%s: got %+v, want %+v", c.Name, got, countsOf[c.Want])
		}
		conn.Close()
		pod.AwaitCounts(0, 0)
	}
}

// serveWithoutAnswering runs an app that holds every request until its client leaves. It returns their number.
func serveWithoutAnswering(t *testing.T, address string) *atomic.Int64 {
	t.Helper()
	var arrived atomic.Int64
	hold := func(_ http.ResponseWriter, r *http.Request) {
		arrived.Add(1)
		<-r.Context().Done()
	}
	server := &http.Server{Handler: http.HandlerFunc(hold), ReadHeaderTimeout: Patience}
	socket := Must(new(net.ListenConfig).Listen(t.Context(), "tcp", address))(t)
	go server.Serve(socket) //nolint:errcheck // it ends with Close
	t.Cleanup(func() { server.Close() })
	return &arrived
}

// rawRequest writes a case as HTTP/1.1, with none of the headers that a client library would add.
func rawRequest(c traffictest.Case) string {
	text := c.Method + " " + cmp.Or(c.Path, "web:80") + " HTTP/1.1\r\nhost: web:80\r\n"
	for name, value := range c.Header {
		text += name + ": " + value + "\r\n"
	}
	return text + "\r\n"
}
