package link

import (
	"context"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
)

// Relay carries Envoy's ADS stream to a replica, message by message, so the
// acknowledgements are Envoy's own. When the replica goes, the stream ends, and
// Envoy opens another that says which versions it holds.
func (l *Link) Relay(envoy discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesServer) error {
	ctx, cancel := context.WithCancel(envoy.Context())
	defer cancel()
	// Read Envoy's requests even while no replica is connected. outbound.WithLastResort answers them as they are read.
	requests := make(chan *discoveryv3.DeltaDiscoveryRequest, 64)
	// Returning ends both streams, and with them the goroutines.
	go func() {
		defer close(requests)
		defer cancel()
		pump(envoy.Recv, func(r *discoveryv3.DeltaDiscoveryRequest) error {
			select {
			case requests <- r:
			case <-ctx.Done():
			}
			return ctx.Err()
		})
	}()
	conn := l.AnyReplica(ctx)
	if conn == nil {
		return ctx.Err()
	}
	replica, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).DeltaAggregatedResources(ctx)
	if err != nil {
		return nil //nolint:nilerr // keepSession logs it; Envoy would log it again at each try
	}
	go func() {
		defer cancel()
		for r := range requests {
			if node := r.GetNode(); node != nil {
				node.Extensions = nil // some 60 KiB that the replica would keep for each caller
			}
			if replica.Send(r) != nil {
				return
			}
		}
	}()
	pump(replica.Recv, envoy.Send)
	return nil
}

func pump[M any](receive func() (M, error), send func(M) error) {
	for {
		message, err := receive()
		if err != nil || send(message) != nil {
			return
		}
	}
}
