package e2e_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

func servicesFile(endpoint string) []byte {
	return []byte("services:\n  - name: web\n    endpoints:\n      - " + endpoint + "\n")
}

func awaitAnswer(t *testing.T, gateway *Gateway, body string) {
	t.Helper()
	Await(t, "an answer from "+body, func() bool { return gateway.Call("/").Do(t.Context()).Body == body })
}

func TestEveryKindOfChangeToTheFileTakesEffect(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	gateway := m.Gateway()
	dir := filepath.Dir(m.File)
	link := func(target, name string) {
		Check(t, os.Symlink(target, filepath.Join(dir, "new-link")))
		Check(t, os.Rename(filepath.Join(dir, "new-link"), name))
	}
	swap := func(text []byte) {
		version := t.TempDir()
		Check(t, os.WriteFile(filepath.Join(version, "services.yaml"), text, 0o600))
		link(version, filepath.Join(dir, "..data"))
	}
	for _, write := range []func([]byte){
		func(text []byte) { Check(t, os.WriteFile(m.File, text, 0o600)) },
		func(text []byte) {
			Check(t, os.WriteFile(m.File+".new", text, 0o600))
			Check(t, os.Rename(m.File+".new", m.File))
		},
		func(text []byte) {
			swap(text)
			link("..data/services.yaml", m.File)
		},
		swap,
		func(text []byte) { swap([]byte("\ufeff" + strings.ReplaceAll(string(text), "\n", "\r\n"))) },
	} {
		pod := m.PlainPod()
		write(servicesFile(pod.Address))
		awaitAnswer(t, gateway, pod.Name)
	}

	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "six")
	}))
	server.Listener.Close()
	server.Listener = Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "[::1]:0"))(t)
	server.Start()
	defer server.Close()
	swap(servicesFile(server.Listener.Addr().String()))
	awaitAnswer(t, gateway, "six")

	swap([]byte("services: []\n"))
	awaitAnswer(t, gateway, "no Service has this Host\n")
}

func TestABadFileLeavesTheLastGoodStateServing(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pod := m.PlainPod()
	gateway := m.Gateway()
	replica := m.Replicas[0]
	good := servicesFile(pod.Address)
	Check(t, os.WriteFile(m.File, good, 0o600))
	awaitAnswer(t, gateway, pod.Name)
	load := gateway.Load(4, false)
	for text, want := range map[string]string{
		"":                                   "line 1: the file is empty",
		"services:\n  - name: web\n\tbroken": "must be YAML",
		"services:\n  - name: web\n    endpoints:\n":   "line 3: endpoints must be a list",
		string(good[:len(good)-3]):                     "line 4: the file stops in the middle",
		"services:\n  - name: web\n    endpoint: []\n": `line 3: unknown key \"endpoint\"`,
	} {
		Check(t, os.WriteFile(m.File, []byte(text), 0o600))
		replica.AwaitLog(want)
		load.Flow()
	}

	// A slow writer has so far written what would be a good file with no endpoints for "web".
	slow := Must(os.Create(m.File))(t)
	fmt.Fprint(slow, "services:\n  - name: api\n    endpoints: []\n")
	replica.AwaitLog("still open for writing")
	fmt.Fprint(slow, strings.TrimPrefix(string(good), "services:\n"))
	Check(t, slow.Close())
	Await(t, "the whole file", func() bool {
		status := replica.Status()
		return status.Problem == "" && len(status.Services) == 2
	})

	Check(t, os.Remove(m.File))
	replica.AwaitLog("no such file")
	load.WantNoLoss()
}
