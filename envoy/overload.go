package envoy

// This file holds the overload manager. Each of its actions is on while a file, which the sidecar writes, holds 1.

import (
	"time"

	overloadv3 "github.com/envoyproxy/go-control-plane/envoy/config/overload/v3"
	injectedv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/resource_monitors/injected_resource/v3"
	"google.golang.org/protobuf/types/known/durationpb"
)

func overloadManager(dir Dir, memoryLimit int64) *overloadv3.OverloadManager {
	// The default would act up to a second late.
	manager := &overloadv3.OverloadManager{RefreshInterval: durationpb.New(200 * time.Millisecond)}
	addAction(manager, dir.CloseIdle(), closeIdle())
	if memoryLimit > 0 {
		shed := &overloadv3.OverloadAction{Name: "envoy.overload_actions.stop_accepting_requests"}
		addAction(manager, dir.Shed(), shed)
	}
	return manager
}

func addAction(manager *overloadv3.OverloadManager, file string, action *overloadv3.OverloadAction) {
	monitor := action.GetName() + ".file"
	manager.ResourceMonitors = append(manager.ResourceMonitors, &overloadv3.ResourceMonitor{
		Name: monitor,
		ConfigType: &overloadv3.ResourceMonitor_TypedConfig{
			TypedConfig: Pack(&injectedv3.InjectedResourceConfig{Filename: file}),
		},
	})
	action.Triggers = []*overloadv3.Trigger{{
		Name:         monitor,
		TriggerOneof: &overloadv3.Trigger_Threshold{Threshold: &overloadv3.ThresholdTrigger{Value: 0.5}},
	}}
	manager.Actions = append(manager.Actions, action)
}

// closeIdle shortens the idle timeout of client connections. No other way to close idle connections can be undone.
func closeIdle() *overloadv3.OverloadAction {
	idleTimer := &overloadv3.ScaleTimersOverloadActionConfig_ScaleTimer{
		Timer: overloadv3.ScaleTimersOverloadActionConfig_HTTP_DOWNSTREAM_CONNECTION_IDLE,
		// Longer than a caller keeps a connection to a leaving pod unused, so that the caller closes first.
		OverloadAdjust: &overloadv3.ScaleTimersOverloadActionConfig_ScaleTimer_MinTimeout{
			MinTimeout: durationpb.New(time.Second),
		},
	}
	return &overloadv3.OverloadAction{
		Name: "envoy.overload_actions.reduce_timeouts",
		TypedConfig: Pack(&overloadv3.ScaleTimersOverloadActionConfig{
			TimerScaleFactors: []*overloadv3.ScaleTimersOverloadActionConfig_ScaleTimer{idleTimer},
		}),
	}
}
