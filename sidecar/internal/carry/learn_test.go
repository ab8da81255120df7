package carry

import (
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

func (p *pod) learn(hasLearned func(uint16) bool, ports ...uint16) {
	var listening change.Value[[]uint16]
	listening.Set(ports)
	go Learner{Config: p.Config, Listening: &listening, HasLearned: hasLearned, Log: p.Log}.Run(p.t.Context())
	synctest.Wait()
}

func (p *pod) wantLearned(want ...uint16) {
	p.t.Helper()
	if got := p.Config.Applied().Learned; !slices.Equal(got, want) {
		p.t.Fatalf("it has learned %v, want %v", got, want)
	}
}

func always(uint16) bool { return true }

func TestOnlyAnUnknownPortThatHasAnsweredIsLearned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, podspec.Transparent)
		var answered atomic.Bool
		p.learn(func(port uint16) bool { return answered.Load() && port != 82 }, 80, 81, 82, 5432, 9090)
		pass(time.Second)
		p.wantLearned()
		answered.Store(true)
		pass(learnEvery + envoyTakes)
		p.wantLearned(81)
	})
}

func TestAPortIsLearnedAsSoonAsItsServiceStopsDeclaringIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, podspec.Transparent)
		p.serviceSays(routing.HTTP)
		p.learn(always, 81)
		p.serviceSays(routing.Unknown)
		pass(envoyTakes)
		p.wantLearned(81)
	})
}

func TestWhatAnEarlierSidecarLearnedIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, podspec.Transparent)
		p.Config.SetLearned([]uint16{82})
		pass(envoyTakes)
		p.learn(always, 81)
		pass(envoyTakes)
		p.wantLearned(81, 82)
	})
}

func TestLearnedPortsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, podspec.Transparent)
		var ports []uint16
		for n := range uint16(2 * maxLearned) {
			ports = append(ports, 1000+n)
		}
		p.learn(always, ports...)
		pass(time.Minute)
		p.wantLearned(ports[:maxLearned]...)
	})
}
