package e2e_test

import (
	"encoding/json"
	"net/http"
	"testing"

	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

func TestAConnectionThatWasAuthenticatedIsNeverShared(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	lightPods(m, 1)
	gateway := m.Gateway("--workers", "1")
	// isShared has two clients take turns, and reports whether the app saw both on one connection.
	isShared := func(authorization string) bool {
		usedBy := map[string]int{}
		var clients [2]http.Client
		for n := range 40 {
			client := &clients[n%2]
			if client.Transport == nil {
				client.Transport = &http.Transport{}
			}
			url := "http://" + gateway.Address + "/seen"
			request := Must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))(t)
			request.Host = "web"
			request.Header.Set("Authorization", authorization)
			response, err := client.Do(request)
			Check(t, err)
			var seen http.Header
			Check(t, json.NewDecoder(response.Body).Decode(&seen))
			response.Body.Close()
			if other, isUsed := usedBy[seen.Get("Peer")]; isUsed && other != n%2 {
				return true
			}
			usedBy[seen.Get("Peer")] = n % 2
		}
		return false
	}
	Await(t, "the control to share a connection", func() bool { return isShared("Bearer abc") })
	for _, scheme := range []string{"NTLM abc", "Negotiate abc", "ntlm abc"} {
		for range 10 {
			if isShared(scheme) {
				t.Fatalf("two clients shared a connection under %q", scheme)
			}
		}
	}
}

func TestAHandshakeOnANewConnectionStaysOnOneToTheApp(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	alone := lightPods(m, 1)[0]
	other := NewMesh(t)
	withPeer := other.Pod("--filter", "off")
	other.AddPeerOf(withPeer)
	for _, address := range []string{m.Gateway().Address, alone.Address, withPeer.Address} {
		// A stalled handshake loses its idle connection to the app, and a client would then begin again.
		Await(t, address+" to keep a handshake together", func() bool {
			conn := connect(t, address)
			defer conn.Close()
			earlierRequests(t, conn, "Authorization: NTLM negotiate")
			return earlierRequests(t, conn, "Authorization: NTLM authenticate") == 1
		})
	}
}
