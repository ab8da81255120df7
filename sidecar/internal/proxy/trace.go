package proxy

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/exitreport"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

const (
	// traceFlush is how long Envoy keeps a line to itself.
	traceFlush = 250 * time.Millisecond
	// SampleTime is about how long Open takes.
	SampleTime = envoy.TraceEvery + 2*traceFlush
	// tracePatience is how much longer it may take for an Envoy that is short of CPU.
	tracePatience = 5 * time.Second
	// An ejection lasts up to 5 s and then comes again, so this is how long one is remembered.
	ejectionMemory = 10 * time.Second

	// These bound what clients can make us keep.
	mostOpen, mostSources, mostEjected = 20, 8, 100
)

// traces is what Envoy's standard output has told.
type traces struct {
	sampling singleflight.Group
	// sawOutside and ejection follow the two maps.
	sawOutside, ejection change.Signal
	marked               change.Signal

	mu sync.Mutex
	// open is nil unless a sample is being taken.
	open             []exitreport.Exchange
	outside, ejected map[string]time.Time
}

func (p *Proxy) readTraces(output io.Reader) {
	lines := bufio.NewReader(output)
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return
		}
		var trace envoy.Trace
		if json.Unmarshal(line, &trace) == nil {
			p.traces.take(trace, p.State().Filter == FilterOn)
		}
	}
}

func (t *traces) take(trace envoy.Trace, filterOn bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case trace.Endpoint != "":
		if trace.Enforced && trace.Action != "UNEJECT" {
			t.ejected = remember(t.ejected, trace.Endpoint, mostEjected)
			t.ejection.Notify()
		}
	case trace.Kind == envoy.MarkTrace:
		t.marked.Notify()
	case trace.Kind == envoy.OutsideTrace:
		if from, err := netip.ParseAddrPort(trace.From); err == nil {
			t.outside = remember(t.outside, from.Addr().Unmap().String(), mostSources)
			t.sawOutside.Notify()
		}
	case t.open != nil:
		t.open = keepOldest(t.open, exchangeOf(trace, filterOn))
	}
}

// remember notes the time of a key, and forgets the stalest if there are too many.
func remember(times map[string]time.Time, key string, most int) map[string]time.Time {
	if times == nil {
		times = map[string]time.Time{}
	}
	if times[key] = time.Now(); len(times) > most {
		delete(times, slices.MinFunc(slices.Collect(maps.Keys(times)), func(a, b string) int { return times[a].Compare(times[b]) }))
	}
	return times
}

func exchangeOf(trace envoy.Trace, filterOn bool) exitreport.Exchange {
	began, _ := strconv.ParseInt(trace.Began, 10, 64)
	path, _, _ := strings.Cut(trace.Path, "#") // a fragment may hold what a query does
	e := exitreport.Exchange{Method: trace.Method, Path: path, From: trace.From, Began: time.Unix(0, began).UTC()}
	// Only the filter knows a stream by its answer.
	e.Stream = trace.Kind != envoy.RequestTrace || filterOn && traffic.IsEventStream(trace.Answer)
	if trace.Kind == envoy.TCPTrace {
		e.Method = "TCP"
	}
	return e
}

// keepOldest keeps as many streams as requests, so that neither can hide the other.
func keepOldest(open []exitreport.Exchange, next exitreport.Exchange) []exitreport.Exchange {
	if slices.Contains(open, next) {
		return open
	}
	at, _ := slices.BinarySearchFunc(open, next, func(a, b exitreport.Exchange) int { return a.Began.Compare(b.Began) })
	kept := map[bool]int{}
	return slices.DeleteFunc(slices.Insert(open, at, next), func(e exitreport.Exchange) bool {
		kept[e.Stream]++
		return kept[e.Stream] > mostOpen
	})
}

// Open lists the oldest open exchanges. Calls at one time share a sample, so ctx must be the sidecar's own.
func (p *Proxy) Open(ctx context.Context) []exitreport.Exchange {
	t := &p.traces
	swap := func(next []exitreport.Exchange) (last []exitreport.Exchange) {
		t.mu.Lock()
		defer t.mu.Unlock()
		last, t.open = t.open, next
		return last
	}
	sample, _, _ := t.sampling.Do("", func() (any, error) {
		swap([]exitreport.Exchange{})
		p.traceOpen(ctx)
		return swap(nil), nil
	})
	open, _ := sample.([]exitreport.Exchange)
	open = slices.Clone(open)
	for i := range open {
		open[i].Seconds = time.Since(open[i].Began).Round(time.Millisecond).Seconds()
	}
	return open
}

// traceOpen returns when each open exchange has had its line read.
func (p *Proxy) traceOpen(life context.Context) {
	defer p.switchTrace(life, envoy.TraceOpen, false) //nolint:errcheck // a new Envoy starts with it off
	ctx, cancel := context.WithTimeout(life, SampleTime+tracePatience)
	defer cancel()
	// An answer shows that the worker has caught up: first with the switch, then with its timers.
	if p.switchTrace(ctx, envoy.TraceOpen, true) != nil || !p.Ping(ctx, tracePatience) ||
		!change.Sleep(ctx, envoy.TraceEvery+traceFlush/2, nil) || !p.Ping(ctx, tracePatience) {
		return
	}
	marked := p.traces.marked.Next()
	if _, _, err := call(ctx, p.control, http.MethodGet, envoy.MarkPath, nil); err == nil {
		change.Sleep(ctx, tracePatience, marked)
	}
}

func (p *Proxy) switchTrace(ctx context.Context, key string, on bool) error {
	ctx, cancel := context.WithTimeout(ctx, tracePatience)
	defer cancel()
	_, _, err := call(ctx, p.admin, http.MethodPost, fmt.Sprintf("/runtime_modify?%s=%d", key, map[bool]int{true: 100}[on]), nil)
	return err
}

// sampleOutside rests after each sighting, so that a pod with much outside traffic traces little of it.
func (p *Proxy) sampleOutside(ctx context.Context) {
	for ctx.Err() == nil {
		seen := p.traces.sawOutside.Next()
		if p.switchTrace(ctx, envoy.TraceOutside, true) == nil {
			select {
			case <-seen:
			case <-ctx.Done():
			}
			_ = p.switchTrace(ctx, envoy.TraceOutside, false) // the next round tries again
		}
		resting, cancel := context.WithTimeout(ctx, 30*time.Second)
		p.Await(resting, func(s State) bool { return s.Posture != Open })
		cancel()
		change.Sleep(ctx, 500*time.Millisecond, nil)
	}
}

// Outside lists the outside callers that were last sampled, latest first.
func (p *Proxy) Outside() (sources []statusapi.Source) {
	p.traces.mu.Lock()
	defer p.traces.mu.Unlock()
	seen := p.traces.outside
	for _, address := range slices.SortedFunc(maps.Keys(seen), func(a, b string) int { return seen[b].Compare(seen[a]) }) {
		sources = append(sources, statusapi.Source{Address: address, Seconds: time.Since(seen[address]).Round(time.Millisecond).Seconds()})
	}
	return sources
}

// FollowEjections tells of the endpoints that Envoy has lately ejected, whenever they change, until ctx ends.
func (p *Proxy) FollowEjections(ctx context.Context, tell func([]string)) {
	t := &p.traces
	var told []string
	for {
		next, pause := t.ejection.Next(), time.Hour
		t.mu.Lock()
		maps.DeleteFunc(t.ejected, func(_ string, at time.Time) bool { return time.Since(at) > ejectionMemory })
		ejected := slices.Sorted(maps.Keys(t.ejected))
		t.mu.Unlock()
		if !slices.Equal(ejected, told) {
			told = ejected
			tell(told)
		}
		if len(ejected) > 0 {
			pause = time.Second
		}
		if !change.Sleep(ctx, pause, next) {
			return
		}
	}
}
