package kube

import (
	"os"
	"path/filepath"
	"testing"

	"k8s.io/client-go/kubernetes"

	"github.com/lameduck-mesh/lameduck/tests/harness"
)

func TestCallsThatAnyoneCanCauseLeaveTheBudgetOfDrainsAlone(t *testing.T) {
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	const text = "{current-context: c, contexts: [{name: c, context: {cluster: c}}], " +
		"clusters: [{name: c, cluster: {server: 'http://127.0.0.1:1'}}]}"
	harness.Check(t, os.WriteFile(kubeconfig, []byte(text), 0o600))
	clients := harness.Must(NewClients(kubeconfig))(t)
	spend := func(client kubernetes.Interface) (calls int) {
		for client.CoreV1().RESTClient().GetRateLimiter().TryAccept() {
			calls++
		}
		return calls
	}
	for i, client := range []kubernetes.Interface{clients.Webhook, clients.Tokens, clients.Main} {
		if calls := spend(client); calls < burst {
			t.Errorf("client %d has only %d calls left", i, calls)
		}
	}
}
