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
	conn := l.anyReplica(ctx)
	if conn == nil {
		return ctx.Err()
	}
	replica, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).DeltaAggregatedResources(ctx)
	if err != nil {
		return nil //nolint:nilerr // keepSession logs it; Envoy would log it again at each try
	}
	// Returning ends both streams, and with them this goroutine.
	go func() {
		defer cancel()
		pump(envoy.Recv, func(request *discoveryv3.DeltaDiscoveryRequest) error {
			if node := request.GetNode(); node != nil {
				node.Extensions = nil // some 60 KiB that the replica would keep for each caller
			}
			return replica.Send(request)
		})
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
