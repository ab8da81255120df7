package inbound

import (
	"time"

	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/envoy/internal/hop"
	"github.com/lameduck-mesh/lameduck/envoy/internal/pb"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

// These limits are from Envoy's guide for edge proxies. They apply to the connections of untrusted clients.
const (
	edgeStreams     = 100
	edgeIdleTimeout = time.Hour
)

// addGateway adds a gateway's listener, whose HTTP filter chain ends with callFilters.
func (c builder) addGateway(r *envoy.Resources, callFilters []*hcmv3.HttpFilter) {
	l := pb.Listener(envoy.GatewayName, c.Gateway)
	tuneForClients(l)
	c.setChains(l, envoy.Port{Protocol: routing.HTTP, Refuses: c.AwaitsHosts}, func(from client) (chains portChains) {
		chains.http, chains.http2 = httpChains(c.gatewayManager(from, callFilters))
		return chains
	})
	r.Listeners = append(r.Listeners, l)
}

func (c builder) gatewayManager(from client, callFilters []*hcmv3.HttpFilter) *hcmv3.HttpConnectionManager {
	manager := c.clientManager(from, envoy.GatewayName,
		pb.RemoveHeader(traffic.MarkHeader),
		pb.RemoveHeader(envoy.KeepBodyHeader),
		hop.DescribeAsFirst(),
	)
	c.makeDrainable(manager)
	if from == untrusted {
		manager.Http2ProtocolOptions.MaxConcurrentStreams = pb.U32(edgeStreams)
		manager.CommonHttpProtocolOptions.IdleTimeout = durationpb.New(edgeIdleTimeout)
	}
	manager.AccessLog = append(manager.AccessLog, c.GatewayCounters()...)
	manager.AccessLog = append(manager.AccessLog, hop.CallLosses())
	manager.AccessLog = append(manager.AccessLog, c.CallMetrics(c.OnNoProbe())...)
	manager.AccessLog = append(manager.AccessLog, c.AccessLog(envoy.CallTrace)...)
	manager.LocalReplyConfig = hop.CallFailures()
	manager.HttpFilters = append(manager.HttpFilters, callFilters...)
	return manager
}
