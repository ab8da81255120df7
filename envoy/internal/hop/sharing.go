package hop

// This file holds the limits that keep one client from harming another, and a stalled one from filling memory.

import (
	"math"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

	"github.com/lameduck-mesh/lameduck/envoy/internal/pb"
)

const (
	// upstreamStreams is how many streams Envoy opens on a connection to a server before it opens another. It sends
	// them before it has read the server's own limit, and nginx hangs up on more than 100 that it has to refuse.
	upstreamStreams = 100
	// sharedRequests is how many requests a connection carries that several clients may share. Envoy takes 250
	// cancellations on one connection for a rapid-reset attack and closes it, and so do other servers.
	sharedRequests = 200

	// SmallBuffer replaces pb.ConnectionBuffer where memory matters more than speed.
	SmallBuffer = 32 << 10
	// FitsInSockets is the size up to which an HTTP/1 body fits in the socket buffers, even if the server never reads.
	FitsInSockets = 60_000
)

// http2Options lifts each limit on a whole connection, so that a stream can hold up only itself.
func http2Options(streamWindow uint32) *corev3.Http2ProtocolOptions {
	return &corev3.Http2ProtocolOptions{
		// WebSockets over HTTP/2 use CONNECT.
		AllowConnect:            true,
		InitialStreamWindowSize: pb.U32(streamWindow),
		// With the default, two stalled streams use up the connection's whole window.
		InitialConnectionWindowSize: pb.U32(math.MaxInt32),
		// The default is 1,024.
		MaxConcurrentStreams: pb.U32(math.MaxInt32),
	}
}

// Windows are HTTP/2 stream windows: how much of a stream Envoy accepts without passing it on, and so how much can be
// sent in one round trip. DownloadWindow is the window for responses from other pods.
type Windows struct{ FromApp, fromClients uint32 }

func (c Builder) Windows() Windows {
	if c.IsShortOfMemory() {
		return Windows{FromApp: 64 << 10, fromClients: 128 << 10}
	}
	// A stalled download fills the window FromApp and the send buffer that fromClients sizes: under 1 MiB in all.
	return Windows{FromApp: 256 << 10, fromClients: 512 << 10}
}

// DownloadWindow is the HTTP/2 stream window for responses from other pods, where the round trip may be long. Envoy
// moves half a window in a round trip, and buffers a whole window for a stalled reader.
func (c Builder) DownloadWindow() uint32 {
	switch {
	case c.Settings.DownloadWindow > 0:
		return uint32(c.Settings.DownloadWindow)
	case c.IsShortOfMemory():
		return 128 << 10
	}
	return 2 << 20
}

// upstreamHTTP2Options are for a connection to an app or a pod. Envoy renews a connection's window of 2 GiB only after
// it has passed on 1 GiB, so stalled streams must never hold that much.
func upstreamHTTP2Options(window uint32) *corev3.Http2ProtocolOptions {
	options := http2Options(window)
	options.MaxConcurrentStreams = pb.U32(min(math.MaxInt32/2/window, upstreamStreams))
	return options
}
