package inflight

import (
	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy/admin"
)

// Counts is one reading of what is in flight. The numbers are valid only if Known is true.
type Counts struct {
	Known bool
	// Requests and Streams are all that are in flight.
	Requests, Streams int64
	// Latecomers are outside requests that came after the drain's cut-off, and are included in Requests. RawTCP are the
	// connections of Envoy's TCP proxy, and are included in Streams.
	Latecomers, RawTCP int64
	// HandedOff are the requests in flight at a peer. They are in neither Requests nor Streams.
	HandedOff int64
	// TurnedBack is the total of the mesh requests that the gate has turned back.
	TurnedBack int64
	// Stats are the Envoy stats behind this reading. It is nil if Envoy is not running, or did not answer.
	Stats admin.Stats
	// Start says which Envoy they are from. It is a supervisor.State.Starts.
	Start int64
}

// countsOf adds up Envoy's stats.
func countsOf(stats admin.Stats) Counts {
	c := Counts{
		Known:      true,
		Latecomers: stats.InFlight(envoy.Latecomers),
		HandedOff:  stats.InFlight(envoy.HandedOff),
		RawTCP:     max(stats[envoy.StatTCPStarted]-stats[envoy.StatTCPEnded], 0),
		TurnedBack: stats[envoy.StatTurnedBack],
		Stats:      stats,
	}
	c.Streams = stats.InFlight(envoy.Streams) + c.RawTCP
	c.Requests = stats.InFlight(envoy.Requests) + stats.Unclassified() + c.Latecomers
	return c
}

// SawOutside reports whether this Envoy has had a request or a health check from outside the mesh. Raw TCP counts too,
// since it has no mark to show that it comes from a mesh caller.
func (c Counts) SawOutside() bool {
	return c.Outside().Requests+c.Stats[envoy.StatOutsideChecks]+c.Stats[envoy.StatTCPStarted] > 0
}

// SawMesh reports whether this Envoy has had a request from a mesh caller.
func (c Counts) SawMesh() bool { return c.Stats[envoy.StatMesh] > 0 }

// Cut is one Envoy's total of answers that the app ended before they were complete.
type Cut struct{ Start, Total int64 }

// Cut returns this Envoy's total.
func (c Counts) Cut() Cut { return Cut{c.Start, c.Stats[envoy.StatCut]} }

// Outside are the totals of the pod's outside requests, and of those that were sent to a peer.
type Outside struct {
	// Known is false if they could not be read.
	Known               bool
	Requests, HandedOff int64
}

// Outside returns the totals of outside requests, without health checks.
func (c Counts) Outside() Outside {
	return Outside{
		Known:     c.Stats != nil,
		Requests:  c.Stats[envoy.StatOutside] + c.Stats[envoy.StatOutsideKept],
		HandedOff: c.Stats[envoy.HandedOff.Total()],
	}
}

// Answers holds the totals of the pod's requests and of those that failed. Probes counts health checks, which are in
// neither.
type Answers struct{ Total, Failed, Probes int64 }

func (c Counts) answers() Answers {
	return Answers{Total: c.Stats.Arrivals(), Failed: c.Stats[envoy.StatFailed], Probes: c.Stats[envoy.Probes.Total()]}
}
