// Package routing describes Services to their callers: protocols, endpoints and the use of mutual TLS.
// The descriptions travel beside xDS as JSON, so their field names are fixed.
package routing

import (
	"net/netip"
	"strings"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

// Protocol is what a port speaks. Envoy carries only HTTP.
type Protocol string

// The protocols. TCP stands for all that is not HTTP.
const (
	// Unknown has the name under which injected manifests store it.
	Unknown Protocol = "sniff"
	HTTP    Protocol = "http"
	TCP     Protocol = "tcp"
)

// ProtocolOf returns the protocol that a port declares by its appProtocol, or else by a name such as "grpc-admin".
// An unknown appProtocol declares TCP, while an unknown name declares nothing.
func ProtocolOf(appProtocol, name string) Protocol {
	word := name
	if appProtocol != "" {
		word = strings.TrimPrefix(appProtocol, "kubernetes.io/")
	}
	word, _, _ = strings.Cut(strings.ToLower(word), "-")
	switch word {
	case "http", "http2", "h2c", "grpc", "ws":
		return HTTP
	case "tcp", "tls", "https", "wss", "redis", "mysql", "postgres", "postgresql", "mongo", "mongodb",
		"memcache", "memcached", "kafka", "amqp", "nats", "smtp", "ssh", "dns":
		return TCP
	}
	if appProtocol != "" {
		return TCP
	}
	return Unknown
}

// Service describes one port of a Service to its callers. It travels in the metadata of its Cluster.
type Service struct {
	Name     string   `json:"name"`
	Protocol Protocol `json:"protocol"`
	// Hosts are the Host headers that the gateway routes to this Service.
	Hosts      []string         `json:"hosts,omitempty"`
	ClusterIPs []netip.AddrPort `json:"clusterIPs,omitempty"`
	// ByKubeProxy is true if only kube-proxy can pick its pods. Its one endpoint is then its ClusterIP.
	ByKubeProxy bool `json:"byKubeProxy,omitempty"`
	// Meshed is true if all its serving pods take the mark. While none serves, it stays true if it was, and becomes
	// true if all the pods that are starting have one.
	Meshed bool `json:"meshed"`
	// TLS is for calls by the ClusterIP, and Identities are those that its pods may have.
	TLS        TLSUse   `json:"tls,omitempty"`
	Identities []string `json:"identities,omitempty"`
	// Replay is empty for the default, which is ReplaySafe.
	Replay Replay `json:"replay,omitempty"`
	// SlowStart is how long a new pod takes to get its full share of the calls.
	SlowStart time.Duration `json:"slowStart,omitempty"`
	// Outage is nil while one of its pods can take a request.
	Outage *Outage `json:"outage,omitempty"`
	// Pod is set if this stands for one pod's address, which is then its only ClusterIP.
	Pod *Pod `json:"pod,omitempty"`
}

// Pod says where an ingress controller's call to a pod's address goes, before its Envoy has the endpoints.
type Pod struct {
	First netip.AddrPort `json:"first"`
	// Service names one of those that list the pod.
	Service string `json:"service,omitempty"`
	// Name is for the mark. With none, the call gets no mark.
	Name string `json:"name,omitempty"`
}

// AtClusterIP is the endpoint that leads to any of the Service's pods, through kube-proxy.
func (s Service) AtClusterIP(address netip.AddrPort) Endpoint {
	endpoint := Endpoint{Address: address, TLS: s.TLS}
	if s.Meshed {
		endpoint.Name = traffic.AnyPod
	}
	return endpoint
}

// Label is the Service's name in metrics. For a pod's address it is that of a real Service, since pods come and go.
func (s Service) Label() string {
	if s.Pod != nil {
		return s.Pod.Service
	}
	return s.Name
}

// podServicePrefix starts no name of a real Service.
const podServicePrefix = "pod@"

// PodServiceName names the Service that stands for a pod's address.
func PodServiceName(address netip.AddrPort) string { return podServicePrefix + address.String() }

// AddressIn returns the address that a caller means by the name of a cluster, or by a PodServiceName.
func AddressIn(name string) (netip.AddrPort, bool) {
	address, err := netip.ParseAddrPort(strings.TrimPrefix(name, podServicePrefix))
	return address, err == nil
}

// Replay says which requests are sent once more if a pod dies before it has begun to answer them.
type Replay string

// The choices of a Service's owner.
const (
	// ReplaySafe is for GET, HEAD and OPTIONS.
	ReplaySafe Replay = "safe"
	// ReplayIdempotencyKey is for those, and for any request with an Idempotency-Key header.
	ReplayIdempotencyKey Replay = "idempotency-key"
	ReplayOff            Replay = "off"
)

// Outage is a time in which no pod of a Service can take a request. Callers go by it to decide whether to wait.
type Outage struct {
	// PodWanted is true when a pod is on its way.
	PodWanted bool `json:"podWanted,omitempty"`
	// Since is when the last pod was released or died. It is zero while that pod is still draining.
	Since time.Time `json:"since,omitzero"`
	// ServedFor is how long the Service had had a pod before. It is zero if the replica never knew one.
	ServedFor time.Duration `json:"servedFor,omitempty"`
	// Deserted is true when kube-proxy knows no pod either, other than meshed ones that are terminating.
	Deserted bool `json:"deserted,omitempty"`
}

// Endpoint is one place to send a Service's traffic.
type Endpoint struct {
	Address netip.AddrPort
	// Name is the name by which a caller marks its requests as meant for this pod. It is empty without a sidecar.
	Name string
	TLS  TLSUse
	// Failing is true for a pod that answers many of its requests with errors.
	Failing bool
	// Standby is true for one that gets traffic only while the others are ejected.
	Standby bool
}
