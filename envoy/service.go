package envoy

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	aggregatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/clusters/aggregate/v3"
	httpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/lameduck-mesh/lameduck/internal/routing"
)

const (
	serviceKey = "service"
	// eitherSuffix names the cluster that leads to a Service's pods, or with none to its fallback.
	eitherSuffix = "|either"
)

// ServiceCluster is the cluster that the control plane serves for a Service. It says where the endpoints come from,
// how they are balanced and when one is ejected, and carries the Service itself in its metadata.
func ServiceCluster(service routing.Service) *clusterv3.Cluster {
	description, _ := json.Marshal(service) //nolint:errchkjson // plain values only
	cluster := &clusterv3.Cluster{
		Name:                 service.Name,
		Metadata:             metadata(serviceKey, string(description)),
		ClusterDiscoveryType: &clusterv3.Cluster_Type{Type: clusterv3.Cluster_EDS},
		EdsClusterConfig: &clusterv3.Cluster_EdsClusterConfig{
			ServiceName: service.Name,
			EdsConfig: &corev3.ConfigSource{
				ResourceApiVersion:    corev3.ApiVersion_V3,
				ConfigSourceSpecifier: &corev3.ConfigSource_Ads{Ads: &corev3.AggregatedConfigSource{}},
				// With no control plane, Envoy would refuse connections for 15 s.
				InitialFetchTimeout: durationpb.New(time.Second),
			},
		},
		CircuitBreakers: noBreakers(),
	}
	ejectAtOnce(cluster)
	balance(cluster, service)
	return cluster
}

// ejectAtOnce takes a pod out for a moment when a request to it is undelivered.
func ejectAtOnce(cluster *clusterv3.Cluster) {
	cluster.CommonLbConfig = &clusterv3.Cluster_CommonLbConfig{
		// Turn off panic mode, which would send to ejected pods once half are ejected.
		HealthyPanicThreshold: &typev3.Percent{},
		// Workers would hear of an ejection up to 1 s late.
		UpdateMergeWindow: never(),
	}
	cluster.OutlierDetection = &clusterv3.OutlierDetection{
		// One failure is enough: the error matcher lets only undelivered requests count.
		Consecutive_5Xx: u32(1),
		// The defaults eject a tenth of the pods at most, for 30 to 300 s.
		MaxEjectionPercent: u32(100),
		Interval:           durationpb.New(time.Second),
		BaseEjectionTime:   durationpb.New(time.Second),
		// Each ejection in a row lasts a second longer, so a pod that has long been dead is seldom tried.
		MaxEjectionTime: durationpb.New(time.Minute),
		// A pod that answers is never ejected for its success rate.
		EnforcingSuccessRate: u32(0),
	}
}

// balance sends each request to a pod that has few, which steers around one that is slow, cold or silent.
//
// That would also favour a pod that fails fast. So while a sidecar says that its app is failing, the endpoints get
// unequal weights, and Envoy then takes them in turn. Pods without a sidecar cannot say so, and always take turns.
func balance(cluster *clusterv3.Cluster, service routing.Service) {
	var slowStart *clusterv3.Cluster_SlowStartConfig
	if service.SlowStart > 0 {
		slowStart = &clusterv3.Cluster_SlowStartConfig{SlowStartWindow: durationpb.New(service.SlowStart)}
	}
	if !service.Meshed {
		cluster.LbPolicy = clusterv3.Cluster_ROUND_ROBIN
		cluster.LbConfig = &clusterv3.Cluster_RoundRobinLbConfig_{
			RoundRobinLbConfig: &clusterv3.Cluster_RoundRobinLbConfig{SlowStartConfig: slowStart},
		}
		return
	}
	cluster.LbPolicy = clusterv3.Cluster_LEAST_REQUEST
	cluster.LbConfig = &clusterv3.Cluster_LeastRequestLbConfig_{
		LeastRequestLbConfig: &clusterv3.Cluster_LeastRequestLbConfig{
			// With no bias, unequal weights alone decide.
			ActiveRequestBias: &corev3.RuntimeDouble{DefaultValue: 0},
			SlowStartConfig:   slowStart,
		},
	}
}

// Describe reads back the Service that a cluster was made from.
func Describe(cluster *clusterv3.Cluster) (routing.Service, error) {
	var service routing.Service
	text := cluster.GetMetadata().GetFilterMetadata()[metadataKey].GetFields()[serviceKey].GetStringValue()
	if err := json.Unmarshal([]byte(text), &service); err != nil {
		return service, fmt.Errorf("reading the description of cluster %q: %w", cluster.GetName(), err)
	}
	return service, nil
}

// service is a Service as one caller knows it.
type service struct {
	routing.Service
	// called is the name that the caller asked for: the Service's, or a ClusterIP and port.
	called  string
	cluster *clusterv3.Cluster
}

// services lists those of c.Services that may be HTTP, in the order of their names.
func (c Config) services() []service {
	var services []service
	for _, called := range slices.Sorted(maps.Keys(c.Services)) {
		description, err := Describe(c.Services[called])
		// Nothing would tell us that a pod's address has gone to another workload.
		isTooOld := description.Pod != nil && c.ControlPlaneGone
		// The catalog also holds what the relay has looked up. To a gateway, all with a Host is HTTP.
		isNotHTTP := description.Protocol == routing.TCP && !c.Gateway.IsValid()
		if err == nil && !isTooOld && !isNotHTTP {
			services = append(services, service{Service: description, called: called, cluster: c.Services[called]})
		}
	}
	return services
}

// serviceClusters returns a caller's clusters for one Service: a set for each kind of traffic.
func (c Config) serviceClusters(s service) []*clusterv3.Cluster {
	if s.Pod != nil {
		return c.podClusters(s)
	}
	return append(c.clustersFor(s, ordinary), c.clustersFor(s, bulk)...)
}

// clustersFor returns the Service's pods, a fallback for when they fail, and the clusters that choose between those
// two.
func (c Config) clustersFor(s service, kind trafficKind) []*clusterv3.Cluster {
	name := kind.cluster(s.called)
	pods := proto.CloneOf(s.cluster)
	pods.Name = name + "|pods"
	pods.AltStatName = podsStats
	pods.Metadata = nil

	fallback := s.fallbackCluster(name+"|fallback", pods)
	c.callWithTLS(pods, s.Identities)
	c.callWithTLS(fallback, s.Identities)

	c.tuneForCalls(pods, kind, c.httpToPods(s))
	// Keep idle connections only briefly: kube-proxy picks a pod for each, and nothing tells us when that pod leaves.
	fallbackOptions := c.sharedHTTP(appIdleTimeout, c.downloadWindow())
	// With no control plane, the pods behind a ClusterIP may have lost their sidecars since we heard.
	if s.Meshed && (len(s.ClusterIPs) == 0 || !c.ControlPlaneGone) {
		c.ping(fallbackOptions)
	}
	c.tuneForCalls(fallback, kind, fallbackOptions)

	if _, ok := s.clusterIP(); ok && s.Outage != nil && s.Outage.Deserted && !c.ControlPlaneSilent {
		// Kube-proxy would lead calls to a pod that is about to vanish, and keeps doing so for a moment after it has.
		fallback.LoadAssignment.Endpoints = nil
	}

	first := pods.GetName()
	choices := []string{first, fallback.GetName()}
	if _, ok := s.clusterIP(); ok && c.ControlPlaneGone {
		// Nothing will ever remove dead pods from our endpoints, or add new ones. Kube-proxy still knows them.
		first = fallback.GetName()
		choices = choices[1:]
	}
	either := aggregateCluster(name+eitherSuffix, choices)
	order := attemptOrder(either.GetName(), first, fallback.GetName())
	clusters := []*clusterv3.Cluster{
		pods,
		fallback,
		either,
		c.compositeCluster(name, order),
		c.compositeCluster(name+replayableSuffix, []string{either.GetName(), replayName}),
	}
	if kind == bulk {
		return clusters
	}
	perClient := c.compositeCluster(name+perClientSuffix, order)
	perClient.ConnectionPoolPerDownstreamConnection = true
	return append(clusters, perClient)
}

// fallbackCluster leads to the Service's ClusterIP. Outside Kubernetes it leads to the same pods, ejected or not.
func (s service) fallbackCluster(name string, pods *clusterv3.Cluster) *clusterv3.Cluster {
	var fallback *clusterv3.Cluster
	if clusterIP, ok := s.clusterIP(); ok {
		fallback = staticCluster(name, podEndpoint(s.AtClusterIP(clusterIP)))
	} else {
		fallback = proto.CloneOf(pods)
		fallback.Name = name
		fallback.OutlierDetection = nil
	}
	fallback.AltStatName = fallbackStats
	return fallback
}

// httpToPods returns the HTTP options of connections to the Service's pods.
func (c Config) httpToPods(s service) *httpv3.HttpProtocolOptions {
	// Keep idle connections for long only to a sidecar whose exit we would hear of. A client's own connections outlive
	// it by as long, so it is not very long.
	idle := appIdleTimeout
	if s.Meshed && len(s.ClusterIPs) > 0 && !s.ByKubeProxy {
		idle = 5 * time.Second
	}
	options := c.sharedHTTP(idle, c.downloadWindow())
	if s.Meshed {
		c.ping(options)
	}
	return options
}

// ping finds a frozen Envoy, whose kernel still answers. It is only for sidecars: a gRPC server would hang up.
func (c Config) ping(options *httpv3.HttpProtocolOptions) {
	options.GetUseDownstreamProtocolConfig().Http2ProtocolOptions.ConnectionKeepalive = &corev3.KeepaliveSettings{
		Interval: durationpb.New(c.Settings.DeadAfter / 5),
		Timeout:  durationpb.New(c.Settings.DeadAfter * 7 / 10),
	}
}

// aggregateCluster sends to the first of the clusters that has a host which is not ejected.
func aggregateCluster(name string, clusters []string) *clusterv3.Cluster {
	order := &aggregatev3.ClusterConfig{Clusters: clusters}
	cluster := customCluster(name, "envoy.clusters.aggregate", order)
	cluster.CommonLbConfig = &clusterv3.Cluster_CommonLbConfig{HealthyPanicThreshold: &typev3.Percent{}}
	return cluster
}

func customCluster(name, kind string, config proto.Message) *clusterv3.Cluster {
	return &clusterv3.Cluster{
		Name:            name,
		AltStatName:     callsStats,
		LbPolicy:        clusterv3.Cluster_CLUSTER_PROVIDED,
		CircuitBreakers: noBreakers(),
		ClusterDiscoveryType: &clusterv3.Cluster_ClusterType{
			ClusterType: &clusterv3.Cluster_CustomClusterType{Name: kind, TypedConfig: Pack(config)},
		},
	}
}

// clusterIP is the address that the caller dialled, or else the Service's first. Outside Kubernetes there is none.
func (s service) clusterIP() (netip.AddrPort, bool) {
	if address, err := netip.ParseAddrPort(s.called); err == nil {
		return address, true
	}
	if len(s.ClusterIPs) == 0 {
		return netip.AddrPort{}, false
	}
	return s.ClusterIPs[0], true
}
