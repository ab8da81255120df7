package wire

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"testing"

	"github.com/lameduck-mesh/lameduck/tests/harness"
)

func TestASeedGivesOneScript(t *testing.T) {
	if !reflect.DeepEqual(Generate(7, Path{}), Generate(7, Path{})) {
		t.Error("one seed gave two scripts")
	}
	if reflect.DeepEqual(Generate(7, Path{}), Generate(8, Path{})) {
		t.Error("two seeds gave one script")
	}
}

func TestShrinkingKeepsOnlyTheCause(t *testing.T) {
	cause := Exchange{Down: Message{Chunked: true}}
	script := Generate(7, Path{})
	script.Clients = append(script.Clients, Client{Exchanges: []Exchange{{Up: Message{Slow: true}, Down: cause.Down}}})
	small := Shrink(script, func(s Script) bool {
		return slices.ContainsFunc(s.Clients, func(c Client) bool {
			return c.Protocol == "" && c.Exchanges[0].Down.Chunked
		})
	})
	if want := (Script{Clients: []Client{{Exchanges: []Exchange{cause}}}}); !reflect.DeepEqual(small, want) {
		t.Errorf("got %+v", small)
	}
}

// loopback is a path on which the server's sockets are wrapped.
func loopback(t *testing.T, wrap func(net.Listener) net.Listener) Path {
	ip := harness.NewIP()
	address := func(port int) string { return net.JoinHostPort(ip, strconv.Itoa(port)) }
	return Path{
		Dial: func(ctx context.Context, port int) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address(port))
		},
		Listen: func(port int) net.Listener {
			return wrap(harness.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", address(port)))(t))
		},
	}
}

// lossy loses the first byte of each connection.
type lossy struct{ net.Listener }

func (l lossy) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		_, err = io.CopyN(io.Discard, conn, 1)
	}
	return conn, err
}

func TestAPathThatLosesAByteDiffers(t *testing.T) {
	sound := func(socket net.Listener) net.Listener { return socket }
	bad := func(socket net.Listener) net.Listener { return lossy{socket} }
	for _, protocol := range []Protocol{TCP, HTTP11} {
		exchange := Exchange{Method: "POST", Status: 200, Up: Message{Size: 9}, Ending: Complete}
		script := Script{Clients: []Client{{Protocol: protocol, Exchanges: []Exchange{exchange}}}}
		if found := Differences(t, script, loopback(t, sound), loopback(t, sound)); found != "" {
			t.Errorf("two direct paths differ:\n%s", found)
		}
		if Differences(t, script, loopback(t, sound), loopback(t, bad)) == "" {
			t.Errorf("%s: the loss went unseen", protocol)
		}
	}
}

func TestAClientThatClosesSeesWhatComesFirst(t *testing.T) {
	for sent, want := range map[string]string{
		"":                             noAnswer,
		"HTTP/1.1 502 Bad Gateway\n\n": "a stranger's 502",
	} {
		path := loopback(t, func(socket net.Listener) net.Listener { return socket })
		socket := path.Listen(HTTPPort(Named))
		go func() {
			if conn, err := socket.Accept(); err == nil {
				_, _ = http.ReadRequest(bufio.NewReader(conn)) // the sighting shows a failure
				fmt.Fprint(conn, sent)
				conn.Close()
			}
		}()
		e := &exchangeRun{Exchange: Exchange{Method: "GET", Ending: ClientCloses}, protocol: HTTP11, id: "/"}
		client := Client{Protocol: HTTP11}
		talk(t.Context(), client, path.dialer(client, 0), []*exchangeRun{e})
		socket.Close()
		if e.seen.Client != want+"; " {
			t.Errorf("after %q the client saw %q", sent, e.seen.Client)
		}
	}
}

func TestRawTCPMayDifferOnlyUnderStrictAndInTwoWays(t *testing.T) {
	const whole = "9 bytes, then the end; "
	talked := Sighting{Client: whole, Server: whole, FromClient: true}
	refused := Sighting{Client: "a refusal; "}
	for name, c := range map[string]struct {
		direct, meshed Sighting
		underStrict    bool
	}{
		"another address":       {talked, Sighting{whole, whole, false}, true},
		"a reset for a refusal": {refused, Sighting{Client: "a reset; "}, true},
		"a close for a refusal": {refused, Sighting{Client: "the end; "}, false},
		"a close for a reset":   {Sighting{"9 bytes, then a reset; ", whole, true}, talked, false},
		"a short upload":        {talked, Sighting{whole, "8 bytes, then the end; ", true}, false},
	} {
		client := Client{Protocol: TCP, Exchanges: []Exchange{{}}}
		if (Path{}).agree(client, 0, c.meshed, c.direct) {
			t.Errorf("%s is excused on an untouched port", name)
		}
		if got := (Path{Strict: true}).agree(client, 0, c.meshed, c.direct); got != c.underStrict {
			t.Errorf("%s: excused under strict: %t", name, got)
		}
	}
}

func TestTheClientsAddressAndARefusalAreSeen(t *testing.T) {
	path := loopback(t, func(socket net.Listener) net.Listener { return socket })
	script := Script{Clients: []Client{
		{Protocol: TCP, Exchanges: []Exchange{{Ending: Complete}}},
		{Protocol: TCP, Exchanges: []Exchange{{Ending: ServerRefuses}}},
	}}
	if seen := run(t, script, path); !seen[0][0].FromClient || seen[1][0] != (Sighting{Client: "a refusal; "}) {
		t.Errorf("got %+v", seen)
	}
}
