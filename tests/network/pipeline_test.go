//go:build network

package network_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/lameduck-mesh/lameduck/tests/harness"
	"github.com/lameduck-mesh/lameduck/tests/wire"
)

// Envoy's defence against unread answers cannot be turned off. The client must be able to send the rest again.
func TestAnUnreadPipelineEndsBetweenRequestsUnlessItsPortIsTCP(t *testing.T) {
	t.Parallel()
	const requests = 4000
	plain := newNetPod(t)
	meshed := newNetPod(t).mesh(wirePorts())
	for name, test := range map[string]struct {
		server *netPod
		port   int
		whole  bool
	}{
		"no mesh": {plain, wire.HTTPPort(wire.Named), true},
		"HTTP":    {meshed, wire.HTTPPort(wire.Named), false},
		"TCP":     {meshed, wire.TCPPort(wire.Named, 0), true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var served atomic.Int64
			app := &http.Server{ReadHeaderTimeout: time.Minute}
			app.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				served.Add(1)
				_, _ = w.Write(make([]byte, 8000)) // the client counts what arrives
			})
			go app.Serve(test.server.listen(test.port)) //nolint:errcheck // it ends with Close
			defer app.Close()

			conn := Must(new(net.Dialer).DialContext(t.Context(), "tcp", test.server.at(ipv4, test.port)))(t)
			defer conn.Close()
			go fmt.Fprint(conn, strings.Repeat("GET / HTTP/1.1\r\nHost: web\r\n\r\n", requests))
			Await(t, "the answers to back up", func() bool {
				before := served.Load()
				time.Sleep(2 * time.Second)
				return before > 0 && served.Load() == before
			})
			answers := readAnswers(conn, requests)
			if (answers == requests) != test.whole || int64(answers) != served.Load() {
				t.Errorf("of %d requests, the app answered %d, and %d arrived whole", requests, served.Load(), answers)
			}
		})
	}
}

// readAnswers counts the whole answers on a connection, up to a limit.
func readAnswers(conn net.Conn, limit int) int {
	reader := bufio.NewReader(conn)
	for n := range limit {
		response, err := http.ReadResponse(reader, nil)
		if err == nil {
			_, err = io.Copy(io.Discard, response.Body)
			response.Body.Close()
		}
		if err != nil {
			return n
		}
	}
	return limit
}
