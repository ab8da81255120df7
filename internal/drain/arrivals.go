package drain

import "time"

// Arrivals turns readings of a counter into the time of the last arrival.
type Arrivals struct {
	// Source tells counters apart. One that has replaced another may have missed arrivals.
	Source int64
	Count  int64
	Last   time.Duration
}

// Saw takes a reading. A change counts as an arrival now, which errs towards waiting.
func (a Arrivals) Saw(source, count int64, now time.Duration) Arrivals {
	if source == a.Source && count == a.Count {
		return a
	}
	return Arrivals{Source: source, Count: count, Last: now}
}
