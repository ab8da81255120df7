package envoy

// This file holds what Envoy tells the sidecar about a call on the slow path, and what the sidecar answers.
// docs/design/calls.md describes how a call is routed.

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/loss"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// The limits of a call, and the headers by which the slow path describes it.
const (
	// MaxAttempts limits a call's attempts, the first included.
	MaxAttempts = 32
	// TriesPerAttempt is how many pods one attempt on the slow path may try.
	TriesPerAttempt = 3
	// LongestHold is how long the sidecar may hold one attempt. It is below the hour that ext_proc waits at most.
	LongestHold = 50 * time.Minute
	// LookupTimeout bounds the sidecar's look-up of a Service at its first call.
	LookupTimeout = 500 * time.Millisecond

	// CallHeader holds the name that was called, the TrafficKind and the replay condition, as CallName joins them.
	CallHeader = "x-lameduck-called"
	// AttemptHeader gets one more value with each retry, in AttemptFormat: the attempt's number, the call's age in
	// milliseconds, and three running totals: bytes sent, header bytes received, and header bytes received as counted
	// after HPACK decompression.
	AttemptHeader = "x-lameduck-attempt"
	AttemptFormat = "%UPSTREAM_REQUEST_ATTEMPT_COUNT% %DURATION% " +
		"%UPSTREAM_WIRE_BYTES_SENT% %UPSTREAM_HEADER_BYTES_RECEIVED% %UPSTREAM_DECOMPRESSED_HEADER_BYTES_RECEIVED%"

	// UnansweredPadding is how many bytes a pod's Envoy adds to the response headers when its app died before it
	// answered. Even compressed, those headers then take at least leastUnanswered bytes, which the headers of a
	// turn-back never do. ReadCall tells the two apart by that size.
	UnansweredPadding, leastUnanswered = 1000, 700
)

// TrafficKind says whether the pod that is called may leave data unread in its socket. Each kind has its own clusters,
// since they need different socket timeouts.
type TrafficKind string

const (
	// Ordinary traffic fits in the socket buffers, or has HTTP/2 flow control. So data that stays unsent means that the
	// other end is dead.
	Ordinary TrafficKind = ""
	// Bulk traffic is raw TCP, upgrades and large HTTP/1 uploads. A slow reader may block it for any length of time.
	Bulk TrafficKind = "|bulk"
)

// Cluster returns the name of a Service's cluster for this kind of traffic.
func (k TrafficKind) Cluster(name string) string { return name + string(k) }

// Call is one attempt at a call that has come to the slow path.
type Call struct {
	// Called is the name that was called: a ClusterIP and port, or at a gateway the Service's name.
	Called string
	IsBulk bool
	// ReplayedUnder is the most cautious replay setting that lets this call be replayed. It is empty if none does.
	ReplayedUnder routing.Replay
	// Attempt counts from 1. Age is the time since Envoy received the request.
	Attempt int
	Age     time.Duration
	// Deliveries counts the earlier attempts that an app may have seen, and IsReplay is true if the previous attempt
	// was one. Both are set only for a call that may be replayed, since Envoy retries no other after a delivery.
	Deliveries int
	IsReplay   bool
}

// CallName is the value of CallHeader.
func CallName(called string, kind TrafficKind, replayedUnder routing.Replay) string {
	if replayedUnder == "" {
		return kind.Cluster(called)
	}
	return kind.Cluster(called) + "|" + string(replayedUnder)
}

// ReadCall parses the value of CallHeader and the values of AttemptHeader.
//
// Envoy tells an attempt nothing about the previous one but byte counts. An attempt counts as delivered if it sent
// bytes and received none, or if it received the padded response by which a pod's Envoy reports that its app died.
func ReadCall(name string, attempts []string) (Call, error) {
	tags := strings.Split(name, "|")
	call := Call{Called: tags[0], Attempt: 1}
	for _, tag := range tags[1:] {
		if "|"+tag == string(Bulk) {
			call.IsBulk = true
		} else {
			call.ReplayedUnder = routing.Replay(tag)
		}
	}
	var sentBefore, receivedBefore int64
	for i, text := range attempts {
		var age, sent, received, decompressed int64
		if _, err := fmt.Sscan(text, &call.Attempt, &age, &sent, &received, &decompressed); err != nil {
			return Call{}, fmt.Errorf("reading the attempt %q: %w", text, err)
		}
		call.Age = time.Duration(age) * time.Millisecond
		answer := received - receivedBefore
		if i == 0 {
			// The first attempt went straight to a pod, whose HPACK may compress repeated padding to one byte. So use
			// the decompressed size, which Envoy totals correctly only for this attempt. Later attempts use the slow
			// path, which has no HPACK dynamic table.
			answer = decompressed
		}
		wasReset := sent > sentBefore && answer == 0
		call.IsReplay = call.ReplayedUnder != "" && (wasReset || answer >= leastUnanswered)
		if call.IsReplay {
			call.Deliveries++
		}
		sentBefore, receivedBefore = sent, received
	}
	return call, nil
}

// Way is the sidecar's decision about a Call: fail it, send it to one address, or by default to the Service's pods.
type Way struct {
	// Fails, if set, ends the call with a 503 that has this cause, and Text as its body.
	Fails loss.Cause
	Text  string
	// Waited is true if the sidecar has held this attempt until a pod was ready.
	Waited bool
	// Address, if valid, is called in place of the Service's pods. The fields after it apply only then.
	Address netip.AddrPort
	// Pod is the pod name to put in the mark. If it is empty, the attempt gets no mark.
	Pod string
	// InTLS asks for mutual TLS. The server must have one of the Identities, or any mesh identity if there are none.
	InTLS      bool
	Identities []string
}

const (
	// SmallBody is how many bytes of a request's body Envoy usually buffers for a retry.
	SmallBody = 1 << 20
	// LargeBody replaces SmallBody if the sidecar has reserved that much memory for the request.
	LargeBody = 16 << 20
	// LeastBody replaces SmallBody if the sidecar has no memory left for bodies. Envoy asks the sidecar about each body
	// that may be larger than this.
	LeastBody = 256 << 10
)

// The sidecar sets KeepBodyHeader on a request to choose LargeBody or LeastBody.
const (
	KeepBodyHeader = "x-lameduck-keep-body"
	KeepLarge      = "large"
	KeepLeast      = "least"
)
