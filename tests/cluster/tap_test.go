//go:build cluster

package cluster_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// tap counts the packets between a pod and its node that hold some text.
type tap struct{ seen, inTheClear atomic.Int64 }

func (p *pod) tap(text string) *tap {
	t := p.space.t
	t.Helper()
	// The pod's interface names its other end, which is on the node.
	var index int
	iflink := fmt.Sprintf("/proc/%d/root/sys/class/net/eth0/iflink", p.pid("app"))
	Must(fmt.Sscan(string(Must(os.ReadFile(iflink))(t)), &index))(t)
	Must(net.InterfaceByIndex(index))(t)
	all := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	fd := Must(unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0))(t)
	socket := os.NewFile(uintptr(fd), "tap")
	t.Cleanup(func() { socket.Close() })
	Check(t, unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: all, Ifindex: index}))
	counts := &tap{}
	go func() {
		for packet := make([]byte, 1<<16); ; counts.seen.Add(1) {
			n, err := socket.Read(packet)
			if err != nil {
				return
			}
			if bytes.Contains(packet[:n], []byte(text)) {
				counts.inTheClear.Add(1)
			}
		}
	}()
	return counts
}

// isClear reports whether the text shows in the next 200 packets.
func (c *tap) isClear(s *space) bool {
	s.t.Helper()
	seen := c.seen.Load()
	before := c.inTheClear.Load()
	Await(s.t, "packets", func() bool { return c.seen.Load() > seen+200 })
	return c.inTheClear.Load() > before
}
