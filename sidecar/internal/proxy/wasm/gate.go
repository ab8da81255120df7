package wasm

import (
	"context"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/filterapi"
)

const gateRetryEvery = 100 * time.Millisecond

// gate is what is wanted of the filter's gate, and whether that is known to hold.
type gate struct {
	wantClosed bool
	// changes counts the changes of wantClosed, so that a late answer confirms no newer wish.
	changes   int
	confirmed bool
}

// check takes back a confirmation that the filter contradicts.
func (g *gate) check(closed bool) {
	g.confirmed = g.confirmed && closed == g.wantClosed
}

// WantGate sets the gate. It takes effect as soon as the filter can be reached, and again after each load.
func (c *Controller) WantGate(closed bool) {
	c.state.Update(func(s *state) {
		if s.gate.wantClosed != closed {
			s.gate = gate{wantClosed: closed, changes: s.gate.changes + 1}
		}
	})
}

// GateIs reports whether the gate is wanted closed, or open, and the filter has confirmed that.
func (c *Controller) GateIs(closed bool) bool {
	gate := c.state.Get().gate
	return gate.confirmed && gate.wantClosed == closed
}

// keepGate is the only writer of the gate. It also tries a failed filter, whose gate still works on other workers.
func (c *Controller) keepGate(ctx context.Context) {
	for {
		asked, ok := c.state.Await(ctx, func(s state) bool { return s.generation > 0 && !s.gate.confirmed })
		if !ok {
			return
		}
		question := filterapi.Question{Op: filterapi.OpenGate}
		if asked.gate.wantClosed {
			question.Op = filterapi.CloseGate
		}
		// With no timeout, since a question that we gave up on could still overtake the next.
		answer, err := c.Ask(ctx, question)
		if err != nil || answer.Arrivals.Source != asked.generation {
			change.Sleep(ctx, gateRetryEvery, nil)
			continue
		}
		c.state.Update(func(s *state) {
			s.gate.confirmed = s.generation == asked.generation && s.gate.changes == asked.gate.changes
		})
	}
}
