package envoy

import (
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

// addGateway routes by Host to Services.
func (c Config) addGateway(r *Resources, services []service) {
	const name = "gateway"
	manager := connectionManager(inboundStats, name, removeHeader(traffic.MarkHeader))
	// This is the edge, where a client's X-Forwarded-Proto is not believed.
	manager.XffNumTrustedHops = 0
	c.drainable(manager)
	manager.HttpFilters = append(manager.HttpFilters, c.markingRouter())
	l := listener(name, c.Gateway)
	l.FilterChains = []*listenerv3.FilterChain{httpChain(manager)}
	paceSlowReaders(l)
	c.serveTLS(l)

	var hosts []*routev3.VirtualHost
	taken := map[string]bool{}
	for _, s := range services {
		var domains []string
		for _, host := range s.Hosts {
			// Envoy would reject every route over one host that two Services claim.
			if !taken[host] {
				taken[host], domains = true, append(domains, host)
			}
		}
		if len(domains) > 0 {
			hosts = append(hosts, virtualHost(s.called, domains, c.call(s.called)))
		}
	}
	routes := routeTable(name, append(hosts,
		virtualHost("|unknown", []string{"*"}, answer(everyPath(), 404, "no Service has this Host\n")))...)
	// Clients put the gateway's port in Host.
	routes.IgnorePortInHostMatching = true
	r.Listeners, r.Routes = append(r.Listeners, l), append(r.Routes, routes)
}
