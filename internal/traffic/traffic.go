// Package traffic tells requests, streams and probes apart, and names the
// headers that pass between Envoys. It is compiled to wasm and imports only the
// standard library. Package envoy states the same rules as matchers.
package traffic

import "strings"

const (
	// MarkHeader marks a mesh request. Its value is the name that the caller
	// expects the pod to have, a space, and the caller's secret.
	MarkHeader = "x-lameduck-service"
	// UndeliveredHeader says that the app never saw the request. Its value echoes
	// the mark, which the app cannot know and so cannot forge.
	UndeliveredHeader = "x-lameduck-undelivered"
	// AnyPod is the name in the mark of a call by the ClusterIP.
	AnyPod = "*"

	// EventStream is the media type of server-sent events.
	EventStream = "text/event-stream"
	// HealthPath starts the paths of gRPC's health service.
	HealthPath = "/grpc.health.v1.Health/"
)

// Kind is what an HTTP exchange is to a drain.
type Kind int

// The kinds of exchange.
const (
	Request Kind = iota
	Stream
	Probe
)

// Rules are the owner's settings that bear on a Kind. Both hold prefixes.
type Rules struct {
	ProbeAgents []string
	StreamPaths []string
}

// Classify judges an exchange by its request's headers.
func (r Rules) Classify(header func(name string) string) Kind {
	if hasAnyPrefix(header("user-agent"), r.ProbeAgents) {
		return Probe
	}
	path := header(":path")
	switch {
	case strings.HasPrefix(path, HealthPath):
		return Probe
	// Only CONNECT has no path.
	case path == "", hasAnyPrefix(path, r.StreamPaths), header("upgrade") != "", header("accept") == EventStream:
		return Stream
	}
	return Request
}

// IsEventStream reports whether an answer of this Content-Type makes a request a stream.
func IsEventStream(contentType string) bool { return strings.HasPrefix(contentType, EventStream) }

func hasAnyPrefix(text string, prefixes []string) bool {
	for _, prefix := range prefixes {
		if strings.HasPrefix(text, prefix) {
			return true
		}
	}
	return false
}
