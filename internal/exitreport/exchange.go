package exitreport

import (
	"fmt"
	"time"
)

// Exchange is an open request or stream. Its text comes from a client, so show it only with String.
type Exchange struct {
	Stream bool `json:"stream,omitempty"`
	// Method is TCP for a raw connection, and empty while the headers are arriving.
	Method  string    `json:"method"`
	Path    string    `json:"path,omitempty"`
	From    string    `json:"from"`
	Began   time.Time `json:"began"`
	Seconds float64   `json:"seconds"`
}

func (e Exchange) String() string {
	what := Printable(e.Method)
	if what == "" {
		what = "unfinished headers"
	} else if e.Path != "" {
		what += " " + Printable(e.Path)
	}
	return fmt.Sprintf("%s from %s, open for %.0f s", what, Printable(e.From), e.Seconds)
}

// WithoutPaths is what anyone may see of some exchanges.
func WithoutPaths(open []Exchange) (hidden []Exchange) {
	for _, e := range open {
		e.Path = ""
		hidden = append(hidden, e)
	}
	return hidden
}
