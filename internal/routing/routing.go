// Package routing describes Services to their callers: protocols, endpoints and the use of mutual TLS.
// The descriptions travel beside xDS as JSON, so their field names are fixed.
package routing

import (
	"net/netip"
	"strings"
)

// Protocol is how a port's traffic is carried.
type Protocol string

// The protocols. Sniff is for ports that declare none.
const (
	Sniff Protocol = "sniff"
	HTTP  Protocol = "http"
	TCP   Protocol = "tcp"
)

// ProtocolOf reads a port's appProtocol, or else its name, as in "http" or "grpc-admin".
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
	return Sniff
}

// Service describes one port of a Service to its callers. It travels in the metadata of its Cluster.
type Service struct {
	Name     string   `json:"name"`
	Protocol Protocol `json:"protocol"`
	// Hosts are what the gateway routes here.
	Hosts      []string         `json:"hosts,omitempty"`
	ClusterIPs []netip.AddrPort `json:"clusterIPs,omitempty"`
	// Meshed is true when all the pods last known there have a sidecar.
	Meshed bool `json:"meshed"`
	// TLS is for calls by the ClusterIP, and Identities are those that its pods may have.
	TLS        TLSUse   `json:"tls,omitempty"`
	Identities []string `json:"identities,omitempty"`
}

// Endpoint is one place to send a Service's traffic.
type Endpoint struct {
	Address netip.AddrPort
	// Name is what the pod's sidecar answers to. It is empty for a pod without one.
	Name string
	TLS  TLSUse
}

// PortTable says how to carry a connection to a ClusterIP before its Service is
// known. It grows with the port numbers in use, not with the Services.
type PortTable map[uint16]PortRule

// PortRule is the commonest protocol of a port number, and the ClusterIPs that differ.
type PortRule struct {
	Usual  Protocol                  `json:"usual"`
	Except map[Protocol][]netip.Addr `json:"except,omitempty"`
}

// The port table's place in xDS. Its resource is a StringValue that holds JSON.
const (
	PortTableType = "type.googleapis.com/google.protobuf.StringValue"
	PortTableName = "ports"
)
