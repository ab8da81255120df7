// Package tlsmode takes a pod into and out of strict mutual TLS without losing a request,
// and tells the control plane what the pod's ports accept.
//
// On the way the ports take both plain and TLS, until the callers have acknowledged the change.
package tlsmode

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/envoyconfig"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/link"
)

const (
	// ackTimeout keeps a caller that never acknowledges from holding off strict for ever.
	ackTimeout = time.Minute
	// clusterIPLag is for callers' routes by the ClusterIP, which they get after the endpoints that they acknowledge.
	clusterIPLag = 3 * time.Second
	// rejectedPause is the wait before a stage that Envoy rejected is tried again.
	rejectedPause = 30 * time.Second
)

// Replicas is the control plane.
type Replicas interface {
	View() link.View
	ReportPorts(*protocol.PortsReport)
}

// Controller is the writer of Inputs.Stage.
type Controller struct {
	Config   *envoyconfig.Store
	Replicas Replicas
	// ViewChanged is notified when Replicas.View may have changed.
	ViewChanged *change.Signal
	// HasCallers is false until the pod has been ready.
	HasCallers func() bool
	Log        *slog.Logger

	// changes numbers the changes of stage, for the control plane to acknowledge.
	changes int
}

// Run follows the mode that the replicas name, until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	for ctx.Err() == nil {
		viewChanged := c.ViewChanged.Next()
		configChanged := c.Config.Next()
		applied := c.Config.Applied()
		hasIdentity := applied.UsableIdentity().Pair != nil
		wanted, known := c.wantedStage()
		mustChange := known && wanted != applied.Stage

		if mustChange && !c.HasCallers() {
			c.setStage(ctx, wanted)
			continue
		}
		if mustChange && hasIdentity {
			c.changeStage(ctx, wanted)
			continue
		}
		if hasIdentity {
			c.reportPorts(0)
		}
		select {
		case <-viewChanged:
		case <-configChanged:
		case <-ctx.Done():
		}
	}
}

// wantedStage is strict only if every replica that answers says so. With none it is unknown.
func (c *Controller) wantedStage() (stage envoy.Stage, known bool) {
	pod := c.Config.Applied().Pod
	updates := c.Replicas.View().Updates
	stage = envoy.Strict
	for _, update := range updates {
		stage = min(stage, pod.StageFor(update.TLS))
	}
	return stage, len(updates) > 0
}

// changeStage takes both plain and TLS until the callers know of it, and only then moves to the wanted stage.
func (c *Controller) changeStage(ctx context.Context, wanted envoy.Stage) {
	if !c.setStage(ctx, envoy.Changing) {
		return
	}
	c.changes++
	c.reportPorts(c.changes)
	c.awaitCallers(ctx)
	if latest, known := c.wantedStage(); known && latest != wanted {
		return
	}
	if c.setStage(ctx, wanted) {
		c.Log.Info("the TLS mode has changed", "strict", wanted == envoy.Strict)
	}
}

// setStage reports whether Envoy accepted the stage. If not, it returns only after a pause.
func (c *Controller) setStage(ctx context.Context, stage envoy.Stage) bool {
	c.Config.SetStage(stage)
	if c.Config.AwaitAnswered(ctx) && c.Config.Applied().Stage == stage {
		return true
	}
	// Taking it back keeps the store from trying it again at a time when callers do not expect it.
	c.Config.SetStage(c.Config.Applied().Stage)
	c.reportPorts(0)
	change.Sleep(ctx, rejectedPause, nil)
	return false
}

// reportPorts says what Envoy already does. A change that is not zero asks to be acknowledged.
func (c *Controller) reportPorts(change int) {
	accepts := envoyconfig.Build(c.Config.Applied()).Accepts()
	c.Replicas.ReportPorts(&protocol.PortsReport{Accepts: accepts, Changing: change})
}

// awaitCallers waits until every replica's callers have acknowledged the latest change.
func (c *Controller) awaitCallers(ctx context.Context) {
	waiting, cancel := context.WithTimeout(ctx, ackTimeout)
	defer cancel()
	c.ViewChanged.Until(waiting, func() bool {
		view := c.Replicas.View()
		isBehind := func(update protocol.Update) bool { return update.Settled != c.changes }
		return len(view.Unreachable) == 0 && !slices.ContainsFunc(view.Updates, isBehind)
	})
	change.Sleep(ctx, clusterIPLag, nil)
}
