// Package settings declares each setting once. Its flag, variable, annotation,
// validation and line in the reference come from that declaration. It imports
// only the packages below filter.
package settings

import (
	"time"

	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

// Settings are what a pod's owner can choose.
type Settings struct {
	Policy     drain.Policy
	Rules      traffic.Rules
	ShortGrace time.Duration
	DeadAfter  time.Duration
	CloseWait  time.Duration
	Filter     bool
	// Workers is zero to follow the CPUs that the sidecar is given.
	Workers int
}

// Table declares the settings, bound to s.
func (s *Settings) Table() Table {
	p := &s.Policy
	return Table{
		{"quiet-period", "30s", "How long nothing must arrive before the release, when the pod may have outside callers or anything is unknown.", Duration(&p.QuietPeriod, 0)},
		{"guard", "2s", "The same wait for an unrouted pod that has had no outside caller, and the least wait without the filter.", Duration(&p.Guard, 0)},
		{"settle", "50ms", "The same wait for an unrouted pod that takes mesh callers only.", Duration(&p.Settle, 0)},
		{"min-drain", "0s", "The least time from the hook to the release, for load balancers that go quiet and then send again.", Duration(&p.MinDrain, 0)},
		{"short-grace", "12s", "The longest grace period for a hook with no delete behind it.", Duration(&s.ShortGrace, time.Second)},
		{"stream-wait", "30s", "How long, from the hook, streams hold the release.", Duration(&p.StreamWait, 0)},
		{"cleanup", "auto", "The end of the grace period that is kept for the app's SIGTERM. With auto it is a sixth, from 1s to 5s.", OrAuto(&p.Cleanup, Duration(&p.Cleanup, time.Millisecond))},
		{"dead-after", "10s", "How soon this pod's calls end when the pod that they reached goes silent.", Duration(&s.DeadAfter, 2*time.Second)},
		{"close-wait", "1s", "How long a client may stall at the end of an answer on an HTTP/1 connection that is closing. Idle and upgraded connections end later by as much.", Duration(&s.CloseWait, 100*time.Millisecond)},
		{"callers", "any", "Who calls this pod: any, or mesh for mesh callers only.", Switch(&p.MeshOnly, "mesh", "any")},
		{"filter", "on", "Whether the wasm filter is loaded: on, or off to save its memory.", Switch(&s.Filter, "on", "off")},
		{"probe-agents", "kube-probe/,Prometheus/,ELB-HealthChecker/,GoogleHC/,Load Balancer Agent,Edge Health Probe", "The User-Agents of probes, as prefixes with commas between.", List(&s.Rules.ProbeAgents, "", "kube-probe/,my-checker")},
		{"stream-paths", "", "Paths whose requests never end and so count as streams, as prefixes with commas between.", List(&s.Rules.StreamPaths, "/", "/watch,/poll")},
		{"workers", "auto", "Envoy's worker threads. With auto it follows the sidecar's CPU request in Kubernetes, and is at most 2 elsewhere.", OrAuto(&s.Workers, Number(&s.Workers, 1, 256))},
	}
}

// Default returns the settings that nobody has changed.
func Default() Settings {
	var s Settings
	s.Table().Reset()
	return s
}
