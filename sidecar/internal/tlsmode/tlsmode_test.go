package tlsmode

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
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
	"github.com/lameduck-mesh/lameduck/sidecar/internal/envoyconfig"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/link"
)

// pod is a lenient one with a certificate and one TCP port, with its Envoy and its replicas.
type pod struct {
	t            *testing.T
	config       *envoyconfig.Store
	envoyRejects atomic.Bool

	view        change.Value[link.View]
	viewChanged change.Signal
	reported    change.Value[protocol.PortsReport]
}

func (p *pod) View() link.View                          { return p.view.Get() }
func (p *pod) ReportPorts(report *protocol.PortsReport) { p.reported.Set(*report) }

func start(t *testing.T, hasCallers bool) *pod {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	p := &pod{t: t, config: envoyconfig.NewStore(envoyconfig.Inputs{
		Pod: envoyconfig.Pod{
			Settings: settings.Default(),
			Spec:     &podspec.Pod{Mode: podspec.InboundOnly, Ports: []podspec.Port{{App: 80, Protocol: routing.TCP}}},
			IPs:      []netip.Addr{netip.MustParseAddr("10.0.0.1")},
		},
		Mesh:     envoyconfig.Mesh{Roots: "roots"},
		Identity: envoyconfig.Identity{Pair: &certs.Pair{}},
	}, log)}
	go p.config.Run(t.Context(), func(context.Context, envoy.Resources) error {
		if p.envoyRejects.Load() {
			return errors.New("rejected")
		}
		return nil
	})
	controller := Controller{
		Config:      p.config,
		Replicas:    p,
		ViewChanged: &p.viewChanged,
		HasCallers:  func() bool { return hasCallers },
		Log:         log,
	}
	go controller.Run(t.Context())
	p.want(envoy.Lenient, "")
	return p
}

// hear gives the pod one update from each replica.
func (p *pod) hear(updates ...protocol.Update) {
	p.view.Set(link.View{Updates: updates})
	p.viewChanged.Notify()
	synctest.Wait()
}

func (p *pod) want(stage envoy.Stage, reported routing.Acceptance) {
	p.t.Helper()
	synctest.Wait()
	gotStage := p.config.Applied().Stage
	gotReported := p.reported.Get().Accepts[80]
	if gotStage != stage || gotReported != reported {
		p.t.Fatalf("it is at stage %d and reports %q, want %d and %q", gotStage, gotReported, stage, reported)
	}
}

func strict(settled int) protocol.Update {
	return protocol.Update{TLS: routing.TLSStrict, Settled: settled}
}

func TestStrictWaitsForEveryReplicasCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, true)
		p.hear(strict(0), protocol.Update{})
		p.want(envoy.Lenient, "")
		p.hear(strict(0), strict(0))
		number := p.reported.Get().Changing
		p.hear(strict(number), strict(0))
		time.Sleep(ackTimeout / 2)
		p.want(envoy.Changing, routing.AcceptsForNow)

		p.hear(strict(number), strict(number))
		p.want(envoy.Changing, routing.AcceptsForNow)
		time.Sleep(clusterIPLag)
		p.want(envoy.Strict, routing.AcceptsOnlyTLS)
		p.hear() // losing the control plane changes nothing
		p.want(envoy.Strict, routing.AcceptsOnlyTLS)
	})
}

func TestASilentCallerDelaysStrictOnlyForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, true)
		p.hear(strict(0))
		time.Sleep(ackTimeout + clusterIPLag)
		p.want(envoy.Strict, routing.AcceptsOnlyTLS)
	})
}

func TestAPodWithNoCallersYetChangesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, false)
		p.hear(strict(0))
		p.want(envoy.Strict, routing.AcceptsOnlyTLS)
	})
}

func TestAChangeThatIsTakenBackNeverReachesStrict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, true)
		p.hear(strict(0))
		p.hear(protocol.Update{Settled: 1})
		time.Sleep(clusterIPLag)
		p.want(envoy.Changing, routing.AcceptsForNow)
		p.hear(protocol.Update{Settled: 2})
		time.Sleep(clusterIPLag)
		p.want(envoy.Lenient, "")
	})
}

func TestARejectedStageIsNotReportedAndIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, true)
		p.hear(strict(0))
		p.envoyRejects.Store(true)
		p.hear(strict(1))
		time.Sleep(clusterIPLag)
		p.want(envoy.Changing, routing.AcceptsForNow)

		p.envoyRejects.Store(false)
		p.hear(strict(2))
		time.Sleep(rejectedPause + clusterIPLag)
		p.want(envoy.Strict, routing.AcceptsOnlyTLS)
	})
}
