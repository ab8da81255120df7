package inbound

// This file puts routes for the most common requests first. That saves CPU, and does not change where a request goes.

import (
	"net/http"
	"slices"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/envoy/internal/hop"
	"github.com/lameduck-mesh/lameduck/envoy/internal/pb"
	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/filterapi"
	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

// commonRoutes match the GETs, gRPC calls and small POSTs that are neither probes nor streams, except on new HTTP/1
// connections. They use the plugins CountGET and CountPOST, which read no request header and cannot recognise a
// latecomer. So these routes exist only while the gate is open.
func (c builder) commonRoutes(app string, port envoy.Port) []*routev3.Route {
	if c.Gate != drain.GateOpen {
		return nil
	}
	plain := append(pb.AllHeaders{pb.Not(pb.HasHeader("upgrade"))}, c.SurelyNoProbe()...)
	if paths := c.Settings.Rules.StreamPaths; len(paths) > 0 {
		plain = append(plain, pb.Not(pb.HeaderMatches(":path", pb.StartsWith(paths...))))
	}
	marked := pb.HasHeader(traffic.MarkHeader)
	if len(c.Names) > 0 {
		marked = pb.HeaderMatches(traffic.MarkHeader, pb.StartsWith(c.Names[0]+" "))
	}
	isGET := pb.HeaderMatches(":method", pb.Exactly(http.MethodGet))
	isPOST := pb.HeaderMatches(":method", pb.Exactly(http.MethodPost))
	wantsEvents := pb.HeaderMatches("accept", pb.Exactly(traffic.EventStream))

	var routes []*routev3.Route
	for _, kind := range []struct {
		role filterapi.Role
		is   pb.AllHeaders
		// isHTTP2 is true if only HTTP/2 requests match. Otherwise the route must exclude new HTTP/1 connections.
		isHTTP2 bool
	}{
		{filterapi.CountGET, pb.AllHeaders{isGET, pb.Not(wantsEvents)}, false},
		{filterapi.CountPOST, pb.AllHeaders{isPOST, hop.IsGRPC(), hop.IsHTTP2()}, true},
		{filterapi.CountPOST, pb.AllHeaders{isPOST, pb.HasLengthUnder(envoy.LeastBody)}, false},
	} {
		mesh, outside := toApp(classCluster(envoy.Requests, app)), toApp(classCluster(envoy.Requests, app))
		if c.HandsOff(port) {
			outside = c.orToPeers(classCluster(envoy.Requests, app), port)
		}
		mesh.Match.Headers = slices.Concat(kind.is[:1], pb.AllHeaders{marked}, kind.is[1:], plain)
		outside.Match.Headers = slices.Concat(kind.is[:1], mayBeHandedOff(port), kind.is[1:], plain)
		if !kind.isHTTP2 {
			mesh.Match.Headers = append(mesh.Match.Headers, pb.Not(hop.IsNewAtCaller()))
			outside.Match.Headers = append(outside.Match.Headers, pb.Not(hop.IsNewHere()))
		}
		mesh.TypedPerFilterConfig = pb.Enable(string(kind.role))
		if kind.role == filterapi.CountPOST && !kind.isHTTP2 {
			mesh.TypedPerFilterConfig = pb.Enable(string(kind.role), hop.LingerName)
		}
		outside.TypedPerFilterConfig = pb.Enable(string(kind.role))
		outside.TypedPerFilterConfig[saveMarkFilter] = pb.Disabled()
		routes = append(routes, withoutClassifier(mesh), withoutClassifier(outside))
	}
	return routes
}

// commonOrigins returns virtual clusters for the most common requests. They come before originCounters, so that Envoy's
// search for a match ends early.
func (c builder) commonOrigins(port envoy.Port) []*routev3.VirtualCluster {
	mesh := pb.AllHeaders{
		pb.HasHeader(traffic.MarkHeader),
		pb.Not(pb.HeaderMatches(traffic.MarkHeader, pb.Contains(hop.HandOffWord))),
	}
	outside := &routev3.VirtualCluster{
		Name:    envoy.KeptStats,
		Headers: append(mayBeHandedOff(port), c.SurelyNoProbe()...),
	}
	if c.HandsOff(port) {
		outside.Name = envoy.OutsideStats
	}
	return []*routev3.VirtualCluster{{Name: envoy.MeshStats, Headers: mesh}, outside}
}

// originCounters returns the virtual clusters that count a port's requests by origin. Outside requests that no peer
// could take have a counter of their own. Envoy matches virtual clusters before the route removes the mark.
func (c builder) originCounters(port envoy.Port) []*routev3.VirtualCluster {
	var counters []*routev3.VirtualCluster
	for _, o := range c.Origins() {
		if o.Stats == envoy.OutsideStats {
			kept := pb.AllHeaders{pb.Not(pb.HasHeader(traffic.MarkHeader))}
			if c.HandsOff(port) && len(port.OwnPaths) > 0 {
				kept = append(kept, hasPath(port.OwnPaths))
			} else if c.HandsOff(port) {
				// This can never match. It keeps the counter alive, with the requests from before the pod had peers.
				kept = append(kept, pb.HasHeader(traffic.MarkHeader))
			}
			counters = append(counters, &routev3.VirtualCluster{Name: envoy.KeptStats, Headers: kept})
		}
		for _, way := range o.Ways {
			counters = append(counters, &routev3.VirtualCluster{Name: o.Stats, Headers: way})
		}
	}
	return counters
}
