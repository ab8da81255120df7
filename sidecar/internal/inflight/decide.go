package inflight

import (
	"context"
	"slices"
	"time"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/filterapi"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy/wasm"
)

// Question is what the lifecycle knows of a drain, for the rule to be run on.
type Question struct {
	Hook   time.Time
	Policy drain.Policy
	// Observed holds what the control plane has said. The reading adds the counts.
	Observed drain.Observed
	// History is from the drain's last reading.
	History History
}

// Reading is the rule's decision, and all that it went by.
type Reading struct {
	Observed drain.Observed
	Decision drain.Decision
	History  History
	// UntouchedHTTP are the HTTP ports that have had connections outside Envoy since the hook.
	UntouchedHTTP []uint16
	Outside       Outside
	// Cut is Envoy's total of answers that ended short. BusyTCP are the connections in use that are not HTTP.
	Cut, BusyTCP int64
}

// History is what one reading must pass to the next, to turn counters into the times of arrivals.
type History struct {
	byEnvoy, byFilter, tcpConnections, tcpBytes, kept drain.Arrivals
	// untouchedPorts have had connections outside Envoy since the hook.
	untouchedPorts []uint16
	// sawKept is true once an outside request has come that no peer could take.
	sawKept bool
	// LastRequest is when a request last arrived or was in flight, for the exit report. It is zero with none.
	LastRequest time.Duration
}

// Decide reads Envoy's own counters, and has the filter run the rule on those and its own.
// With no filter it runs the rule here.
func (r *Reader) Decide(ctx context.Context, q Question) Reading {
	// A slow Envoy must not push the release much past the deadline.
	untilDeadline := q.Policy.Deadline(q.Observed.Grace) - time.Since(q.Hook)
	timeout := min(CountTimeout, max(untilDeadline, 100*time.Millisecond))
	counting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// The gate is read before the counts, so that no request can slip in between a count of none and the release.
	gate := r.gateOfRoutes()
	counts := r.countByEnvoy(counting)
	now := time.Since(q.Hook)
	reading := r.observe(q, counts, now)
	reading.Observed.Gate = gate

	decided := false
	if r.Filter.Status() == wasm.On {
		asking, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		decided = r.decideInFilter(asking, q.Policy, &reading, now)
	}
	if !decided {
		reading.Observed.LastArrival = max(reading.Observed.LastArrival, reading.History.byEnvoy.Last)
		reading.Decision = drain.Decide(q.Policy, reading.Observed, now)
	}
	if counts.Known && reading.Observed.Requests+reading.Observed.Latecomers > 0 {
		reading.History.LastRequest = now
	}
	return reading
}

func (r *Reader) gateOfRoutes() drain.Gate {
	if !r.Envoy().Running {
		return drain.GateClosed // nothing gets in
	}
	return r.RouteGate()
}

// observe adds Envoy's own counts to what the lifecycle knows.
func (r *Reader) observe(q Question, counts Counts, now time.Duration) Reading {
	state := r.Envoy()
	history := q.History
	if counts.Known && state.Running {
		history = history.saw(state.Starts, counts, now)
	}
	o := q.Observed
	o.Counted = counts.Known
	o.Requests = counts.Requests - counts.Latecomers
	o.GRPC = counts.GRPC
	o.Latecomers = counts.Latecomers
	o.Streams = counts.Streams
	// A pool's connections stay open for ever, so raw TCP holds a drain only while bytes are moving.
	busyTCP := counts.RawTCP
	if now-history.tcpBytes.Last >= q.Policy.Guard {
		o.Streams -= counts.RawTCP
		busyTCP = 0
	}
	o.LastArrival = history.tcpConnections.Last
	o.Longest = r.LongestRequest()

	// An earlier Envoy took its record of outside callers with it.
	knowsAllCallers := state.Running && state.Starts == 1 && !r.Restarted
	o.SawOutside = !knowsAllCallers || r.Uncaptured || counts.SawOutside()
	// A peer is of no use to callers whose traffic cannot be handed off.
	o.HasPeer = o.HasPeer && !history.sawKept && counts.Stats[envoy.StatTCPStarted] == 0

	reading := Reading{Observed: o, History: history, Outside: counts.Outside(), Cut: counts.Cut(), BusyTCP: busyTCP}
	r.observeUntouched(q, &reading)
	return reading
}

// observeUntouched adds what the kernel knows of the connections that do not pass through Envoy.
func (r *Reader) observeUntouched(q Question, reading *Reading) {
	seen := r.Untouched()
	o := &reading.Observed
	o.Untouched = int64(len(seen.Open))
	o.BusyUntouched = int64(len(seen.Busy()))
	reading.BusyTCP += o.BusyUntouched
	if sinceHook := seen.LastCall().Sub(q.Hook); seen.Blind || sinceHook > -q.Policy.QuietPeriod {
		o.RecentUntouched, o.SawOutside, o.HasPeer = true, true, false
		o.LastArrival = max(o.LastArrival, sinceHook)
	}

	ports := slices.Clone(reading.History.untouchedPorts)
	for _, connection := range seen.Open {
		if connection.Used {
			ports = append(ports, connection.Port)
		}
	}
	for port, at := range seen.CalledAt {
		if at.After(q.Hook) {
			ports = append(ports, port)
		}
	}
	slices.Sort(ports)
	reading.History.untouchedPorts = slices.Compact(ports)
	isOther := func(port uint16) bool { return !r.IsHTTP(port) }
	reading.UntouchedHTTP = slices.DeleteFunc(slices.Clone(reading.History.untouchedPorts), isOther)
}

// saw takes the counters of one Envoy.
func (h History) saw(source int64, counts Counts, now time.Duration) History {
	stats := counts.Stats
	if h.byEnvoy.Source != 0 && stats.Arrivals() > h.byEnvoy.Count {
		h.LastRequest = now
	}
	h.sawKept = h.sawKept || h.kept.Source != 0 && stats[envoy.StatOutsideKept] > h.kept.Count
	h.kept = h.kept.Saw(source, stats[envoy.StatOutsideKept], now)
	h.byEnvoy = h.byEnvoy.Saw(source, stats.Arrivals(), now)
	h.tcpConnections = h.tcpConnections.Saw(source, stats[envoy.StatTCPStarted], now)
	h.tcpBytes = h.tcpBytes.Saw(source, stats[envoy.StatTCPToApp]+stats[envoy.StatTCPFromApp], now)
	return h
}

// decideInFilter completes a reading with the filter's counts and decision. It is false if the filter gave none.
func (r *Reader) decideInFilter(ctx context.Context, policy drain.Policy, reading *Reading, now time.Duration) bool {
	question := filterapi.Question{
		Op:       filterapi.Decide,
		Now:      now,
		Policy:   policy,
		Observed: reading.Observed,
		Arrivals: reading.History.byFilter,
	}
	question.Observed.Gate, _ = r.Filter.Gate()
	// Only the routes can hand off.
	if question.Observed.HasPeer && reading.Observed.Gate < drain.GateCutOff {
		question.Observed.Gate = min(question.Observed.Gate, drain.GateClosed)
	}
	answer, err := r.Filter.Ask(ctx, question)
	if err != nil || r.Filter.Status() != wasm.On {
		reading.Observed.Counted = false // Envoy's counts are old by now
		return false
	}
	reading.Decision = answer.Decision
	reading.Observed = answer.Observed
	reading.History.byFilter = answer.Arrivals
	return true
}
