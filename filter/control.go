//go:build wasip1

package main

import (
	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm"
	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/filterapi"
)

// control answers one question from the sidecar.
type control struct {
	types.DefaultHttpContext
	plugin *plugin
}

func (c *control) OnHttpRequestHeaders(int, bool) types.Action {
	text := requestHeader(filterapi.Header)
	if text == "" {
		return types.ActionContinue
	}
	status, body := c.reply(text)
	if proxywasm.SendHttpResponse(status, nil, []byte(body), -1) != nil {
		return types.ActionContinue
	}
	return types.ActionPause
}

// reply returns the HTTP status and body for an encoded question.
func (c *control) reply(text string) (status uint32, body string) {
	var question filterapi.Question
	if err := question.Decode(text); err != nil {
		return 400, err.Error()
	}
	answer := c.plugin.answer(question)
	return 200, answer.Encode()
}

// answer does what the question asks for, and returns the counts as they are afterwards.
func (p *plugin) answer(q filterapi.Question) filterapi.Answer {
	if q.Op == filterapi.SetGate {
		p.counts.setGate(q.Observed.Gate)
	}
	answer := p.observe(q)
	if q.Op == filterapi.Decide {
		answer.Decision = drain.Decide(q.Policy, answer.Observed, q.Now)
	}
	return answer
}

// observe joins the filter's counts with Envoy's, which the question carries. It takes the higher of each, because
// the filter does not see requests that began before it was loaded.
func (p *plugin) observe(q filterapi.Question) filterapi.Answer {
	o := q.Observed
	// Read the gate before the counts, so that no request can slip in between a count of none and the release.
	gate := p.counts.gateState()
	o.Gate = min(o.Gate, gate)
	o.Filter = true
	// Read finished, grpc, started and then the streams. A request that ends or becomes a stream between two
	// reads is then counted too often, and never missed.
	finished := p.counts.finished.Value()
	grpc := p.counts.grpc.Value()
	started := p.counts.started.Value()
	late := p.counts.lateStreams.Value()
	// Envoy counts a late stream as a request, so move those over before comparing.
	notGRPC := max(started-finished-grpc, o.Requests-o.GRPC-late, 0)
	o.Requests = max(started-finished, o.Requests-late, notGRPC)
	o.GRPC = o.Requests - notGRPC
	o.Streams = max(p.counts.streams.Value(), o.Streams+late)

	arrivals := q.Arrivals.Saw(p.config.Generation, started, q.Now)
	o.LastArrival = max(o.LastArrival, arrivals.Last)
	return filterapi.Answer{
		Observed:   o,
		Arrivals:   arrivals,
		Gate:       gate,
		Seen:       started + p.counts.refused.Value(),
		TurnedBack: p.counts.turnedBack.Value(),
	}
}
