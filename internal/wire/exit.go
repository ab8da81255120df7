package wire

import (
	"fmt"
	"strconv"
	"strings"
)

// ExitAnnotation on a drain's Event holds its Exit as JSON.
const ExitAnnotation = "lameduck.dev/exit"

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
