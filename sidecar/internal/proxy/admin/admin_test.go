package admin

import (
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/lameduck-mesh/lameduck/envoy"
)

// answering returns a client of an admin interface that always gives the same answer.
func answering(t *testing.T, status int, body string) *Client {
	t.Helper()
	t.Chdir(t.TempDir()) // the whole path may be too long for a socket
	const dir envoy.Dir = "."
	socket, err := new(net.ListenConfig).Listen(t.Context(), "unix", dir.Admin())
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}))
	server.Listener.Close()
	server.Listener = socket
	server.Start()
	t.Cleanup(server.Close)
	return New(dir)
}

func TestAnErrorStatusIsAnError(t *testing.T) {
	client := answering(t, http.StatusInternalServerError, "")
	if client.Post(t.Context(), "/healthcheck/fail") == nil {
		t.Error("the command counts as done")
	}
	if _, err := client.Stats(t.Context()); err == nil {
		t.Error("the stats count as all zero")
	}
}

func TestStatsAreTheLinesWithANumber(t *testing.T) {
	client := answering(t, http.StatusOK, "a.b: 3\nversion: \"x\"\ntime: P0(nan,1) P25(nan,2)\nc: 0\n")
	got, err := client.Stats(t.Context())
	if err != nil || !maps.Equal(got, Stats{"a.b": 3, "c": 0}) {
		t.Errorf("got %v, %v", got, err)
	}
}
