package envoy

// This file holds the access log filters from which the counters and the traces are built.

import (
	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	logdatav3 "github.com/envoyproxy/go-control-plane/envoy/data/accesslog/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// onLogType passes the entries of one moment, such as the start of an exchange.
func onLogType(moment logdatav3.AccessLogType) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_LogTypeFilter{
		LogTypeFilter: &accesslogv3.LogTypeFilter{Types: []logdatav3.AccessLogType{moment}},
	}}
}

// onMetadata passes an entry if the named filter has set the key in the dynamic metadata.
func onMetadata(filter, key string) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_MetadataFilter{
		MetadataFilter: &accesslogv3.MetadataFilter{
			Matcher:            hasMetadata(filter, key),
			MatchIfKeyNotFound: wrapperspb.Bool(false),
		},
	}}
}

// switchedOn passes every entry while the runtime key is 100, and none while it is unset.
func switchedOn(key string) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_RuntimeFilter{
		RuntimeFilter: &accesslogv3.RuntimeFilter{RuntimeKey: key, UseIndependentRandomness: true},
	}}
}

func onHeader(header *routev3.HeaderMatcher) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_HeaderFilter{
		HeaderFilter: &accesslogv3.HeaderFilter{Header: header},
	}}
}

// noneOf returns the inverse of each matcher, to be joined by allOf.
func noneOf(headers []*routev3.HeaderMatcher) []*accesslogv3.AccessLogFilter {
	filters := make([]*accesslogv3.AccessLogFilter, len(headers))
	for i, header := range headers {
		filters[i] = onHeader(not(header))
	}
	return filters
}

func anyOf(headers []*routev3.HeaderMatcher) *accesslogv3.AccessLogFilter {
	if len(headers) == 1 {
		return onHeader(headers[0])
	}
	or := &accesslogv3.OrFilter{}
	for _, header := range headers {
		or.Filters = append(or.Filters, onHeader(header))
	}
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_OrFilter{OrFilter: or}}
}

func allOf(filters ...*accesslogv3.AccessLogFilter) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_AndFilter{
		AndFilter: &accesslogv3.AndFilter{Filters: filters},
	}}
}
