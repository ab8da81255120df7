package assemble_test

// This file writes a configuration as an outline, with a line for each filter chain, route and cluster.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	compositev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/clusters/composite/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	groupv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/router/cluster_specifiers/priority_group/v3"

	"github.com/lameduck-mesh/lameduck/envoy"
)

func outline(r envoy.Resources) string {
	var text strings.Builder
	for _, l := range r.Listeners {
		fmt.Fprintln(&text, "listener", l.GetName())
		for _, chain := range l.GetFilterChains() {
			fmt.Fprintln(&text, "  chain", chainLine(chain))
		}
	}
	for _, table := range r.Routes {
		for _, host := range table.GetVirtualHosts() {
			fmt.Fprintln(&text, "routes", table.GetName(), "for", strings.Join(host.GetDomains(), " "))
			for _, route := range host.GetRoutes() {
				// Each route has a copy for CONNECT.
				if route.GetMatch().GetConnectMatcher() == nil {
					fmt.Fprintln(&text, " ", matchText(route.GetMatch()), "->", actionText(route))
				}
			}
		}
	}
	for _, cluster := range r.Clusters {
		fmt.Fprintln(&text, "cluster", clusterLine(cluster))
	}
	return text.String()
}

func lastWord(name string) string { return name[strings.LastIndex(name, ".")+1:] }

// managerOf is nil for a chain that is not HTTP.
func managerOf(chain *listenerv3.FilterChain) *hcmv3.HttpConnectionManager {
	for _, filter := range chain.GetFilters() {
		var manager hcmv3.HttpConnectionManager
		if filter.GetTypedConfig().UnmarshalTo(&manager) == nil {
			return &manager
		}
	}
	return nil
}

func chainLine(chain *listenerv3.FilterChain) string {
	words := []string{chain.GetName() + ":"}
	if chain.GetTransportSocket() != nil {
		words = append(words, "tls")
	}
	manager := managerOf(chain)
	for _, filter := range manager.GetHttpFilters() {
		if filter.GetDisabled() {
			words = append(words, "("+lastWord(filter.GetName())+")")
		} else {
			words = append(words, lastWord(filter.GetName()))
		}
	}
	if manager == nil {
		for _, filter := range chain.GetFilters() {
			words = append(words, lastWord(filter.GetName()))
		}
	}
	return strings.Join(words, " ")
}

func matchText(match *routev3.RouteMatch) string {
	var words []string
	for _, header := range match.GetHeaders() {
		word := header.GetName()
		if header.GetInvertMatch() {
			word = "!" + word
		}
		if value := header.GetStringMatch(); value != nil {
			text := cmp.Or(value.GetExact(), value.GetPrefix(), value.GetSuffix(), value.GetSafeRegex().GetRegex())
			word += fmt.Sprintf("~`%.40s`", text)
		}
		if length := header.GetRangeMatch(); length != nil {
			word += fmt.Sprint("<", length.GetEnd())
		}
		words = append(words, word)
	}
	if match.GetTlsContext() != nil {
		words = append(words, "plaintext")
	}
	for _, key := range match.GetDynamicMetadata() {
		words = append(words, "metadata:"+key.GetPath()[0].GetKey())
	}
	return cmp.Or(strings.Join(words, " "), "any")
}

func actionText(route *routev3.Route) string {
	action := route.GetRoute()
	text := action.GetCluster() + action.GetClusterHeader()
	var order groupv3.PriorityGroupClusterSpecifier
	if action.GetInlineClusterSpecifierPlugin().GetExtension().GetTypedConfig().UnmarshalTo(&order) == nil {
		groups := order.GetPriorityGroups()
		text = groups[0].GetClusters()[0].GetClusterName() + ", then " + groups[1].GetClusters()[0].GetClusterName()
	}
	if direct := route.GetDirectResponse(); direct != nil {
		text = fmt.Sprint(direct.GetStatus())
	}
	if retry := action.GetRetryPolicy(); retry != nil {
		text += fmt.Sprintf(", %d retries", retry.GetNumRetries().GetValue())
	}
	if limit := route.GetRequestBodyBufferLimit(); limit != nil {
		text += fmt.Sprintf(", keeps %g MiB", float64(limit.GetValue())/(1<<20))
	}
	for _, filter := range slices.Sorted(maps.Keys(route.GetTypedPerFilterConfig())) {
		var config routev3.FilterConfig
		if route.GetTypedPerFilterConfig()[filter].UnmarshalTo(&config) == nil && config.GetDisabled() {
			text += ", without " + filter
		} else {
			text += ", with " + filter
		}
	}
	return text
}

func clusterLine(cluster *clusterv3.Cluster) string {
	words := []string{cluster.GetName() + ":"}
	var composite compositev3.ClusterConfig
	switch custom := cluster.GetClusterType().GetTypedConfig(); {
	case custom.UnmarshalTo(&composite) == nil:
		words = append(words, fmt.Sprint(len(composite.GetClusters()), " attempts at"))
		for _, next := range composite.GetClusters() {
			if !slices.Contains(words, next.GetName()) {
				words = append(words, next.GetName())
			}
		}
	default:
		words = append(words, strings.ToLower(cluster.GetType().String()))
	}
	if source := cluster.GetUpstreamBindConfig().GetSourceAddress(); source != nil {
		words = append(words, "from", source.GetAddress())
	}
	if cluster.GetTransportSocket() != nil || len(cluster.GetTransportSocketMatches()) > 0 {
		words = append(words, "(tls)")
	}
	if cluster.GetConnectionPoolPerDownstreamConnection() {
		words = append(words, "(a pool for each client)")
	}
	return strings.Join(words, " ")
}
