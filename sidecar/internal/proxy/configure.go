package proxy

import (
	"context"
	"maps"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/change"
)

// Configure changes Envoy's configuration. The edit must replace maps and slices, not change them.
func (p *Proxy) Configure(edit func(*envoy.Config)) {
	p.update(func() {
		edit(&p.config)
		p.wanted++
	})
}

// Current is the latest configuration, which Envoy may not have yet.
func (p *Proxy) Current() envoy.Config {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.config
}

// NextChange is closed when the configuration or the state may have changed.
func (p *Proxy) NextChange() <-chan struct{} { return p.changed.Next() }

// AwaitConfig waits until the latest configuration satisfies done. It is false if ctx ends first.
func (p *Proxy) AwaitConfig(ctx context.Context, done func(envoy.Config) bool) bool {
	return p.changed.Until(ctx, func() bool { return done(p.Current()) })
}

// Configured waits until Envoy has answered every change made so far. It is false if ctx ends first.
func (p *Proxy) Configured(ctx context.Context) bool {
	p.mu.Lock()
	wanted := p.wanted
	p.mu.Unlock()
	return p.changed.Until(ctx, func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.applied >= wanted
	})
}

func (p *Proxy) keepConfigured(ctx context.Context) {
	var config envoy.Config
	var number int
	var clusters map[string]*anypb.Any
	for p.changed.Until(ctx, func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		config, number = p.config, p.wanted
		return number > p.applied
	}) {
		clusters = p.push(ctx, config.Resources(), clusters)
		p.update(func() { p.applied = number })
	}
}

// push orders a change so that no route ever names a cluster that Envoy lacks.
func (p *Proxy) push(ctx context.Context, r envoy.Resources, old map[string]*anypb.Any) (clusters map[string]*anypb.Any) {
	step := func(kind string, resources map[string]*anypb.Any) {
		if !p.server.set(kind, resources) {
			return
		}
		if err := p.server.await(ctx, kind); err != nil && p.State().Serving && ctx.Err() == nil {
			p.Log.Error("the last good configuration keeps serving", "cause", err)
		}
	}
	clusters = byName(r.Clusters)
	both := map[string]*anypb.Any{}
	maps.Copy(both, old)
	maps.Copy(both, clusters)
	step(secretType, byName(r.Secrets))
	if step(clusterType, both); !sameResources(old, both) {
		p.awaitWarm(ctx)
	}
	step(routeType, byName(r.Routes))
	step(listenerType, byName(r.Listeners))
	step(clusterType, clusters)
	return clusters
}

// awaitWarm waits for new clusters' endpoints, since Envoy acknowledges a cluster before it can use it.
func (p *Proxy) awaitWarm(ctx context.Context) {
	for p.State().Serving {
		stats, err := p.Stats(ctx)
		if err == nil && stats[envoy.StatWarming] == 0 || !change.Sleep(ctx, 2*time.Millisecond, nil) {
			return
		}
	}
}

func byName[M interface {
	proto.Message
	GetName() string
}](messages []M) map[string]*anypb.Any {
	packed := make(map[string]*anypb.Any, len(messages))
	for _, m := range messages {
		packed[m.GetName()] = envoy.Pack(m)
	}
	return packed
}
