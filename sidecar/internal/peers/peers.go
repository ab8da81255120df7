// Package peers finds out, while the pod is leaving, whether it can reach a peer to hand outside requests to.
//
// A pod with a peer leaves its app sooner. If a NetworkPolicy kept it from that peer, it would then lose requests that
// it could have served.
package peers

import (
	"context"
	"net"
	"slices"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/lifecycle"
)

const (
	checkEvery  = 100 * time.Millisecond
	dialTimeout = time.Second
)

// Checker checks for one pod.
type Checker struct {
	// AwaitDrain returns once the pod is leaving. It is false if ctx ends first.
	AwaitDrain func(context.Context) bool
	Peers      func() []protocol.Peer
	Send       func(lifecycle.Event)
}

// Run sends each change to the lifecycle, until ctx ends. It dials again only when the peer that answered has gone.
func (c Checker) Run(ctx context.Context) {
	var reached protocol.Peer
	last := lifecycle.NoPeers
	for c.AwaitDrain(ctx) {
		peers := c.Peers()
		if !slices.Contains(peers, reached) {
			reached = firstReachable(ctx, peers)
		}
		state := lifecycle.NoPeers
		pause := checkEvery
		if reached.Address.IsValid() {
			state = lifecycle.PeersReachable
		} else if len(peers) > 0 {
			state = lifecycle.PeersUnreachable
			pause = dialTimeout
		}
		if state != last {
			c.Send(lifecycle.PeersChecked{Peers: state})
			last = state
		}
		if !change.Sleep(ctx, pause, nil) {
			return
		}
	}
}

// firstReachable is the zero value if none is.
func firstReachable(ctx context.Context, peers []protocol.Peer) protocol.Peer {
	dialer := net.Dialer{Timeout: dialTimeout}
	for _, peer := range peers {
		conn, err := dialer.DialContext(ctx, "tcp", peer.Address.String())
		if err != nil {
			continue
		}
		// A reset ends it in the peer's Envoy. After a close, a sniffed port would pass it on to the app.
		if tcp, ok := conn.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0)
		}
		conn.Close()
		return peer
	}
	return protocol.Peer{}
}
