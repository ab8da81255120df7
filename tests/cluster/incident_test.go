//go:build cluster

package cluster_test

import (
	"testing"

	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

func TestReleaseEndsADrainThatARequestHolds(t *testing.T) {
	t.Parallel()
	s := newSpace(t, "filter=off")
	p := s.run("web")
	text, _ := Lameduck(t, "release", "-n", s.name, "web")
	WantText(t, text, "it is not draining")

	Call{URL: p.address + "/hold"}.Start(t)
	s.ledger.Await("web", "holding", 1)
	p.delete(300)
	p.sidecar.AwaitState(statusapi.Draining)
	text, _ = Lameduck(t, "release", "-n", s.name, "web", "--as", "nobody")
	WantText(t, text, "forbidden")
	text, _ = Lameduck(t, "release", "-n", s.name, "web")
	WantText(t, text, "on operator", "1 requests")
	p.awaitGone()
	WantText(t, s.awaitEvent("web", "DrainCutOff"), "on operator")
}
