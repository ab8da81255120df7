//go:build network

package network_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
	"github.com/lameduck-mesh/lameduck/tests/wire"
)

func TestConversationsAgreeWithAndWithoutSidecars(t *testing.T) {
	t.Parallel()
	for name, meshed := range map[string]func(*testing.T) wire.Path{
		"between pods":       betweenSidecars,
		"between other pods": betweenSidecars,
		"from outside":       fromOutside,
		"through a gateway":  throughGateway,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client := newNetPod(t)
			server := newNetPod(t)
			direct := wire.Path{Dial: dialling(client, func() *netPod { return server }), Listen: server.listen}
			wire.Compare(t, direct, meshed(t), time.Minute)
		})
	}
}

func (p *netPod) listen(port int) net.Listener { return p.Listen(fmt.Sprint("0.0.0.0:", port)) }

func dialling(client *netPod, server func() *netPod) func(context.Context, int) (net.Conn, error) {
	return func(ctx context.Context, port int) (net.Conn, error) {
		return client.Dial(ctx, "tcp", fmt.Sprint(server().clusterIP, ":", port))
	}
}

func wirePorts() []podspec.Port {
	ports := []podspec.Port{
		{App: uint16(wire.HTTPPort(wire.Named)), Protocol: routing.HTTP},
		{App: uint16(wire.HTTPPort(wire.Listed)), Protocol: routing.Unknown},
	}
	for client := range wire.MaxClients {
		ports = append(ports,
			podspec.Port{App: uint16(wire.TCPPort(wire.Named, client)), Protocol: routing.TCP},
			podspec.Port{App: uint16(wire.TCPPort(wire.Listed, client)), Protocol: routing.Unknown},
		)
	}
	return ports
}

func betweenSidecars(t *testing.T) wire.Path { return toSidecar(t, newNetPod(t).mesh(nil)) }

func fromOutside(t *testing.T) wire.Path { return toSidecar(t, newNetPod(t)) }

func toSidecar(t *testing.T, client *netPod) wire.Path {
	var server atomic.Pointer[netPod]
	replace := func() { server.Store(newNetPod(t).mesh(wirePorts(), "--quiet-period", "200ms", "--guard", "200ms")) }
	replace()
	return wire.Path{
		Dial:   dialling(client, server.Load),
		Listen: func(port int) net.Listener { return server.Load().listen(port) },
		Exit: func(stopApp func()) {
			WantOK(t, server.Load().hook().Hook())
			stopApp()
			server.Load().end()
			replace()
		},
	}
}

func throughGateway(t *testing.T) wire.Path {
	m := NewMesh(t)
	pod := m.NewPod()
	pod.StartSidecar()
	pod.AwaitSettled()
	m.List(pod)
	gateway := m.Gateway()
	return wire.Path{
		OnlyHTTP: true,
		Dial: func(ctx context.Context, _ int) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", gateway.Address)
		},
		Listen: func(int) net.Listener {
			return Must(new(net.ListenConfig).Listen(t.Context(), "tcp", pod.AppAddress))(t)
		},
	}
}

// The differential test meets these only now and then.
func TestAMessageBeforeACloseArrivesOnEveryKindOfPort(t *testing.T) {
	t.Parallel()
	client := newNetPod(t)
	server := newNetPod(t)
	direct := wire.Path{Dial: dialling(client, func() *netPod { return server }), Listen: server.listen}
	meshed := betweenSidecars(t)
	for _, opening := range []wire.Opening{wire.Word, wire.Line} {
		var script wire.Script
		for _, port := range []wire.Declaration{wire.Named, wire.Listed, wire.Unlisted} {
			exchange := wire.Exchange{Up: wire.Message{Size: len(opening)}, Opening: opening, Ending: wire.ClientCloses}
			script.Clients = append(script.Clients,
				wire.Client{Protocol: wire.TCP, Port: port, Exchanges: []wire.Exchange{exchange}})
		}
		if found := wire.Differences(t, script, direct, meshed); found != "" {
			t.Error(found)
		}
	}
}

func TestTheEndOfAStalledHTTP2DownloadOutlivesThePod(t *testing.T) {
	t.Parallel()
	client := newNetPod(t)
	server := newNetPod(t)
	direct := wire.Path{Dial: dialling(client, func() *netPod { return server }), Listen: server.listen}
	// The client's window takes 4 MiB, and the rest waits in its sidecar.
	download := wire.Message{Size: 6 << 20, Stall: 4 * time.Second}
	exchange := wire.Exchange{Method: "GET", Status: 200, Down: download, Ending: wire.Complete}
	reader := wire.Client{Protocol: wire.HTTP2, Exchanges: []wire.Exchange{exchange}}
	script := wire.Script{Exit: true, Clients: []wire.Client{reader}}
	if found := wire.Differences(t, script, direct, betweenSidecars(t)); found != "" {
		t.Error(found)
	}
}

func TestAnUploadReachesAServerThatHalfClosesAndThenStalls(t *testing.T) {
	t.Parallel()
	client := newNetPod(t)
	server := newNetPod(t)
	direct := wire.Path{Dial: dialling(client, func() *netPod { return server }), Listen: server.listen}
	var script wire.Script
	for _, size := range []int{5 << 20, 7 << 20, 9 << 20} {
		upload := wire.Message{Size: size, Stall: 5 * time.Second}
		exchange := wire.Exchange{Up: upload, Opening: wire.Binary, Ending: wire.Complete}
		script.Clients = append(script.Clients, wire.Client{Protocol: wire.TCP, Exchanges: []wire.Exchange{exchange}})
	}
	if found := wire.Differences(t, script, direct, betweenSidecars(t)); found != "" {
		t.Error(found)
	}
}

func TestALateMessageReachesAServerThatHasHalfClosed(t *testing.T) {
	t.Parallel()
	client := newNetPod(t)
	server := newNetPod(t)
	direct := wire.Path{Dial: dialling(client, func() *netPod { return server }), Listen: server.listen}
	var script wire.Script
	for _, delay := range []time.Duration{700, 1200, 1500, 2500, 4000} {
		late := wire.Message{Size: 100, Delay: delay * time.Millisecond}
		exchange := wire.Exchange{Up: late, Down: wire.Message{Size: 100}, Opening: wire.Line, Ending: wire.Complete}
		script.Clients = append(script.Clients, wire.Client{Protocol: wire.TCP, Exchanges: []wire.Exchange{exchange}})
	}
	if found := wire.Differences(t, script, direct, betweenSidecars(t)); found != "" {
		t.Error(found)
	}
}

func TestWhatAnAppWritesAsItExitsArrives(t *testing.T) {
	t.Parallel()
	client := newNetPod(t).mesh(nil)
	server := newNetPod(t)
	got := readOne(server.listen(514))
	conn := Must(client.Dial(t.Context(), "tcp", server.clusterIP+":514"))(t)
	fmt.Fprint(conn, "GE") // it could become HTTP, so it is sniffed for as long as can be
	conn.Close()
	client.end()
	if text := got.Wait(t); text != "GE" {
		t.Errorf("got %q", text)
	}
}

func TestTheProxyProtocolReachesTheAppOnEveryKindOfPort(t *testing.T) {
	t.Parallel()
	const v1 = string(wire.Proxy)
	const v2 = "\r\n\r\n\x00\r\nQUIT\n\x21\x11\x00\x0c\xc0\x00\x02\x09\xc0\x00\x02\x01\x9c\x40\x00\x50"
	server := newNetPod(t).mesh(wirePorts())
	for _, port := range []wire.Declaration{wire.Named, wire.Listed, wire.Unlisted} {
		socket := server.listen(wire.HTTPPort(port))
		for _, preamble := range []string{v1, v2} {
			got := readOne(socket)
			sent := preamble + "GET / HTTP/1.1\r\nHost: web\r\n\r\n"
			address := fmt.Sprint(server.ip, ":", wire.HTTPPort(port))
			conn := Must(new(net.Dialer).DialContext(t.Context(), "tcp", address))(t)
			fmt.Fprint(conn, sent)
			conn.Close()
			if text := got.Wait(t); text != sent {
				t.Errorf("port kind %d got %q", port, text)
			}
		}
	}
}

// readOne returns all that the next connection sends.
func readOne(socket net.Listener) *Pending[string] {
	return Go(func() string {
		conn, err := socket.Accept()
		if err != nil {
			return err.Error()
		}
		defer conn.Close()
		text, _ := io.ReadAll(conn)
		return string(text)
	})
}
