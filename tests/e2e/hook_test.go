package e2e_test

import (
	"context"
	"testing"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

func TestOnlyTheTokenStartsADrain(t *testing.T) {
	t.Parallel()
	pod := NewMesh(t).Pod("--filter", "off", "--hook-token", "secret", "--quiet-period", "200ms", "--guard", "200ms")
	hook := func(token string) Call {
		return Call{URL: pod.HookAddress + podspec.HookPath, Header: map[string]string{podspec.TokenHeader: token}}
	}
	waiting := []*Pending[Answer]{pod.Hook(), hook("wrong").Start(t), hook("secre").Start(t)}
	for range 50 {
		if answer := pod.Call("/").Want(t); answer.Close || pod.Status().State != statusapi.Serving {
			t.Fatal("a call without the token started a drain")
		}
	}

	pod.Hold(pod.Call("/hold"))
	impatient, hangUp := context.WithCancel(t.Context())
	first := Go(func() Answer { return hook("secret").Do(impatient) })
	pod.AwaitState(statusapi.Draining)
	hangUp()
	first.Wait(t)
	pod.AwaitHeld("requests", 1)
	waiting = append(waiting, hook("secret").Start(t), hook("secret").Start(t))
	pod.AwaitHeld("requests", 1.5)
	for i, call := range waiting {
		if call.Done() {
			t.Fatalf("call %d was answered early", i)
		}
	}

	pod.Free()
	release := WantOK(t, waiting[0]).Body
	for _, call := range append(waiting, pod.Hook()) {
		if got := WantOK(t, call).Body; got != release {
			t.Errorf("two releases: %q and %q", release, got)
		}
	}
}
