package statusapi

import (
	"github.com/lameduck-mesh/lameduck/internal/exitreport"
)

// WhyPath on the hook port serves a Why.
const WhyPath = "/why"

// Why is all that a sidecar knows of what its pod is waiting for. Times are seconds.
type Why struct {
	Status
	// Left is how long the present wait has to go if nothing changes.
	Left float64 `json:"left"`
	// Open holds the oldest exchanges. Those under a second old may be missing.
	Open []exitreport.Exchange `json:"open,omitempty"`
	// PathsHidden is true for a caller that came neither by a port-forward nor from the pod's own host.
	PathsHidden bool     `json:"pathsHidden,omitempty"`
	Outside     []Source `json:"outside,omitempty"`
	// SawOutside is true even if Outside has no address yet.
	SawOutside bool `json:"sawOutside,omitempty"`
	Exposed    bool `json:"exposed,omitempty"`
	Unsure     bool `json:"unsure,omitempty"`
	MeshOnly   bool `json:"meshOnly,omitempty"`

	// The rest is from the release on.
	Exit *exitreport.Exit `json:"exit,omitempty"`
	// InOwnHook names the containers whose own preStop hook the sidecar is running.
	InOwnHook  []string `json:"inOwnHook,omitempty"`
	AppRunning bool     `json:"appRunning,omitempty"`
	// Signalled is how long ago the app was let go for its SIGTERM.
	Signalled float64 `json:"signalled,omitempty"`
	// Unsent is true while a slow reader has yet to get the end of an answer.
	Unsent bool `json:"unsent,omitempty"`
}

// Source is an outside caller.
type Source struct {
	Address string `json:"address"`
	// Seconds is the time since it was last sampled.
	Seconds float64 `json:"seconds"`
}
