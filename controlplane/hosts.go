package controlplane

import (
	"context"
	"net/netip"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/mesh"
	"github.com/lameduck-mesh/lameduck/controlplane/internal/source/file"
	"github.com/lameduck-mesh/lameduck/internal/exitreport"
)

// hosts is the platform outside Kubernetes, where a pod is known by its address.
type hosts struct{ *file.Source }

func (hosts) WatchAge() *float64 { return nil }

func (hosts) Identify(ctx context.Context) (mesh.Caller, error) {
	if from, ok := peer.FromContext(ctx); ok {
		if address, err := netip.ParseAddrPort(from.Addr.String()); err == nil {
			return host{address.Addr().Unmap()}, nil
		}
	}
	return nil, status.Error(codes.Unauthenticated, "the caller has no IP address")
}

type host struct{ ip netip.Addr }

// Own lets a host speak only for its own address. A caller on loopback is on our host, which has many.
func (h host) Own(addresses []string) []mesh.PodID {
	var own []mesh.PodID
	for _, text := range addresses {
		if address, err := netip.ParseAddrPort(text); err == nil && (address.Addr() == h.ip || h.ip.IsLoopback()) {
			own = append(own, mesh.PodID(address.String()))
		}
	}
	return own
}

func (host) Identity() string                         { return "" }
func (host) Name() string                             { return "" }
func (host) Follow(context.Context, func())           {}
func (host) Facts() mesh.Facts                        { return mesh.Facts{} }
func (host) Departure(context.Context) mesh.Departure { return mesh.Departure{} }
func (host) Record(context.Context, exitreport.Exit)  {}
