//go:build wasip1

package main

import (
	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm"
	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

// countedAs is the count that an exchange must leave when it ends.
type countedAs int

const (
	nothing countedAs = iota
	request
	stream
	lateStream
)

// exchange follows one HTTP exchange on its way to the app.
type exchange struct {
	types.DefaultHttpContext
	plugin *plugin
	as     countedAs
}

func (e *exchange) OnHttpRequestHeaders(int, bool) types.Action {
	injectFault()
	p := e.plugin
	kind := p.config.Rules.Classify(allRequestHeaders().Get)
	// What the gate turns back is no arrival, so it is asked before the count too.
	if p.turnBack() {
		if kind != traffic.Probe {
			p.counts.refused.Add(1)
		}
		return types.ActionPause
	}
	if kind == traffic.Probe {
		return types.ActionContinue
	}
	// Count, then read the gate; the release closes the gate, then reads the count. One sees the other.
	p.counts.started.Add(1)
	e.as = request
	if p.turnBack() {
		return types.ActionPause
	}
	if kind == traffic.Stream {
		e.become(stream)
	}
	return types.ActionContinue
}

func (e *exchange) OnHttpResponseHeaders(_ int, end bool) types.Action {
	if e.as == request && !end {
		if contentType, _ := proxywasm.GetHttpResponseHeader("content-type"); traffic.IsEventStream(contentType) {
			e.plugin.counts.lateStreams.Add(1)
			e.become(lateStream)
		}
	}
	return types.ActionContinue
}

// become joins the streams before it leaves the requests, so that it is never in neither.
func (e *exchange) become(as countedAs) {
	e.plugin.counts.streams.Add(1)
	e.plugin.counts.finished.Add(1)
	e.as = as
}

func (e *exchange) OnHttpStreamDone() {
	counts := &e.plugin.counts
	switch e.as {
	case request:
		counts.finished.Add(1)
	case lateStream:
		counts.lateStreams.Add(-1)
		counts.streams.Add(-1)
	case stream:
		counts.streams.Add(-1)
	case nothing:
	}
}

// turnBack answers a mesh request as undelivered if the gate is closed.
// Outside callers would not try again, so they always pass.
func (p *plugin) turnBack() bool {
	if !p.counts.gateClosed() {
		return false
	}
	mark := requestHeader(traffic.MarkHeader)
	if mark == "" {
		return false
	}
	headers := [][2]string{{traffic.UndeliveredHeader, mark}}
	if proxywasm.SendHttpResponse(503, headers, []byte("this pod is leaving\n"), -1) != nil {
		return false
	}
	p.counts.turnedBack.Add(1)
	return true
}
