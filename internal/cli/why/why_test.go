package why_test

import (
	"strings"
	"testing"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/cli/why"
	"github.com/lameduck-mesh/lameduck/internal/exitreport"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
)

var now = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

func TestADrainThatTheAppEndedIsNotCalledFinished(t *testing.T) {
	sidecar := &statusapi.Why{Exit: &exitreport.Exit{Reason: "app-exited", Release: 2}}
	answer := why.Explain(why.Facts{Name: "web", Sidecar: sidecar}, now)
	if !strings.Contains(answer.Summary, "did not finish its drain: its app exited") {
		t.Errorf("got %q", answer.Summary)
	}
}
