package sockets

import (
	"net"
	"net/netip"
	"testing"
	"time"
)

func TestAnUnspecifiedAddressMatchesAnyOther(t *testing.T) {
	for _, c := range []struct {
		socket, address string
		want            int
	}{
		{"10.0.0.1:80", "10.0.0.1:80", 1},
		{"10.0.0.1:80", "10.0.0.2:80", 0},
		{"10.0.0.1:80", "0.0.0.0:80", 1},
		{"[::]:80", "10.0.0.1:80", 1},
		{"[::]:80", "0.0.0.0:81", 0},
	} {
		all := []Socket{{Local: netip.MustParseAddrPort(c.socket)}}
		if got := At(all, []netip.AddrPort{netip.MustParseAddrPort(c.address)}); len(got) != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func listen(t *testing.T, address string) net.Listener {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

// only returns the one socket of a list that is at an address.
func only(t *testing.T, list func() ([]Socket, error), address net.Addr) Socket {
	t.Helper()
	all, err := list()
	found := At(all, []netip.AddrPort{netip.MustParseAddrPort(address.String())})
	if err != nil || len(found) != 1 {
		t.Fatalf("got %v, %v", found, err)
	}
	return found[0]
}

func TestANewListenerAtTheSameAddressHasANewInode(t *testing.T) {
	first := listen(t, "127.0.0.1:0")
	before := only(t, Listening, first.Addr())
	first.Close()
	second := listen(t, first.Addr().String())
	if after := only(t, Listening, second.Addr()); after.Inode == before.Inode {
		t.Errorf("both are %+v", after)
	}
}

func TestAPeerThatDoesNotReadLeavesBytesUnsent(t *testing.T) {
	listener := listen(t, "127.0.0.1:0")
	client, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	server, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	if only(t, Sending, listener.Addr()).HasUnsent() {
		t.Error("an idle connection has unsent bytes")
	}

	// The write is more than the kernel takes, and ends when the connection is closed.
	go server.Write(make([]byte, 16<<20)) //nolint:errcheck // see above
	for began := time.Now(); !only(t, Sending, listener.Addr()).HasUnsent(); time.Sleep(time.Millisecond) {
		if time.Since(began) > time.Minute {
			t.Fatal("a full connection has no unsent bytes")
		}
	}
}
