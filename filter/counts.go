//go:build wasip1

package main

import "strconv"

// counts are Envoy metrics, which are atomic and shared by all workers.
type counts struct {
	// started less finished is the requests in flight. A stream starts as a request.
	started, finished metric
	// refused never started; turnedBack also counts those that raced the gate.
	refused, turnedBack metric
	streams             metric
	// lateStreams are known by their answer, so Envoy's own counters take them for requests.
	lateStreams metric
	gate        metric
}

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
