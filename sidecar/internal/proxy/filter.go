package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/filterapi"
)

// FilterState is the filter's word in /status.
type FilterState string

// The states of the filter.
const (
	FilterLoading FilterState = "loading"
	FilterOn      FilterState = "on"
	FilterOff     FilterState = "off"
	FilterFailed  FilterState = "failed"
)

const auditEvery = 10 * time.Second

var errNoFilter = errors.New("the filter did not answer")

// AttachFilter lets the filter load. Its compile stalls every change of configuration for some seconds.
func (p *Proxy) AttachFilter() { p.update(func() { p.wantFilter = true }) }

// Ask puts a question to the filter.
func (p *Proxy) Ask(ctx context.Context, question filterapi.Question) (filterapi.Answer, error) {
	var answer filterapi.Answer
	status, body, err := call(ctx, p.control, http.MethodGet, "/", http.Header{filterapi.Header: {question.Encode()}})
	switch {
	case err != nil:
		return answer, fmt.Errorf("asking the filter: %w", err)
	case status == http.StatusOK:
		err = answer.Decode(body)
	case status == envoy.NoFilterStatus:
		err = errNoFilter
	default:
		err = fmt.Errorf("the filter answered %d: %s", status, body)
	}
	if err != nil {
		p.filterFailed(err.Error())
		return answer, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.state.Filter == FilterOn && answer.TurnedBack > p.turnedBackNow {
		p.state.TurnedBack += answer.TurnedBack - p.turnedBackNow
		p.turnedBackNow = answer.TurnedBack
	}
	return answer, nil
}

func (p *Proxy) filterFailed(cause string) {
	p.update(func() {
		if p.state.Filter == FilterOn {
			p.state.Filter = FilterFailed
			p.Log.Error("the filter failed; traffic flows, and drains use Envoy's own counters until it is loaded again", "cause", cause)
		}
	})
}

// keepFilter loads the filter into one Envoy, and again whenever it fails.
func (p *Proxy) keepFilter(ctx context.Context) {
	if !p.Config.Settings.Filter {
		return
	}
	defer p.update(func() {
		p.state.Filter = FilterLoading
		p.server.set(extensionType, nil)
	})
	compiled, pause := false, time.Second
	// A first compile would leave a drain without counts for longer than it takes without the filter.
	mayLoad := func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.wantFilter && (compiled || p.state.Posture == Open)
	}
	for generation := int64(1); p.changed.Until(ctx, mayLoad); generation++ {
		began := time.Now()
		if err := p.loadFilter(ctx, generation); err == nil {
			compiled = true
			p.update(func() { p.state.Filter, p.turnedBackNow = FilterOn, 0 })
			p.Log.Info("the filter is on")
			p.auditFilter(ctx)
		} else if ctx.Err() == nil {
			p.update(func() { p.state.Filter = FilterFailed })
			p.Log.Error("the filter cannot be loaded; traffic flows, and drains use Envoy's own counters", "cause", err)
		}
		if time.Since(began) > time.Minute {
			pause = time.Second
		}
		if !change.Sleep(ctx, pause, nil) {
			return
		}
		pause = min(2*pause, 30*time.Second)
	}
}

func (p *Proxy) loadFilter(ctx context.Context, generation int64) error {
	path, err := p.Wasm()
	if err == nil {
		_, err = os.Stat(path)
	}
	if err != nil {
		return fmt.Errorf("%w; give its path with --wasm, or set --filter off", err)
	}
	p.server.set(extensionType, byName(envoy.Filter{Path: path, Generation: generation, Rules: p.Config.Settings.Rules}.Plugins()))
	if err := p.server.await(ctx, extensionType); err != nil {
		return fmt.Errorf("giving %s to Envoy: %w", path, err)
	}
	// The workers take it a moment after the main thread has.
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for {
		answer, err := p.Ask(ctx, filterapi.Question{})
		if err == nil && answer.Arrivals.Source == generation {
			break
		}
		if err != nil && !errors.Is(err, errNoFilter) {
			return err
		}
		if !change.Sleep(ctx, 10*time.Millisecond, nil) {
			return errNoFilter
		}
	}
	if p.State().Posture == Closing {
		_, err = p.Ask(ctx, filterapi.Question{Op: filterapi.KeepShut})
	}
	return err
}

// auditFilter returns when the filter has failed. It checks that the filter sees
// every arrival that Envoy counts, which a worker whose VM has died does not.
func (p *Proxy) auditFilter(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		p.Await(ctx, func(s State) bool { return s.Filter != FilterOn })
		cancel()
	}()
	// The reads are not at one instant, so each gives a bound on what the filter has missed.
	missedAtFirst := int64(-1)
	for change.Sleep(ctx, auditEvery, nil) {
		before, err1 := p.Stats(ctx)
		answer, err2 := p.Ask(ctx, filterapi.Question{})
		if err1 != nil || err2 != nil {
			continue
		}
		if missedAtFirst < 0 {
			if after, err := p.Stats(ctx); err == nil {
				missedAtFirst = max(after[envoy.StatArrivals]-answer.Seen, 0)
			}
		} else if before[envoy.StatArrivals]-answer.Seen > missedAtFirst+int64(p.Workers) {
			p.filterFailed("it counts fewer requests than Envoy does")
		}
	}
}
