//go:build network

package network_test

import (
	"testing"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
	"github.com/lameduck-mesh/lameduck/tests/wire"
)

// The differential test meets these only now and then. It also compares the address that the server sees.
func TestRawTCPIsUntouched(t *testing.T) {
	t.Parallel()
	small := wire.Message{Size: 100}
	upload := func(size int) wire.Message { return wire.Message{Size: size, Stall: 500 * time.Millisecond} }
	late := wire.Message{Size: 100, Delay: 1200 * time.Millisecond}
	exchanges := []wire.Exchange{
		{Up: upload(9 << 20), Opening: wire.Binary, Ending: wire.Complete},
		{Up: upload(5 << 20), Down: small, Opening: wire.Binary, Ending: wire.ClientHalfCloses},
		{Up: late, Down: small, Opening: wire.Line, Ending: wire.Complete},
		{Up: wire.Message{Size: len(wire.Word)}, Opening: wire.Word, Ending: wire.ClientCloses},
		{Up: wire.Message{Size: len(wire.Line)}, Opening: wire.Line, Ending: wire.ClientCloses},
		{Up: small, Down: small, Opening: wire.Binary, Ending: wire.ClientResets},
		{Up: small, Down: small, Opening: wire.Binary, Ending: wire.ServerResets},
		{Up: small, Opening: wire.Binary, Ending: wire.ServerRefuses},
	}
	plainClient, plainServer := newNetPod(t), newNetPod(t)
	client, server := newNetPod(t).mesh(nil), newNetPod(t).mesh(wirePorts())
	for _, f := range families {
		for _, exchange := range exchanges {
			var script wire.Script
			for _, port := range []wire.Declaration{wire.Named, wire.Listed, wire.Unlisted} {
				script.Clients = append(script.Clients,
					wire.Client{Protocol: wire.TCP, Port: port, Exchanges: []wire.Exchange{exchange}})
			}
			direct, meshed := between(plainClient, plainServer, f), between(client, server, f)
			if found := wire.Differences(t, script, direct, meshed); found != "" {
				t.Errorf("%s: %s", f, found)
			}
		}
	}
}

func TestAServerThatSpeaksFirstIsHeardAndSeesItsClientsAddress(t *testing.T) {
	t.Parallel()
	withAndWithoutMesh(t, func(t *testing.T, mesh func(*netPod, []podspec.Port) *netPod) {
		client, server := mesh(newNetPod(t), nil), mesh(newNetPod(t), nil)
		listener := server.listen(25)
		for _, f := range families {
			for _, address := range []string{server.at(f, 25), server.service(f, 25)} {
				near := client.connect(address)
				far := accept(t, listener)
				far.tell(near, "220 mail ESMTP\r\n")
				near.tell(far, "EHLO client\r\n")
				if far.RemoteAddr().String() != near.LocalAddr().String() {
					t.Errorf("%s saw %s as %s", address, near.LocalAddr(), far.RemoteAddr())
				}
			}
		}
	})
}

func TestASilentQueryHoldsADrainAndAnIdleConnectionDoesNot(t *testing.T) {
	t.Parallel()
	inBothFamilies(t, func(t *testing.T, f family) {
		client, server := newNetPod(t), newNetPod(t).mesh(nil, quickDrain...)
		listener := server.listen(5432)
		server.awaitCarrier(5432, statusapi.ByKernel)
		greet(client.connect(server.service(f, 5432)), listener) // this one stays idle
		near := client.connect(server.service(f, 5432))
		far := greet(near, listener)
		// The question falls in the same tick of the kernel's clock as the answer before it.
		near.tell(far, "select pg_sleep(2)")

		hook := server.hook().Hook()
		server.hook().AwaitHeld(string(drain.Streams), 2)
		far.tell(near, "done")
		AwaitFor(t, 5*time.Second, "a release with both connections open", hook.Done)
		WantOK(t, hook)
		near.tell(far, "still open")
	})
}
