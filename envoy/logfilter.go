package envoy

// This file holds the access log filters from which the counters and the traces are built.

import (
	"time"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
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

// onHeaders passes an entry whose request matches all the headers.
func onHeaders(headers allHeaders) *accesslogv3.AccessLogFilter {
	var filters []*accesslogv3.AccessLogFilter
	for _, header := range headers {
		filters = append(filters, onHeader(header))
	}
	return allOf(filters...)
}

// onAny passes an entry whose request matches in one of the ways.
func onAny(ways []allHeaders) *accesslogv3.AccessLogFilter {
	var filters []*accesslogv3.AccessLogFilter
	for _, way := range ways {
		filters = append(filters, onHeaders(way))
	}
	return anyOf(filters...)
}

// onNone is the inverse of onAny, which Envoy has no filter for.
func onNone(ways []allHeaders) *accesslogv3.AccessLogFilter {
	var filters []*accesslogv3.AccessLogFilter
	for _, way := range ways {
		var misses []*accesslogv3.AccessLogFilter
		for _, header := range way {
			misses = append(misses, onHeader(not(header)))
		}
		filters = append(filters, anyOf(misses...))
	}
	return allOf(filters...)
}

// onFlags passes an entry that has one of Envoy's response flags.
func onFlags(flags ...string) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_ResponseFlagFilter{
		ResponseFlagFilter: &accesslogv3.ResponseFlagFilter{Flags: flags},
	}}
}

// onReset passes a request whose connection or stream ended before its answer had begun.
func onReset() *accesslogv3.AccessLogFilter { return onFlags("UC", "UR", "LR") }

func onStatus(op accesslogv3.ComparisonFilter_Op, status uint32) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_StatusCodeFilter{
		StatusCodeFilter: &accesslogv3.StatusCodeFilter{Comparison: comparison(op, status)},
	}}
}

// onDuration passes an exchange that has lasted for at least d.
func onDuration(d time.Duration) *accesslogv3.AccessLogFilter {
	atLeast := comparison(accesslogv3.ComparisonFilter_GE, uint32(d.Milliseconds()))
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_DurationFilter{
		DurationFilter: &accesslogv3.DurationFilter{Comparison: atLeast},
	}}
}

func comparison(op accesslogv3.ComparisonFilter_Op, value uint32) *accesslogv3.ComparisonFilter {
	return &accesslogv3.ComparisonFilter{Op: op, Value: &corev3.RuntimeUInt32{DefaultValue: value}}
}

// anyOf and allOf take one filter or more. Envoy's own want at least two.
func anyOf(filters ...*accesslogv3.AccessLogFilter) *accesslogv3.AccessLogFilter {
	if len(filters) == 1 {
		return filters[0]
	}
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_OrFilter{
		OrFilter: &accesslogv3.OrFilter{Filters: filters},
	}}
}

func allOf(filters ...*accesslogv3.AccessLogFilter) *accesslogv3.AccessLogFilter {
	if len(filters) == 1 {
		return filters[0]
	}
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_AndFilter{
		AndFilter: &accesslogv3.AndFilter{Filters: filters},
	}}
}
