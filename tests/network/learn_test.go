//go:build network

package network_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"regexp"
	"testing"

	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

func TestAPortThatAnswersHTTPIsLearned(t *testing.T) {
	t.Parallel()
	client, server := newNetPod(t), newNetPod(t).mesh(nil)
	port := 9000
	// Timestamps move the data within a packet.
	for _, timestamps := range []int{1, 0} {
		client.shell("echo %d >/proc/sys/net/ipv4/tcp_timestamps", timestamps)
		for _, f := range families {
			for _, http2 := range []bool{false, true} {
				port++
				server.serveHTTP(port)
				call := Call{URL: server.service(f, port), HTTP2: http2, Dial: client.Dial}
				first := call.Want(t).Body
				server.awaitCarrier(port, statusapi.ByEnvoy)
				if next := call.Want(t).Body; first != client.ips[f] || next != server.ips[f] {
					t.Errorf("%s, HTTP/2 %t: the app was called from %s, and then from %s", f, http2, first, next)
				}
			}
		}
	}
}

func TestAConnectionFromBeforeItsPortWasLearnedStaysUntouchedAndIsReported(t *testing.T) {
	t.Parallel()
	inBothFamilies(t, func(t *testing.T, f family) {
		client, server := newNetPod(t), newNetPod(t).mesh(webPort(), quickDrain...)
		for _, port := range []int{8080, 9000} {
			server.serveHTTP(port)
		}
		client.connect(server.service(f, 8080)).seenAs() // the control, which Envoy carries
		old := client.connect(server.service(f, 9000))
		old.seenAs()
		server.awaitCarrier(9000, statusapi.ByEnvoy)
		if from := old.seenAs(); from != client.ips[f] {
			t.Errorf("the old connection came from %s", from)
		}
		Await(t, "/status to count it", func() bool { return server.port(9000).Untouched == 1 })

		WantOK(t, server.hook().Hook())
		server.end()
		if !regexp.MustCompile(`untouched_http_ports\W+9000\]`).MatchString(server.sidecar.Log()) {
			t.Error("the exit report does not name the port")
		}
	})
}

const mongoHint = "HTTP/1.0 200 OK\r\nConnection: close\r\nContent-Type: text/plain\r\n\r\n"

func TestWhatOnlyLooksLikeHTTPIsNotLearned(t *testing.T) {
	t.Parallel()
	const (
		ok      = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
		preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"
		control = "the control"
	)
	// The client and the server take turns.
	conversations := map[string][]string{
		control:                    {aRequest, ok},
		"a client alone":           {aRequest},
		"an HTTP/2 client alone":   {preface},
		"a client that answers":    {aRequest, "", ok},
		"an echo":                  {aRequest, aRequest, ok, ok},
		"an echo of HTTP/2":        {preface, preface},
		"a forward proxy":          {"GET http://web/x HTTP/1.1\r\nHost: web\r\n\r\n", ok},
		"MongoDB's hint":           {aRequest, mongoHint},
		"a proxy's demand":         {aRequest, "HTTP/1.1 407 Proxy Authentication Required\r\n\r\n"},
		"a tunnel":                 {"CONNECT web:80 HTTP/1.1\r\n\r\n", "HTTP/1.1 200 OK\r\n\r\n", aRequest, ok},
		"Redis' inline command":    {"GET /x\r\n", "$-1\r\n"},
		"an answer kept in Redis":  {"GET /x\r\n", fmt.Sprintf("$%d\r\n%s\r\n", len(ok), ok)},
		"a server that goes first": {"", "220 mail ESMTP\r\n", aRequest, ok},
	}
	client, server := newNetPod(t), newNetPod(t).mesh(nil)
	ports := map[int]string{}
	newPort := func(name string) int {
		port := 9000 + len(ports)
		ports[port] = name
		return port
	}
	for _, f := range families {
		for name, turns := range conversations {
			port := newPort(name)
			listener := server.listen(port)
			speaker := client.connect(server.service(f, port))
			hearer := accept(t, listener)
			for _, text := range turns {
				speaker.tell(hearer, text)
				speaker, hearer = hearer, speaker
			}
		}

		port := newPort("a TLS port")
		secure := &httptest.Server{Listener: server.listen(port), Config: &http.Server{
			ReadHeaderTimeout: Patience, ErrorLog: log.New(io.Discard, "", 0),
		}}
		secure.StartTLS()
		defer secure.Close()
		conn := client.connect(server.service(f, port))
		conn.send(aRequest)
		conn.expect("HTTP/1.0 400")
	}

	for port, name := range ports {
		// The rules have decided by the time that the bytes arrive.
		if got := server.setHas("learned_ports", port); got != (name == control) {
			t.Errorf("%s on port %d is learned: %t", name, port, got)
		}
		if name == control {
			server.awaitCarrier(port, statusapi.ByEnvoy)
		}
	}
	for port, name := range ports {
		if name != control {
			server.awaitCarrier(port, statusapi.ByKernel)
		}
	}
}
