// Package filterapi is what the sidecar and the filter say to each other. It is compiled
// to wasm, where every kilobyte costs Envoy compile time, so it has its own small encoding.
package filterapi

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/drain"
)

const (
	// Header carries a Question on the control listener; the answer is the body.
	Header = "x-lameduck-query"
	// FaultText starts the line that the filter logs when it has stopped counting.
	FaultText = "lameduck filter fault"
)

// Op is what the sidecar asks for.
type Op int

// The things that the sidecar can ask for.
const (
	// Count asks only for the counts, which every answer has.
	Count Op = iota
	// Decide also runs the drain rule.
	Decide
	// SetGate moves the gate to Observed.Gate.
	SetGate
)

// Question carries Envoy's own counts in Observed, so that a request that the
// filter never saw still holds the drain. The filter keeps nothing between
// questions, so any worker can answer.
type Question struct {
	Op     Op
	Now    time.Duration
	Policy drain.Policy
	// Observed.Gate is the state that the sidecar means to keep. The filter lowers it to the one in effect.
	Observed drain.Observed
	Arrivals drain.Arrivals
}

// Answer holds the question's Observed and Arrivals as the filter has completed them.
type Answer struct {
	Decision drain.Decision
	Observed drain.Observed
	Arrivals drain.Arrivals
	// Seen counts every exchange but probes; TurnedBack is the gate's share of it.
	Seen, TurnedBack int64
	// Gate is the filter's own, whatever the question said.
	Gate drain.Gate
}

// fields lists pointers to all that is encoded, in order.
func (q *Question) fields() []any {
	p := &q.Policy
	return append(state(&q.Observed, &q.Arrivals), (*int)(&q.Op), &q.Now,
		&p.Settle, &p.Guard, &p.QuietPeriod, &p.MinDrain, &p.StreamWait, &p.Cleanup, &p.MeshOnly,
		&p.AppGrace, &p.HasOwnHook)
}

func (a *Answer) fields() []any {
	d := &a.Decision
	return append(state(&a.Observed, &a.Arrivals), &d.Release, (*int)(&d.Gate), (*string)(&d.Cause), &d.Until,
		&a.Seen, &a.TurnedBack, (*int)(&a.Gate))
}

// state lists the fields that a question and its answer share.
func state(o *drain.Observed, a *drain.Arrivals) []any {
	return []any{
		&o.Grace, &o.Counted, &o.Requests, &o.Streams, &o.LastArrival, (*int)(&o.Gate),
		&o.GRPC, &o.Latecomers, &o.Longest, &o.SawOutside, &o.Filter, &o.Alone, (*int)(&o.Last),
		&o.Unrouted, &o.UnroutedAt, &o.Held, &o.Private, &o.HasPeer, &o.StillDialled,
		&o.Untouched, &o.BusyUntouched, &o.RecentUntouched,
		&a.Source, &a.Count, &a.Last,
	}
}

// Encode writes the question as a header value.
func (q *Question) Encode() string { return encode(q.fields()) }

// Decode is the inverse of Encode.
func (q *Question) Decode(text string) error { return decode(text, q.fields()) }

// Encode writes the answer as a body.
func (a *Answer) Encode() string { return encode(a.fields()) }

// Decode is the inverse of Encode.
func (a *Answer) Decode(text string) error { return decode(text, a.fields()) }

func encode(fields []any) string {
	words := make([]string, len(fields))
	for i, field := range fields {
		switch f := field.(type) {
		case *string:
			words[i] = *f
		case *bool:
			words[i] = strconv.FormatBool(*f)
		case *int:
			words[i] = strconv.Itoa(*f)
		case *int64:
			words[i] = strconv.FormatInt(*f, 10)
		case *time.Duration:
			words[i] = strconv.FormatInt(int64(*f), 10)
		}
	}
	return strings.Join(words, ",")
}

func decode(text string, fields []any) error {
	words := strings.Split(text, ",")
	if len(words) != len(fields) {
		return errors.New("the filter and the sidecar are of different versions")
	}
	for i, field := range fields {
		var err error
		switch f := field.(type) {
		case *string:
			*f = words[i]
		case *bool:
			*f, err = strconv.ParseBool(words[i])
		case *int:
			*f, err = strconv.Atoi(words[i])
		case *int64:
			*f, err = strconv.ParseInt(words[i], 10, 64)
		case *time.Duration:
			*(*int64)(f), err = strconv.ParseInt(words[i], 10, 64)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
