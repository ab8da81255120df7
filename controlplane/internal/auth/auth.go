// Package auth finds out who is at the other end of a gRPC call: by its token in Kubernetes, and by its IP address
// elsewhere. Its errors are gRPC statuses.
package auth

import (
	"context"
	"net/netip"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/mesh"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// Peer is an authenticated sidecar. In Kubernetes it has every field but IP, and elsewhere only IP.
type Peer struct {
	Namespace      string
	Name           string
	UID            string
	ServiceAccount string
	IP             netip.Addr
}

// FullName is the pod's namespace and name, for people. It is empty outside Kubernetes.
func (p Peer) FullName() string {
	if p.UID == "" {
		return ""
	}
	return p.Namespace + "/" + p.Name
}

// Identity is the SPIFFE identity that the pod's certificate may have. It is empty outside Kubernetes.
func (p Peer) Identity() string {
	if p.UID == "" {
		return ""
	}
	return routing.Identity(p.Namespace, p.ServiceAccount)
}

// PodIDs returns the pods that the peer may speak for, given the addresses that it claims. A host may speak only for
// its own address. A peer on loopback is on our host, which has many, so it may speak for any.
func (p Peer) PodIDs(claimed []string) []mesh.PodID {
	if p.UID != "" {
		return []mesh.PodID{mesh.PodIn(p.Namespace, p.UID)}
	}
	var ids []mesh.PodID
	for _, text := range claimed {
		address, err := netip.ParseAddrPort(text)
		if err == nil && (address.Addr() == p.IP || p.IP.IsLoopback()) {
			ids = append(ids, mesh.PodID(address.String()))
		}
	}
	return ids
}

// ByAddress knows a peer by the address that it calls from.
type ByAddress struct{}

// Authenticate returns the peer of a gRPC call.
func (ByAddress) Authenticate(ctx context.Context) (Peer, error) {
	if from, ok := peer.FromContext(ctx); ok {
		if address, err := netip.ParseAddrPort(from.Addr.String()); err == nil {
			return Peer{IP: address.Addr().Unmap()}, nil
		}
	}
	return Peer{}, status.Error(codes.Unauthenticated, "the caller has no IP address")
}
