// Package exitreport is the record of how one drain ended: its JSON, which Events store, and its text for people.
package exitreport

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Exit says how a drain ended. Times are seconds since the hook.
type Exit struct {
	Hook        time.Time `json:"hook"`
	Unrouted    *float64  `json:"unrouted,omitempty"`
	LastRequest *float64  `json:"lastRequest,omitempty"`
	Release     float64   `json:"release"`
	Reason      string    `json:"reason"`
	// Unfinished is nil when the count could not be read.
	Unfinished *int64 `json:"unfinished"`
	Streams    int64  `json:"streams"`
	// Open holds the oldest of those, never with their paths.
	Open []Exchange `json:"open,omitempty"`
	// AppExit is nil until the app is known to have ended.
	AppExit *float64 `json:"appExit,omitempty"`
	// Lingering names the containers that still run long after their SIGTERM.
	Lingering []string `json:"lingering,omitempty"`
}

// Annotation on a drain's Event holds its Exit as JSON.
const Annotation = "lameduck.dev/exit"

// The reasons of lameduck's Events.
const (
	ReasonDrained        = "Drained"
	ReasonCutOff         = "DrainCutOff"
	ReasonSIGTERMIgnored = "SIGTERMIgnored"
	ReasonNotInjected    = "NotInjected"
)

// CutOff reports whether the release may have ended a request or a stream.
func (e Exit) CutOff() bool { return e.Unfinished == nil || *e.Unfinished > 0 || e.Streams > 0 }

// Summary is the exit's timeline, in one line for people.
func (e Exit) Summary() string {
	steps := []string{"hook at " + e.Hook.UTC().Format("15:04:05.000Z")}
	if e.Unrouted != nil {
		steps = append(steps, fmt.Sprintf("unrouted +%.3fs", *e.Unrouted))
	} else {
		steps = append(steps, "never unrouted")
	}
	if e.LastRequest != nil {
		steps = append(steps, fmt.Sprintf("last request +%.3fs", *e.LastRequest))
	}
	steps = append(steps, fmt.Sprintf("released +%.3fs on %s", e.Release, Printable(e.Reason)))
	if e.AppExit != nil {
		steps = append(steps, fmt.Sprintf("app exit +%.3fs", *e.AppExit))
	}
	outcome := "Nothing was cut off."
	if e.Unfinished == nil {
		outcome = "The requests in flight could not be counted."
	} else if e.CutOff() {
		outcome = fmt.Sprintf("Still open at the release: %d requests, %d streams.", *e.Unfinished, e.Streams)
	}
	for _, open := range WithoutPaths(e.Open[:min(len(e.Open), 3)]) {
		outcome += " " + open.String() + "."
	}
	return "Drained: " + strings.Join(steps, ", ") + ". " + outcome
}

// LingeringAdvice says what to do about containers that outlast their SIGTERM.
func LingeringAdvice(containers []string) string {
	return fmt.Sprintf("Container %s still runs after its SIGTERM, and kubelet will kill it when the grace period ends. "+
		"As PID 1, a program with no handler ignores SIGTERM: give it one, or annotate the pod with lameduck.dev/share-process-namespace: \"true\".",
		Printable(strings.Join(containers, ", ")))
}

// Printable makes text from elsewhere safe and short enough for a terminal, a log or an Event.
func Printable(text string) string {
	const longest = 200
	if len(text) > longest {
		text = text[:longest] + "..."
	}
	quoted := strconv.QuoteToASCII(text)
	return quoted[1 : len(quoted)-1]
}

// DrainBuckets are the bounds of lameduck_drain_seconds, which sidecar and control plane both keep.
func DrainBuckets() []float64 {
	return []float64{0.05, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 10, 20, 35, 60, 120, 300}
}
