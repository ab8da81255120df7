package link

import (
	"context"
	"slices"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/protocol"
)

// AwaitCallers waits until the callers of every replica have acknowledged all that the pod has reported so far.
// It is false if that takes longer than the timeout, or ctx ends.
func (l *Link) AwaitCallers(ctx context.Context, timeout time.Duration) bool {
	var number int
	l.changeReport(func(report *protocol.Report) {
		var ports protocol.PortsReport
		if report.Ports != nil {
			ports = *report.Ports
		}
		ports.Changing++
		number = ports.Changing
		report.Ports = &ports
	})
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return l.Changed.Until(ctx, func() bool {
		view := l.View()
		isBehind := func(update protocol.Update) bool { return update.Settled < number }
		return len(view.Unreachable) == 0 && !slices.ContainsFunc(view.Updates, isBehind)
	})
}
