package carry

import (
	"errors"
	"maps"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/capture"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/outbound/catalog"
)

type byPort = map[uint16]statusapi.Carrier

func ips(texts ...string) []netip.Addr {
	var all []netip.Addr
	for _, text := range texts {
		all = append(all, netip.MustParseAddr(text))
	}
	return all
}

func TestPlanCalls(t *testing.T) {
	services := routing.PortTable{
		80: {Usual: routing.HTTP, Except: map[routing.Protocol][]netip.Addr{
			routing.TCP:             ips("10.96.0.1", "fd00::1"),
			routing.HTTP.Strictly(): ips("10.96.0.2"),
		}},
		443:  {Usual: routing.TCP},
		5432: {Usual: routing.TCP.Strictly()},
		8080: {Usual: routing.Unknown},
	}
	pods := routing.PortTable{8080: {Except: map[routing.Protocol][]netip.Addr{routing.HTTP: ips("10.0.0.7")}}}
	for name, c := range map[string]struct {
		bypass    bool
		byPort    byPort
		byAddress map[string]statusapi.Carrier
	}{
		"as usual": {
			byPort: byPort{80: statusapi.ByEnvoy, 5432: statusapi.ByRelay},
			byAddress: map[string]statusapi.Carrier{
				"10.96.0.1:80": statusapi.ByKernel, "10.0.0.7:8080": statusapi.ByEnvoy,
			},
		},
		"bypass keeps only what is strict": {
			bypass:    true,
			byPort:    byPort{5432: statusapi.ByRelay},
			byAddress: map[string]statusapi.Carrier{"10.96.0.2:80": statusapi.ByEnvoy},
		},
	} {
		got := planCalls([]routing.PortTable{services, pods}, ips("10.0.0.1"), c.bypass)
		byAddress := map[string]statusapi.Carrier{}
		for address, carrier := range got.ByAddress {
			byAddress[address.String()] = carrier
		}
		if !maps.Equal(got.ByPort, c.byPort) || !maps.Equal(byAddress, c.byAddress) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

// caller is a pod, and the calls that it captures. Those are nil until it has set any.
type caller struct {
	*pod
	tables        change.Value[catalog.Contents]
	tablesChanged change.Signal
	calls         change.Value[*capture.Calls]
}

func startCaller(t *testing.T) *caller {
	t.Helper()
	c := &caller{pod: start(t, podspec.Transparent)}
	calls := &Calls{Tables: c.tables.Get, TablesChanged: &c.tablesChanged, Inbound: c.Inbound, Log: c.Log}
	calls.Capture = func(calls capture.Calls) error {
		if c.kernelFails.Load() {
			return errors.New("the set is full")
		}
		c.calls.Set(&calls)
		return nil
	}
	go calls.Run(t.Context())
	synctest.Wait()
	return c
}

func (c *caller) getTable() {
	c.tables.Set(catalog.Contents{TablesRevision: 1, Ports: routing.PortTable{80: {Usual: routing.HTTP}}})
	c.tablesChanged.Notify()
	synctest.Wait()
}

func (c *caller) wantCalls(ports byPort, relayAll bool) {
	c.t.Helper()
	if got := c.calls.Get(); got == nil || !maps.Equal(got.ByPort, ports) || got.RelayAll != relayAll {
		c.t.Fatalf("it captures %+v", got)
	}
}

func TestCallsFollowTheTableAndABypass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := startCaller(t)
		if got := c.calls.Get(); got != nil {
			t.Fatalf("with no table it has replaced an earlier sidecar's rules by %+v", got)
		}
		c.getTable()
		c.wantCalls(byPort{80: statusapi.ByEnvoy}, false)
		c.SetBypass(true)
		pass(time.Second)
		c.wantCalls(nil, false)
	})
}

func TestAStrictPodRelaysEveryCallUntilItHasATable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := startCaller(t)
		c.Config.SetStage(envoy.Strict)
		pass(envoyTakes)
		c.wantCalls(nil, true)
		c.getTable()
		c.wantCalls(byPort{80: statusapi.ByEnvoy}, false)
	})
}

func TestCallsThatTheKernelDidNotTakeAreTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := startCaller(t)
		c.kernelFails.Store(true)
		c.getTable()
		c.kernelFails.Store(false)
		pass(retryEvery)
		c.wantCalls(byPort{80: statusapi.ByEnvoy}, false)
	})
}
