package outbound

import (
	"context"
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/envoyconfig"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/outbound/catalog"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/outbound/waitroom"
)

type fixedCatalog catalog.Contents

func (c fixedCatalog) Contents() catalog.Contents { return catalog.Contents(c) }

func (c fixedCatalog) Lookup(_ context.Context, name string) (envoy.Service, bool) {
	service, exists := c.Services[name]
	return service, exists
}

func TestWhereAnAttemptGoes(t *testing.T) {
	const web = "10.96.0.7:80"
	type call = envoy.Call
	safe, key := routing.ReplaySafe, routing.ReplayIdempotencyKey
	for name, c := range map[string]struct {
		service routing.Service
		isNew   bool
		call    call
		want    string
	}{
		"every pod is ejected":    {call: call{Attempt: 1}, want: web},
		"a turn-back":             {call: call{Attempt: 2}, want: "pods"},
		"another":                 {call: call{Attempt: 3}, want: web},
		"Envoy lacks the Service": {isNew: true, call: call{Attempt: 2}, want: web},
		"only kube-proxy has a pod": {
			service: routing.Service{Outage: &routing.Outage{}}, call: call{Attempt: 2}, want: web,
		},
		"nobody has one": {
			service: routing.Service{Outage: &routing.Outage{Deserted: true}}, call: call{Attempt: 1}, want: "no-pod",
		},
		"a replay": {call: call{Attempt: 2, ReplayedUnder: safe, Deliveries: 1}, want: "pods"},
		"a first call's replay": {
			isNew: true, call: call{Attempt: 2, ReplayedUnder: safe, Deliveries: 1}, want: web,
		},
		"a second replay":              {call: call{Attempt: 3, ReplayedUnder: safe, Deliveries: 2}, want: "reset"},
		"a key that was not asked for": {call: call{Attempt: 2, ReplayedUnder: key, Deliveries: 1}, want: "reset"},
		"a key that was": {
			service: routing.Service{Replay: key},
			call:    call{Attempt: 2, ReplayedUnder: key, Deliveries: 1}, want: "pods",
		},
		"a replay that finds no pod": {
			service: routing.Service{Outage: &routing.Outage{Deserted: true}},
			call:    call{Attempt: 2, ReplayedUnder: safe, Deliveries: 1}, want: "reset",
		},
		"replays are off": {
			service: routing.Service{Replay: routing.ReplayOff},
			call:    call{Attempt: 2, ReplayedUnder: safe, Deliveries: 1}, want: "reset",
		},
	} {
		c.service.ClusterIPs = []netip.AddrPort{netip.MustParseAddrPort(web)}
		known := fixedCatalog{Services: map[string]envoy.Service{web: {Service: c.service}}}
		var applied envoyconfig.Inputs
		if !c.isNew {
			applied.Catalog = known.Contents()
		}
		r := &Router{Catalog: known, Applied: func() envoyconfig.Inputs { return applied }}
		r.Room = &waitroom.Room{
			Describe: r.Describe, IsLeaving: func(string) bool { return false }, Changed: &change.Signal{},
		}
		c.call.Called = web
		way := r.Route(t.Context(), c.call)
		got := "pods"
		if way.Address.IsValid() {
			got = way.Address.String()
		} else if way.Fails != "" {
			got = string(way.Fails)
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

// slowCatalog answers each look-up after a delay.
type slowCatalog struct {
	fixedCatalog
	delay time.Duration
}

func (c slowCatalog) Lookup(ctx context.Context, name string) (envoy.Service, bool) {
	if !change.Sleep(ctx, c.delay, nil) {
		return envoy.Service{}, false
	}
	return c.fixedCatalog.Lookup(ctx, name)
}

func TestOnlyAStrictCallWaitsForASlowLookUp(t *testing.T) {
	web := netip.MustParseAddrPort("10.96.0.7:80")
	for _, c := range []struct {
		protocol     routing.Protocol
		delay, waits time.Duration
		identities   int
	}{
		{routing.TCP, 3 * time.Second, envoy.LookupTimeout, 0},
		{routing.TCP.Strictly(), 3 * time.Second, 3 * time.Second, 1},
		{routing.TCP.Strictly(), time.Hour, strictLookupTimeout, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			service := envoy.Service{Service: routing.Service{Identities: []string{"web"}}}
			r := &Router{Catalog: slowCatalog{fixedCatalog{
				Services: map[string]envoy.Service{web.String(): service},
				Ports:    routing.PortTable{web.Port(): {Usual: c.protocol}},
			}, c.delay}}
			began := time.Now()
			_, identities := r.LookUpTCP(t.Context(), web)
			if waited := time.Since(began); waited != c.waits || len(identities) != c.identities {
				t.Errorf("%+v: got %v after %s", c, identities, waited)
			}
		})
	}
}

// envoyStream asks what it is given, and keeps the names that it is sent.
type envoyStream struct {
	EndpointStream
	asks []*discoveryv3.DeltaDiscoveryRequest
	got  []string
}

func (s *envoyStream) Recv() (*discoveryv3.DeltaDiscoveryRequest, error) {
	next := s.asks[0]
	s.asks = s.asks[1:]
	return next, nil
}

func (s *envoyStream) Send(response *discoveryv3.DeltaDiscoveryResponse) error {
	for _, resource := range response.GetResources() {
		s.got = append(s.got, resource.GetName())
	}
	return nil
}

func TestOnlyAServiceWithNoEndpointsGetsTheLastResortAlone(t *testing.T) {
	inner := &envoyStream{asks: []*discoveryv3.DeltaDiscoveryRequest{
		{ResourceNamesSubscribe: []string{"held", "new"}, InitialResourceVersions: map[string]string{"held": "1"}},
		{ResponseNonce: ownNonce},
		{ResourceNamesSubscribe: []string{"new"}, ResourceNamesUnsubscribe: []string{"held"}},
		{ResponseNonce: ownNonce, ResourceNamesSubscribe: []string{"held"}},
	}}
	stream := WithLastResort(inner)
	for range 3 {
		if request, err := stream.Recv(); err != nil || request.GetResponseNonce() != "" {
			t.Errorf("the control plane gets %v, %v", request, err)
		}
	}
	if got := fmt.Sprint(inner.got, len(inner.asks)); got != "[new held] 0" {
		t.Errorf("got %s", got)
	}
}

func TestAcksWaitsForTheAnswerToTheLastResponse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var acks Acks
		stream := acks.Follow(&envoyStream{asks: []*discoveryv3.DeltaDiscoveryRequest{
			{ResourceNamesSubscribe: []string{"web"}}, {ResponseNonce: "1"},
		}})
		for _, step := range []struct {
			name  string
			do    func()
			waits bool
		}{
			{"at first", func() {}, false},
			{"after a response", func() { _ = stream.Send(&discoveryv3.DeltaDiscoveryResponse{Nonce: "1"}) }, true},
			{"after another request", func() { _, _ = stream.Recv() }, true},
			{"after the answer", func() { _, _ = stream.Recv() }, false},
		} {
			step.do()
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			acks.Await(ctx)
			if waited := ctx.Err() != nil; waited != step.waits {
				t.Errorf("%s: waited is %t", step.name, waited)
			}
			cancel()
		}
	})
}
