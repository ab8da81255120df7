//go:build wasip1

package main

import (
	"strconv"

	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm"
)

// counts are Envoy metrics, which are atomic and shared by all workers.
type counts struct {
	// started less finished is the requests in flight. A stream starts as a request.
	started, finished proxywasm.MetricCounter
	// refused never started; turnedBack also counts those that raced the gate.
	refused, turnedBack proxywasm.MetricCounter
	streams             proxywasm.MetricGauge
	// lateStreams are known by their answer, so Envoy's own counters take them for requests.
	lateStreams proxywasm.MetricGauge
	gate        proxywasm.MetricGauge
}

func defineCounts(generation int64) counts {
	prefix := "lameduck." + strconv.FormatInt(generation, 10) + "."
	return counts{
		started:     proxywasm.DefineCounterMetric(prefix + "started"),
		finished:    proxywasm.DefineCounterMetric(prefix + "finished"),
		refused:     proxywasm.DefineCounterMetric(prefix + "refused"),
		turnedBack:  proxywasm.DefineCounterMetric(prefix + "turned_back"),
		streams:     proxywasm.DefineGaugeMetric(prefix + "streams"),
		lateStreams: proxywasm.DefineGaugeMetric(prefix + "late_streams"),
		gate:        proxywasm.DefineGaugeMetric(prefix + "gate"),
	}
}

func (c *counts) gateClosed() bool { return c.gate.Value() != 0 }

func (c *counts) closeGate() { c.gate.Add(1) }

func (c *counts) openGate() { c.gate.Add(-c.gate.Value()) }
