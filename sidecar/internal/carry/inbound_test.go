package carry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/certs"
	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/settings"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/capture"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/envoyconfig"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/link"
)

// envoyTakes is how long Envoy takes to accept a change.
const envoyTakes = 100 * time.Millisecond

type accepts = map[uint16]routing.Acceptance

// pod has HTTP at 80 and something else at 5432. It stands for the kernel and the replicas too.
type pod struct {
	*Inbound
	t *testing.T

	noControlPlane, isStarting, kernelFails, hasListened atomic.Bool
	// callersHear ends one wait for callers.
	callersHear chan struct{}
	captured    change.Value[capture.Inbound]
	reported    change.Value[protocol.PortsReport]
	bypassed    atomic.Bool
}

func (p *pod) View() link.View {
	if p.noControlPlane.Load() {
		return link.View{}
	}
	return link.View{Updates: []protocol.Update{{}}}
}

func (p *pod) ReportPorts(report protocol.PortsReport) {
	for _, port := range *report.MarkedOnly {
		if p.Capture != nil && !slices.Contains(p.captured.Get().HTTP, port) {
			p.t.Errorf("port %d is offered before it is captured", port)
		}
	}
	p.reported.Set(report)
}

func (p *pod) ReportBypassed(on bool) { p.bypassed.Store(on) }

func (p *pod) AwaitCallers(ctx context.Context, timeout time.Duration) bool {
	return change.Sleep(ctx, timeout, p.callersHear)
}

func (p *pod) setRules(in capture.Inbound) error {
	if p.kernelFails.Load() {
		return errors.New("the set is full")
	}
	p.captured.Set(in)
	return nil
}

func start(t *testing.T, mode podspec.Mode, more ...podspec.Port) *pod {
	t.Helper()
	ports := append([]podspec.Port{{App: 80, Protocol: routing.HTTP}, {App: 5432, Protocol: routing.TCP}}, more...)
	if mode == podspec.Explicit {
		ports[0].Listen, ports[1].Listen = 8012, 8013
	}
	log := slog.New(slog.DiscardHandler)
	config := envoyconfig.NewStore(envoyconfig.Inputs{
		Pod: envoyconfig.Pod{
			Settings: settings.Default(),
			Listen:   netip.MustParseAddrPort("0.0.0.0:8012"),
			Spec:     &podspec.Pod{Mode: mode, Ports: ports, SkipInbound: []uint16{9090}},
			IPs:      []netip.Addr{netip.MustParseAddr("10.0.0.1")},
		},
		Mesh:     envoyconfig.Mesh{Roots: "roots"},
		Identity: envoyconfig.Identity{Pair: &certs.Pair{}},
	}, log)
	go config.Run(t.Context(), func(ctx context.Context, _ envoy.Resources) error {
		change.Sleep(ctx, envoyTakes, nil)
		return ctx.Err()
	})
	config.AwaitAnswered(t.Context())
	p := &pod{t: t, callersHear: make(chan struct{})}
	p.Inbound = &Inbound{
		Config:      config,
		Replicas:    p,
		HasCallers:  func() bool { return !p.isStarting.Load() },
		HasListened: func(uint16) bool { return p.hasListened.Load() },
		Log:         log,
	}
	if mode.CapturesInbound() {
		p.Capture = p.setRules
	}
	go p.Run(t.Context())
	synctest.Wait()
	return p
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// want checks the ports that go to Envoy, and those at which callers may send the mark.
func (p *pod) want(captured, offered string) {
	p.t.Helper()
	synctest.Wait()
	gotCaptured, gotOffered := fmt.Sprint(p.captured.Get().HTTP), fmt.Sprint(*p.reported.Get().MarkedOnly)
	if gotCaptured != captured || gotOffered != offered {
		p.t.Fatalf("it captures %s and offers %s, want %s and %s", gotCaptured, gotOffered, captured, offered)
	}
}

func (p *pod) wantAccepts(want accepts) {
	p.t.Helper()
	synctest.Wait()
	if got := p.reported.Get().Accepts; !maps.Equal(got, want) {
		p.t.Fatalf("it accepts %v, want %v", got, want)
	}
}

func (p *pod) wantBypassed(want bool) {
	p.t.Helper()
	synctest.Wait()
	if _, got := p.Bypass(); got != want || p.bypassed.Load() != want {
		p.t.Fatalf("bypass is %t and is reported as %t, want %t", got, p.bypassed.Load(), want)
	}
}

// serviceSays has a Service declare port 81, and waits for Envoy.
func (p *pod) serviceSays(declared routing.Protocol) {
	update := protocol.Update{Roots: "roots", Ports: map[uint16]routing.Protocol{81: declared}}
	p.Config.SetMesh(p.Config.Applied().Mesh.With([]protocol.Update{update}))
	pass(envoyTakes)
}

func TestAPortGetsAListenerThenIsCapturedAndThenOffered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, podspec.Transparent)
		p.Config.SetLearned([]uint16{81})
		pass(envoyTakes - 1)
		p.want("[80]", "[80]")
		pass(1)
		p.want("[80 81]", "[80 81]")
		p.wantAccepts(accepts{80: routing.AcceptsEither, 81: routing.AcceptsEither})
		if got := p.reported.Get().Learned; !slices.Equal(got, []uint16{81}) {
			t.Errorf("it reports %v as learned", got)
		}
	})
}

func TestAPortThatTheKernelDidNotTakeIsNotOfferedAndIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, podspec.Transparent)
		p.kernelFails.Store(true)
		p.serviceSays(routing.HTTP)
		p.want("[80]", "[80]")
		p.kernelFails.Store(false)
		pass(retryEvery)
		p.want("[80 81]", "[80 81]")
	})
}

func TestAPortThatTheKernelDoesNotTakeHoldsUpNoBypass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, podspec.Transparent)
		p.kernelFails.Store(true)
		p.serviceSays(routing.HTTP)
		p.SetBypass(true)
		p.want("[80]", "[]")
		pass(withdrawTimeout + clusterIPLag)
		if _, inEffect := p.Bypass(); !inEffect {
			t.Error("it still waits")
		}
	})
}

func TestAPortIsGivenUpOnlyAfterCallersHaveHeard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, podspec.Transparent)
		p.serviceSays(routing.HTTP)
		p.serviceSays(routing.TCP)
		p.wantAccepts(accepts{80: routing.AcceptsEither})
		pass(withdrawTimeout / 2)
		p.callersHear <- struct{}{}
		pass(clusterIPLag - 1)
		p.want("[80 81]", "[80]")
		pass(1)
		p.want("[80]", "[80]")
	})
}

func TestWhenABypassTakesEffect(t *testing.T) {
	for name, c := range map[string]struct {
		before, after func(*pod)
		takes         time.Duration
	}{
		"callers acknowledge": {after: func(p *pod) { p.callersHear <- struct{}{} }, takes: clusterIPLag},
		"a caller is silent":  {takes: withdrawTimeout + clusterIPLag},
		"no control plane":    {before: func(p *pod) { p.noControlPlane.Store(true) }},
		"no callers yet":      {before: func(p *pod) { p.isStarting.Store(true) }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := start(t, podspec.Transparent)
				if c.before != nil {
					c.before(p)
				}
				if !p.SetBypass(true) {
					t.Fatal("it will not be bypassed")
				}
				p.wantAccepts(nil)
				if c.after != nil {
					c.after(p)
				}
				if c.takes > 0 {
					pass(c.takes - 1)
					p.want("[80]", "[]")
					p.wantBypassed(false)
					pass(1)
				}
				p.want("[]", "[]")
				p.wantBypassed(true)

				p.SetBypass(false)
				p.want("[80]", "[80]")
				p.wantBypassed(false)
			})
		})
	}
}

func TestABypassThatIsCalledOffAndAskedForAgainNeedsANewAcknowledgement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, podspec.Transparent)
		p.SetBypass(true)
		p.callersHear <- struct{}{}
		p.SetBypass(false)
		pass(clusterIPLag - 1)
		p.want("[80]", "[80]")
		p.SetBypass(true)
		pass(clusterIPLag)
		p.want("[80]", "[]")
		p.callersHear <- struct{}{}
		pass(clusterIPLag)
		p.want("[]", "[]")
	})
}

func TestInExplicitModeNothingIsOfferedUntilEnvoyHasLeftBypass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, podspec.Explicit)
		p.SetBypass(true)
		pass(withdrawTimeout + clusterIPLag + envoyTakes)
		if !envoyconfig.Build(p.Config.Applied()).Bypass {
			t.Fatal("Envoy does not bypass")
		}
		p.SetBypass(false)
		p.want("[]", "[]")
		p.wantAccepts(nil)
		pass(envoyTakes)
		p.want("[]", "[8012]")
		p.wantAccepts(accepts{8012: routing.AcceptsEither})
	})
}

func TestUnderStrictTLSTheRelayTakesWhatIsNotHTTPExemptOrSkipped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, podspec.Transparent, podspec.Port{App: 25, Protocol: routing.TCP, Exempt: true})
		for _, step := range []struct {
			stage envoy.Stage
			want  accepts
			other statusapi.Carrier
		}{
			{envoy.Changing, accepts{80: routing.AcceptsEither, 5432: routing.AcceptsForNow}, statusapi.ByRelay},
			{envoy.Strict, accepts{80: routing.AcceptsOnlyTLS, 5432: routing.AcceptsOnlyTLS}, statusapi.ByRelay},
			{envoy.Lenient, accepts{80: routing.AcceptsEither}, statusapi.ByKernel},
		} {
			p.Config.SetStage(step.stage)
			pass(envoyTakes)
			p.wantAccepts(step.want)
			if got := p.captured.Get(); got.Relay != (step.other == statusapi.ByRelay) {
				t.Errorf("at stage %d it captures %+v", step.stage, got)
			}
			for port, want := range map[uint16]statusapi.Carrier{
				80: statusapi.ByEnvoy, 5432: step.other, 7: step.other,
				25: statusapi.ByKernel, 9090: statusapi.ByKernel,
			} {
				if got := p.Describe(port); got.Carrier != want {
					t.Errorf("at stage %d got %+v, want %s", step.stage, got, want)
				}
			}
		}
	})
}

func TestStrictTLSEndsABypassAndAllowsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, podspec.Transparent)
		p.SetBypass(true)
		pass(time.Minute)
		p.wantBypassed(true)
		p.Config.SetStage(envoy.Strict)
		pass(envoyTakes)
		p.want("[80]", "[80]")
		if p.SetBypass(true) {
			t.Error("it says that it will be bypassed")
		}
		pass(time.Minute)
		p.want("[80]", "[80]")
		p.wantBypassed(false)
	})
}

func TestAPortWithAPeerAcceptsForADeadAppOnlyIfThatHasListened(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, podspec.Transparent)
		peer := protocol.Peer{Address: netip.MustParseAddrPort("10.0.0.2:80")}
		p.Config.SetMesh(envoyconfig.Mesh{Roots: "roots", Peers: map[uint16][]protocol.Peer{80: {peer}}})
		pass(envoyTakes)
		before := p.captured.Get().HandOff
		p.hasListened.Store(true)
		p.Sync()
		if after := p.captured.Get().HandOff; len(before) > 0 || !slices.Equal(after, []uint16{80}) {
			t.Errorf("got %v, and then %v", before, after)
		}
	})
}
