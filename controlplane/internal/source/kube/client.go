package kube

import (
	"fmt"
	"net"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/connrotation"

	"github.com/lameduck-mesh/lameduck/internal/version"
)

// NewClient returns a client of the API server, and a function that closes its open connections.
// Kubeconfig is empty inside the cluster. It makes no call yet.
func NewClient(kubeconfig string) (client kubernetes.Interface, closeConnections func(), err error) {
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return nil, nil, fmt.Errorf("finding the cluster (see --kubeconfig): %w", err)
	}
	dialer := connrotation.NewDialer((&net.Dialer{Timeout: 10 * time.Second}).DialContext)
	config.Dial = dialer.DialContext
	config.UserAgent = "lameduck/" + version.Number
	config.ContentType = runtime.ContentTypeProtobuf
	// Each connecting pod costs a call, and each leaving one a few. The default of 5 a second would hold up drains.
	config.QPS = 500
	config.Burst = 1000
	client, err = kubernetes.NewForConfig(config)
	if err != nil {
		return nil, nil, fmt.Errorf("setting up the Kubernetes client: %w", err)
	}
	return client, dialer.CloseAll, nil
}
