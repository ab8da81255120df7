//go:build wasip1

package main

import "strconv"

// counts are Envoy metrics, which are atomic and shared by all workers.
type counts struct {
	// started minus finished is the number of requests in flight. A stream starts as a request, and counts as
	// finished once it is known to be a stream.
	started, finished metric
	// refused counts the requests that the gate turned back before they were counted as started.
	refused metric
	// turnedBack counts all that the gate turned back: also probes, and requests that started just as it closed.
	turnedBack metric
	// streams is the number of streams in flight, late ones included.
	streams metric
	// lateStreams are known to be streams only by their response, so Envoy's own counters take them for requests.
	lateStreams metric
	// gate is zero while the gate is open.
	gate metric
}

// defineCounts names the metrics after the generation, so that a filter that is loaded again starts from zero.
func defineCounts(generation int64) counts {
	prefix := "lameduck." + strconv.FormatInt(generation, 10) + "."
	return counts{
		started:     defineMetric(counter, prefix+"started"),
		finished:    defineMetric(counter, prefix+"finished"),
		refused:     defineMetric(counter, prefix+"refused"),
		turnedBack:  defineMetric(counter, prefix+"turned_back"),
		streams:     defineMetric(gauge, prefix+"streams"),
		lateStreams: defineMetric(gauge, prefix+"late_streams"),
		gate:        defineMetric(gauge, prefix+"gate"),
	}
}

func (c *counts) gateClosed() bool { return c.gate.Value() != 0 }

func (c *counts) closeGate() { c.gate.Add(1) }

func (c *counts) openGate() { c.gate.Add(-c.gate.Value()) }
