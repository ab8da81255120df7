// Package traffictest holds one table of requests and their kinds. Requests are classified in two places, by
// traffic.Rules.Classify and by Envoy's own counters, and the tests of both read this table so that they agree.
package traffictest

import "github.com/lameduck-mesh/lameduck/internal/traffic"

// Case is a request, and the Kind that it has under Rules.
type Case struct {
	Name   string
	Method string
	// Path is empty for a CONNECT request.
	Path string
	// Header has its names in lower case.
	Header map[string]string
	Want   traffic.Kind
}

// Rules are the settings under which the Cases hold. Some prefixes look like patterns, and must be taken literally.
func Rules() traffic.Rules {
	return traffic.Rules{
		ProbeAgents:  []string{"kube-probe/", "odd (*) agent"},
		ScrapeAgents: []string{"Alloy/"},
		StreamPaths:  []string{"/watch", "/v1.0/feed", "/list?follow"},
	}
}

// Cases returns the table.
func Cases() []Case {
	agent := func(value string) map[string]string { return map[string]string{"user-agent": value} }
	accept := func(value string) map[string]string { return map[string]string{"accept": value} }
	upgrade := func(to string) map[string]string { return map[string]string{"connection": "upgrade", "upgrade": to} }
	probeUpgrade := upgrade("websocket")
	probeUpgrade["user-agent"] = "kube-probe/1.34"
	return []Case{
		{"no headers", "GET", "/", nil, traffic.Request},
		{"an ordinary client", "GET", "/", agent("curl/8"), traffic.Request},
		{"a gRPC method", "GET", "/shop.Cart/Add", nil, traffic.Request},

		{"a probe's agent", "GET", "/", agent("kube-probe/1.34"), traffic.Probe},
		{"a probe's agent and no more", "GET", "/", agent("kube-probe/"), traffic.Probe},
		{"an agent that looks like a pattern", "GET", "/", agent("odd (*) agent 1"), traffic.Probe},
		{"a probe's agent with bytes that are not UTF-8", "GET", "/", agent("kube-probe/\xff"), traffic.Probe},
		{"part of a probe's agent", "GET", "/", agent("kube-probe"), traffic.Request},
		{"a probe's agent in the middle", "GET", "/", agent("my kube-probe/1.34"), traffic.Request},
		{"a probe's agent in another case", "GET", "/", agent("Kube-Probe/1.34"), traffic.Request},
		{"a default agent that is not configured", "GET", "/", agent("Prometheus/3.0"), traffic.Request},
		{"a scrape", "GET", "/", agent("Alloy/v1.9"), traffic.Probe},
		{"a scraper's HEAD", "HEAD", "/", agent("Alloy/v1.9"), traffic.Probe},
		{"a scraper that pushes", "POST", "/", agent("Alloy/v1.9"), traffic.Request},
		{"a gRPC health check", "GET", "/grpc.health.v1.Health/Check", nil, traffic.Probe},
		{"a gRPC health watch", "GET", "/grpc.health.v1.Health/Watch", nil, traffic.Probe},
		{"a service named like gRPC's health", "GET", "/grpc.health.v1.Healthy/Check", nil, traffic.Request},

		{"a stream path", "GET", "/watch", nil, traffic.Stream},
		{"below a stream path", "GET", "/watch/pods?since=1", nil, traffic.Stream},
		{"a longer name than a stream path", "GET", "/watches", nil, traffic.Stream},
		{"a stream path in the middle", "GET", "/api/watch", nil, traffic.Request},
		{"a stream path in another case", "GET", "/Watch", nil, traffic.Request},
		{"a stream path with a dot", "GET", "/v1.0/feed", nil, traffic.Stream},
		{"another character for the dot", "GET", "/v1x0/feed", nil, traffic.Request},
		{"a stream path with its query", "GET", "/list?follow=1", nil, traffic.Stream},
		{"a stream path without its query", "GET", "/list", nil, traffic.Request},
		{"a WebSocket", "GET", "/", upgrade("websocket"), traffic.Stream},
		{"any other upgrade", "GET", "/", upgrade("SPDY/3.1"), traffic.Stream},
		{"CONNECT", "CONNECT", "", nil, traffic.Stream},
		{"accepts only events", "GET", "/", accept("text/event-stream"), traffic.Stream},
		{"accepts events last", "GET", "/", accept("application/json, text/event-stream"), traffic.Request},
		{"accepts events first", "GET", "/", accept("text/event-stream, application/json"), traffic.Request},
		{"accepts anything", "GET", "/", accept("*/*"), traffic.Request},

		{"an unknown method", "FROB", "/", nil, traffic.Request},
		{"a POST", "POST", "/", nil, traffic.Request},
		{"a POST that accepts only events", "POST", "/", accept("text/event-stream"), traffic.Request},
		{"a POST for events on a stream path", "POST", "/watch", accept("text/event-stream"), traffic.Stream},
		{"a PUT that accepts only events", "PUT", "/", accept("text/event-stream"), traffic.Stream},

		{"a probe of a stream path", "GET", "/watch", agent("kube-probe/1.34"), traffic.Probe},
		{"a probe that upgrades", "GET", "/", probeUpgrade, traffic.Probe},
		{"a health watch for events", "GET", traffic.HealthPath + "Watch", accept("text/event-stream"), traffic.Probe},
	}
}
