package carry

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"sync"

	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/capture"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/outbound/catalog"
)

// Calls keeps the capture of the pod's outbound connections in line with the control plane's port tables.
type Calls struct {
	// Tables returns the port tables, and TablesChanged is notified when they may have changed.
	Tables        func() catalog.Contents
	TablesChanged *change.Signal
	// Inbound knows whether the pod is strict, or bypassed.
	Inbound *Inbound
	Capture func(capture.Calls) error
	Log     *slog.Logger

	mu      sync.Mutex
	last    callInputs
	failure failure
}

// callInputs are the inputs from which the captured calls are computed. The kernel is updated only when they change.
type callInputs struct {
	tablesRevision int
	strict, bypass bool
}

// Run follows the port tables until ctx ends.
func (c *Calls) Run(ctx context.Context) { c.Inbound.follow(ctx, c.TablesChanged, c.Sync) }

// Sync updates the kernel's sets at once, and returns false if the kernel refuses. Until the first port table arrives,
// a pod that is not strict keeps the sets that an earlier sidecar left.
func (c *Calls) Sync() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	tables, applied := c.Tables(), c.Inbound.Config.Applied()
	inputs := callInputs{tablesRevision: tables.TablesRevision, strict: applied.Strict()}
	// Bypass waits for a table. Without one, the calls to strict Services, which must stay captured, are unknown.
	if tables.Ports != nil {
		inputs.bypass, _ = c.Inbound.Bypass()
	}
	if inputs == c.last && c.failure == "" {
		return true
	}
	c.last = inputs
	calls := planCalls([]routing.PortTable{tables.Ports, tables.PodPorts}, applied.Pod.IPs, inputs.bypass)
	// A strict pod with no table does not know which Services are strict, and must not send plaintext to any that is.
	calls.RelayAll = inputs.strict && tables.Ports == nil
	c.failure.note(c.Log, "changing which calls are captured", c.Capture(calls))
	return c.failure == ""
}

// planCalls turns port tables into the sets' contents. It leaves out addresses of an IP family that the pod lacks,
// since Envoy does not listen in that family.
func planCalls(tables []routing.PortTable, own []netip.Addr, bypass bool) capture.Calls {
	calls := capture.Calls{ByAddress: map[netip.AddrPort]statusapi.Carrier{}, ByPort: map[uint16]statusapi.Carrier{}}
	for _, table := range tables {
		for port, rule := range table {
			usual := carrierOf(rule.Usual, bypass)
			if usual != statusapi.ByKernel {
				calls.ByPort[port] = usual
			}
			for protocol, ips := range rule.Except {
				carrier := carrierOf(protocol, bypass)
				for _, ip := range ips {
					isAlike := func(other netip.Addr) bool { return other.Is4() == ip.Is4() }
					if carrier != usual && slices.ContainsFunc(own, isAlike) {
						calls.ByAddress[netip.AddrPortFrom(ip, port)] = carrier
					}
				}
			}
		}
	}
	return calls
}

// carrierOf chooses what carries a call. Calls to strict Services stay captured under bypass, since those Services
// accept only mutual TLS.
func carrierOf(entry routing.Protocol, bypass bool) statusapi.Carrier {
	switch protocol, strict := entry.Split(); {
	case protocol == routing.HTTP && (strict || !bypass):
		return statusapi.ByEnvoy
	case strict:
		return statusapi.ByRelay
	default:
		return statusapi.ByKernel
	}
}
