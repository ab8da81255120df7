// Package kube is the source that follows Kubernetes, and the platform that
// knows pods by their tokens. It imports client-go and packages mesh and wire, and knows nothing of Envoy.
package kube

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/connrotation"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/mesh"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/version"
)

// Options say which cluster to follow.
type Options struct {
	// Kubeconfig is empty inside the cluster.
	Kubeconfig string
	// Namespace is the control plane's own.
	Namespace string
	// Self is this replica's address for pods, or empty outside the cluster.
	Self       string
	StaleAfter time.Duration
	// TLS is the mode of namespaces that set none.
	TLS routing.TLSMode
	Log *slog.Logger
}

// Cluster keeps a mesh equal to a Kubernetes cluster.
type Cluster struct {
	Options
	Client    kubernetes.Interface
	store     *store
	followers []*follower
	tokens    tokenCache
	// events are written after the stream that asked for them may have ended.
	events chan func(context.Context)
}

// Connect makes no call yet.
func Connect(o Options, into *mesh.Mesh) (*Cluster, error) {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(
		&clientcmd.ClientConfigLoadingRules{ExplicitPath: o.Kubeconfig}, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("finding the cluster (see --kubeconfig): %w", err)
	}
	dialer := connrotation.NewDialer((&net.Dialer{Timeout: 10 * time.Second}).DialContext)
	config.Dial, config.UserAgent, config.ContentType = dialer.DialContext, "lameduck/"+version.Number, runtime.ContentTypeProtobuf
	// Each connecting pod costs a call, and each leaving one a few. The default of 5 a second would hold up drains.
	config.QPS, config.Burst = 500, 1000
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("setting up the Kubernetes client: %w", err)
	}
	c := &Cluster{Options: o, Client: client, store: newStore(into, o), events: make(chan func(context.Context), 1024)}
	core, discovery := client.CoreV1(), client.DiscoveryV1()
	services := follow("services", "", core.Services(""), core.Services(o.Namespace))
	slices := follow("endpointslices", "", discovery.EndpointSlices(""), discovery.EndpointSlices(o.Namespace))
	pods := follow("pods", podspec.SidecarLabel, core.Pods(""), core.Pods(o.Namespace))
	namespaces := follow("namespaces", "", core.Namespaces(), core.Namespaces())
	feed(namespaces, c.store, c.store.setNamespace)
	feed(services, c.store, c.store.setService)
	feed(slices, c.store, c.store.setSlice)
	feed(pods, c.store, c.store.setPod)
	c.followers = []*follower{services, slices, pods, namespaces}
	for _, f := range c.followers {
		f.staleAfter, f.hangUp, f.log = o.StaleAfter, dialer.CloseAll, o.Log
	}
	return c, nil
}

// Run follows the cluster until ctx ends. It calls synced once the mesh is whole.
func (c *Cluster) Run(ctx context.Context, synced func()) {
	var tasks, listing sync.WaitGroup
	defer tasks.Wait()
	for _, f := range c.followers {
		listing.Add(1)
		listed := sync.OnceFunc(listing.Done)
		tasks.Go(func() { defer listed(); f.run(ctx, listed) })
	}
	if listing.Wait(); ctx.Err() != nil {
		return
	}
	c.store.open()
	synced()
	for {
		select {
		case write := <-c.events:
			write(ctx)
		case <-ctx.Done():
			return
		}
	}
}

// Problem names the watches that have not proved themselves since they failed.
func (c *Cluster) Problem() string {
	var stale []string
	for _, f := range c.followers {
		if f.stale.Load() {
			stale = append(stale, f.name)
		}
	}
	if len(stale) == 0 {
		return ""
	}
	return "stale watches: " + strings.Join(stale, ", ")
}

func (f *follower) age() float64 {
	if f.provenAt.Load() == 0 {
		return 0
	}
	return time.Since(time.Unix(0, f.provenAt.Load())).Seconds()
}

// WatchAge is the seconds for which the oldest watch may have missed something.
func (c *Cluster) WatchAge() *float64 {
	seconds := 0.0
	for _, f := range c.followers {
		seconds = max(seconds, f.age())
	}
	return &seconds
}

// Register adds the watches' metrics.
func (c *Cluster) Register(registry prometheus.Registerer) {
	for _, f := range c.followers {
		labels := prometheus.Labels{"resource": f.name}
		registry.MustRegister(
			prometheus.NewGaugeFunc(prometheus.GaugeOpts{
				Name: "lameduck_watch_age_seconds", Help: "Time since the watch was last proved to have missed nothing.", ConstLabels: labels,
			}, f.age),
			prometheus.NewCounterFunc(prometheus.CounterOpts{
				Name: "lameduck_watch_relists_total", Help: "Times that a stale or broken watch was replaced by a new list.", ConstLabels: labels,
			}, func() float64 { return float64(f.relists.Load()) }),
		)
	}
}
