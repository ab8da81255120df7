package health

import (
	"context"
	"net/netip"
	"slices"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/envoyconfig"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/sockets"
)

// maxPorts bounds a report. A pod that listens on more says nothing.
const maxPorts = 256

// Ports finds the ports behind which a pod's app listens.
type Ports struct {
	Applied func() envoyconfig.Inputs
	// Listening lists the kernel's sockets.
	Listening func() ([]sockets.Socket, error)
	// Accepts dials the app. It is false for one whose sockets are sure to be seen.
	Accepts func(context.Context) bool

	// elsewhere is true once the app has accepted a connection with no socket in this network namespace.
	elsewhere bool
}

// Find is a Watcher's Ports.
func (p *Ports) Find(ctx context.Context) (listening []uint16, anyMissing, ok bool) {
	inputs := p.Applied()
	listening, anyMissing, ok = p.find(inputs)
	if ok && anyMissing && !p.elsewhere && p.Accepts(ctx) {
		// It may also have begun to listen just now, so look again.
		_, p.elsewhere, _ = p.find(inputs)
		return p.find(inputs)
	}
	return listening, anyMissing, ok
}

func (p *Ports) find(inputs envoyconfig.Inputs) (listening []uint16, anyMissing, ok bool) {
	all, err := p.Listening()
	if err != nil {
		return nil, false, false
	}
	listening = []uint16{}
	for _, port := range inputs.AppPorts() {
		if p.elsewhere || isListening(all, port) {
			listening = append(listening, port.Listen.Port())
		} else {
			anyMissing = true
		}
	}
	// A Service may point at a port that the pod does not declare, and the sidecar hears of that later.
	if inputs.Pod.Captured() {
		listening = append(listening, sockets.ReachablePorts(all)...)
		isMissing := func(port uint16) bool { return !slices.Contains(listening, port) }
		anyMissing = anyMissing || slices.ContainsFunc(inputs.KnownPorts(), isMissing)
	}
	slices.Sort(listening)
	listening = slices.Compact(listening)
	return listening, anyMissing, len(listening) <= maxPorts
}

func isListening(all []sockets.Socket, port envoy.Port) bool {
	return len(sockets.At(all, []netip.AddrPort{port.App})) > 0
}
