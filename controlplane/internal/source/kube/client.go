package kube

import (
	"fmt"
	"net"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/connrotation"

	"github.com/lameduck-mesh/lameduck/internal/version"
)

// Each client's budget. Each connecting pod costs a call, and each leaving one a few. The default of 5 a second would
// hold up drains.
const (
	callsPerSecond = 500
	burst          = 1000
)

// Clients share their connections to the API server, and each has its own budget of calls. Anyone who reaches the
// control plane can cause calls by Webhook and Tokens, and those must not hold up watches or drains.
type Clients struct {
	Main, Webhook, Tokens kubernetes.Interface
	// CloseConnections closes those that are open.
	CloseConnections func()
}

// NewClients makes no call yet. Kubeconfig is empty inside the cluster.
func NewClients(kubeconfig string) (Clients, error) {
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return Clients{}, fmt.Errorf("finding the cluster (see --kubeconfig): %w", err)
	}
	dialer := connrotation.NewDialer((&net.Dialer{Timeout: 10 * time.Second}).DialContext)
	config.Dial = dialer.DialContext
	config.UserAgent = "lameduck/" + version.Number
	config.ContentType = runtime.ContentTypeProtobuf
	config.QPS = callsPerSecond
	config.Burst = burst
	transport, err := rest.HTTPClientFor(config)
	if err != nil {
		return Clients{}, fmt.Errorf("setting up the Kubernetes client: %w", err)
	}
	clients := Clients{CloseConnections: dialer.CloseAll}
	for _, client := range []*kubernetes.Interface{&clients.Main, &clients.Webhook, &clients.Tokens} {
		if *client, err = kubernetes.NewForConfigAndClient(config, transport); err != nil {
			return Clients{}, fmt.Errorf("setting up the Kubernetes client: %w", err)
		}
	}
	return clients, nil
}
