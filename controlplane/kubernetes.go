package controlplane

import (
	"context"
	"net/http"
	"net/netip"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc/credentials"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/source/kube"
	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/chart"
	"github.com/lameduck-mesh/lameduck/internal/exitreport"
	"github.com/lameduck-mesh/lameduck/internal/inject"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/settings"
)

// startKubernetes returns when the mesh is whole and there is a CA. The credentials are for --listen.
func (r *replica) startKubernetes(ctx context.Context) (credentials.TransportCredentials, error) {
	klog.SetSlogLogger(r.log) // client-go's own lines
	cluster, err := kube.Connect(kube.Options{
		Kubeconfig: r.kubeconfig, Namespace: r.namespace, Self: r.self(), StaleAfter: r.staleAfter, TLS: r.tls, Log: r.log,
	}, r.mesh)
	if err != nil {
		return nil, err
	}
	cluster.Register(r.metrics.registry)
	synced := make(chan struct{})
	r.tasks.Go(func() error { cluster.Run(ctx, func() { close(synced) }); return nil })

	trust := &kube.Trust{Cluster: cluster, Secret: r.caSecret, External: r.caSecret != chart.CASecret, Life: r.certificateLife, ServiceCIDRs: r.serviceCIDRs}
	for err := trust.Sync(ctx); err != nil; err = trust.Sync(ctx) {
		if r.log.Error("not serving yet", "cause", err); !change.Sleep(ctx, 2*time.Second, nil) {
			return nil, ctx.Err()
		}
	}
	r.every(ctx, trust.Interval(), "the last good certificates keep serving", trust.Sync)
	r.addClusterMetrics(ctx, cluster, trust)
	select {
	case <-synced:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	r.platform, r.trust = cluster, trust
	if r.webhook.IsValid() {
		server := &http.Server{Handler: r.injector(cluster, trust), TLSConfig: trust.TLS(), ReadHeaderTimeout: 10 * time.Second}
		// The API server would stay with a replica that is leaving, and does not retry a call that meets its close.
		server.SetKeepAlivesEnabled(false)
		if err := r.serveHTTP(ctx, "--webhook", r.webhook, server); err != nil {
			return nil, err
		}
	}
	return credentials.NewTLS(trust.TLS()), nil
}

// self is where pods reach this replica. It is known only in the cluster.
func (r *replica) self() string {
	for _, text := range settings.Items(os.Getenv(podspec.PodIPsVariable)) {
		if ip, err := netip.ParseAddr(text); err == nil {
			return netip.AddrPortFrom(ip, r.listen.Port()).String()
		}
	}
	return ""
}

func (r *replica) injector(cluster *kube.Cluster, trust *kube.Trust) http.Handler {
	return inject.Webhook{
		Config: func() inject.Config {
			return inject.Config{Image: r.image, PullPolicy: corev1.PullPolicy(r.pullPolicy), System: r.namespace, Mesh: new(trust.Mesh()), TLS: r.tls}
		},
		Namespace: func(ctx context.Context, name string) (*corev1.Namespace, error) {
			return cluster.Client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
		},
		Skipped: func(about corev1.ObjectReference, message string) {
			occasion := string(about.UID) + message + time.Now().Truncate(time.Minute).String()
			cluster.Event(about, corev1.EventTypeWarning, exitreport.ReasonNotInjected, message, occasion)
		},
	}
}

func (r *replica) addClusterMetrics(ctx context.Context, cluster *kube.Cluster, trust *kube.Trust) {
	with := promauto.With(r.metrics.registry)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "lameduck_ca_expiry_timestamp_seconds", Help: "When the CA's certificate expires."},
		func() float64 { return float64(trust.Authority().Chain[0].NotAfter.Unix()) })
	uninjected := with.NewGauge(prometheus.GaugeOpts{Name: "lameduck_uninjected_pods", Help: "Pods that have opted in and have no sidecar."})
	r.every(ctx, 2*r.staleAfter, "counting pods without a sidecar", func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		count, err := cluster.Uninjected(ctx)
		if err == nil {
			uninjected.Set(float64(count))
		}
		return err
	})
}

// every does some work now and then at an interval, and logs its errors.
func (r *replica) every(ctx context.Context, interval time.Duration, complaint string, work func(context.Context) error) {
	r.tasks.Go(func() error {
		for pause := time.Duration(0); change.Sleep(ctx, pause, nil); pause = interval {
			if err := work(ctx); err != nil && ctx.Err() == nil {
				r.log.Error(complaint, "cause", err)
			}
		}
		return nil
	})
}
