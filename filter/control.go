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
	status, body := uint32(200), ""
	var question filterapi.Question
	if err := question.Decode(text); err != nil {
		status, body = 400, err.Error()
	} else {
		answer := c.plugin.answer(question)
		body = answer.Encode()
	}
	if proxywasm.SendHttpResponse(status, nil, []byte(body), -1) != nil {
		return types.ActionContinue
	}
	return types.ActionPause
}

func (p *plugin) answer(q filterapi.Question) filterapi.Answer {
	switch q.Op {
	case filterapi.OpenGate:
		p.counts.openGate()
	case filterapi.KeepShut:
		p.counts.closeGate()
	case filterapi.Decide:
		a := p.decide(q)
		if !a.Decision.CloseGate {
			return a
		}
		p.counts.closeGate()
		return p.decide(q)
	case filterapi.Count:
	}
	return p.observe(q)
}

func (p *plugin) decide(q filterapi.Question) filterapi.Answer {
	a := p.observe(q)
	a.Decision = drain.Decide(q.Policy, a.Observed, q.Now)
	return a
}

// observe joins the filter's counts with Envoy's, taking the higher of each.
func (p *plugin) observe(q filterapi.Question) filterapi.Answer {
	o := q.Observed
	o.Gate = drain.GateOpen
	if p.counts.gateClosed() {
		o.Gate = drain.GateClosed
	}
	// In this order, a request that moves between the reads is counted twice, not missed.
	finished := p.counts.finished.Value()
	started := p.counts.started.Value()
	late := p.counts.lateStreams.Value()
	o.Requests = max(started-finished, o.Requests-late)
	o.Streams = max(p.counts.streams.Value(), o.Streams+late)

	arrivals := q.Arrivals.Saw(p.config.Generation, started, q.Now)
	o.LastArrival = max(o.LastArrival, arrivals.Last)
	return filterapi.Answer{
		Observed: o, Arrivals: arrivals,
		Seen: started + p.counts.refused.Value(), TurnedBack: p.counts.turnedBack.Value(),
	}
}
