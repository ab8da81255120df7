package untouched

import (
	"errors"
	"net/netip"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/envoyconfig"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/sockets"
)

const guard = time.Second

// kernel is that of a pod whose app listens at 5432.
type kernel struct {
	sockets   []sockets.Socket
	err       error
	called    atomic.Bool
	isWaiting bool
}

func (k *kernel) CanNoteCalls() bool            { return true }
func (k *kernel) WasCalled(port uint16) bool    { return port == 5432 && k.called.Swap(false) }
func (k *kernel) IsWaiting(netip.AddrPort) bool { return k.isWaiting }

func (k *kernel) watcher(mode podspec.Mode, servicePorts ...uint16) *Watcher {
	var in envoyconfig.Inputs
	in.Pod.IPs = []netip.Addr{netip.MustParseAddr("10.0.0.1")}
	in.Pod.Spec = &podspec.Pod{Mode: mode, Ports: []podspec.Port{{App: 80, Listen: 8012}}}
	in.Pod.Settings.Policy.Guard = guard
	in.Mesh.EverPorts = map[uint16]routing.Protocol{}
	for _, port := range servicePorts {
		in.Mesh.EverPorts[port] = routing.Unknown
	}
	w := &Watcher{
		Applied:     func() envoyconfig.Inputs { return in },
		Listening:   func() []uint16 { return []uint16{5432} },
		Connections: func() ([]sockets.Socket, error) { return k.sockets, k.err },
	}
	if mode.CapturesInbound() {
		w.Rules = k
	}
	return w
}

func open(port uint16, client string) sockets.Socket {
	return sockets.Socket{
		Local:     netip.AddrPortFrom(netip.MustParseAddr("10.0.0.1"), port),
		Remote:    netip.AddrPortFrom(netip.MustParseAddr(client), 40000),
		Inode:     1,
		MayAnswer: true,
	}
}

func ago(age time.Duration) sockets.Data { return sockets.Data{Segments: 1, Age: age} }

func TestWhichConnectionsAreWatched(t *testing.T) {
	over, queued := open(5432, "10.0.0.2"), open(5432, "10.0.0.2")
	over.Inode, over.MayAnswer, queued.Inode = 0, false, 0
	for name, c := range map[string]struct {
		socket sockets.Socket
		want   int
	}{
		"to a port that listens":       {open(5432, "10.0.0.2"), 1},
		"to one that no longer does":   {open(80, "10.0.0.2"), 1},
		"to the relay":                 {open(podspec.RelayPort, "10.0.0.2"), 1},
		"not yet accepted":             {queued, 1},
		"to Envoy":                     {open(podspec.InboundPort, "10.0.0.2"), 0},
		"from the pod's own address":   {open(5432, "10.0.0.1"), 0},
		"from loopback":                {open(5432, "127.0.0.1"), 0},
		"a call of the app's":          {open(41000, "10.0.0.2"), 0},
		"closed, and waiting on a FIN": {over, 0},
	} {
		k := &kernel{sockets: []sockets.Socket{c.socket}}
		if got := k.watcher(podspec.Transparent).Read(); len(got.Open) != c.want || got.Blind {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestWhichConnectionsAreBusy(t *testing.T) {
	const long = time.Minute
	for name, c := range map[string]struct {
		sent, received             sockets.Data
		isWaiting, appClosed, want bool
	}{
		"never used":                {},
		"only greeted":              {sent: ago(long)},
		"a first question":          {received: ago(long), want: true},
		"a later question":          {sent: ago(long + 1), received: ago(long), want: true},
		"answered within guard":     {sent: ago(guard - 1), received: ago(long), want: true},
		"answered guard ago":        {sent: ago(guard), received: ago(long)},
		"answered in the same tick": {sent: ago(long), received: ago(long)},
		"asked in the same tick":    {sent: ago(long), received: ago(long), isWaiting: true, want: true},
		"the app cannot answer":     {received: ago(long), appClosed: true},
	} {
		socket := open(5432, "10.0.0.2")
		socket.Sent, socket.Received, socket.MayAnswer = c.sent, c.received, !c.appClosed
		// The kernel dates a direction with no data from the connection's start.
		for _, data := range []*sockets.Data{&socket.Sent, &socket.Received} {
			if data.Segments == 0 {
				data.Age = time.Hour
			}
		}
		k := &kernel{sockets: []sockets.Socket{socket}, isWaiting: c.isWaiting}
		if got := k.watcher(podspec.Transparent).Read(); len(got.Open) != 1 || got.Open[0].Busy != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestWhenAReadingIsBlind(t *testing.T) {
	for name, c := range map[string]struct {
		watcher *Watcher
		want    bool
	}{
		"captured":                     {new(kernel).watcher(podspec.Transparent, 80), false},
		"sockets cannot be listed":     {(&kernel{err: errors.New("no")}).watcher(podspec.Transparent), true},
		"explicit, all through Envoy":  {new(kernel).watcher(podspec.Explicit, 8012, podspec.HookPort), false},
		"explicit, a Service past it":  {new(kernel).watcher(podspec.Explicit, 80), true},
		"ingress mode watches nothing": {new(kernel).watcher(podspec.Ingress, 80), false},
	} {
		if got := c.watcher.Read().Blind; got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestACallIsDatedToWithinASecondAndNeverEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := &kernel{}
		w := k.watcher(podspec.Transparent)
		go w.Run(t.Context())
		time.Sleep(2500 * time.Millisecond)
		if got := w.Read().LastCall(); !got.IsZero() {
			t.Errorf("with no call: got %v", got)
		}
		calledAt := time.Now()
		k.called.Store(true)
		time.Sleep(time.Minute)
		if late := w.Read().LastCall().Sub(calledAt); late < 0 || late > time.Second {
			t.Errorf("it is dated %v late", late)
		}
	})
}

func TestAReadingIsSharedOnlyForAMoment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := &kernel{}
		w := k.watcher(podspec.Transparent)
		w.ReadShared()
		k.sockets = []sockets.Socket{open(5432, "10.0.0.2")}
		shared := w.ReadShared()
		time.Sleep(time.Second)
		if later := w.ReadShared(); len(shared.Open) != 0 || len(later.Open) != 1 {
			t.Errorf("got %+v, and then %+v", shared, later)
		}
	})
}

func TestASampleHasTheBusyThatAreLongestSilent(t *testing.T) {
	reading := Reading{Open: []Connection{{Silence: time.Hour}}}
	for n := range 30 {
		reading.Open = append(reading.Open, Connection{Port: 70, Busy: true, Silence: time.Duration(n) * time.Second})
	}
	got := reading.Sample()
	if len(got) != 20 || got[0].Seconds != 29 || got[19].Seconds != 10 || got[0].UntouchedPort != 70 {
		t.Errorf("got %+v", got)
	}
}
