// Package sockets asks the kernel about the TCP sockets in this network
// namespace, which takes no privilege. It imports no other package of lameduck's.
package sockets

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

const (
	listening = 1 << unix.BPF_TCP_LISTEN
	sending   = 1<<unix.BPF_TCP_ESTABLISHED | 1<<unix.BPF_TCP_CLOSE_WAIT | 1<<unix.BPF_TCP_FIN_WAIT1 |
		1<<unix.BPF_TCP_LAST_ACK | 1<<unix.BPF_TCP_CLOSING

	// The sizes of the kernel's inet_diag_req_v2 and inet_diag_msg.
	requestSize, messageSize = 56, 72
)

type socket struct {
	local         netip.AddrPort
	unsent, inode uint32
}

// Listeners returns the inodes of the sockets that listen at the addresses. A restarted app has new ones.
func Listeners(at []netip.AddrPort) ([]uint32, error) {
	found, err := list(listening, at)
	inodes := make([]uint32, len(found))
	for i, s := range found {
		inodes[i] = s.inode
	}
	return inodes, err
}

// Sending reports whether a connection accepted at the addresses can still send,
// and whether one holds data that its peer has not acknowledged.
func Sending(at []netip.AddrPort) (open, unsent bool, err error) {
	found, err := list(sending, at)
	const fin = 1 // it counts as a byte
	return len(found) > 0, slices.ContainsFunc(found, func(s socket) bool { return s.unsent > fin }), err
}

func list(states uint32, at []netip.AddrPort) ([]socket, error) {
	conn, err := netlink.Dial(unix.NETLINK_SOCK_DIAG, nil)
	if err != nil {
		return nil, fmt.Errorf("listing sockets: %w", err)
	}
	defer conn.Close()
	var found []socket
	for _, family := range []byte{unix.AF_INET, unix.AF_INET6} {
		request := make([]byte, requestSize)
		request[0], request[1] = family, unix.IPPROTO_TCP
		binary.NativeEndian.PutUint32(request[4:], states)
		messages, err := conn.Execute(netlink.Message{
			Header: netlink.Header{Type: unix.SOCK_DIAG_BY_FAMILY, Flags: netlink.Request | netlink.Dump}, Data: request,
		})
		if err != nil && family == unix.AF_INET { // a kernel may lack IPv6
			return nil, fmt.Errorf("listing sockets: %w", err)
		}
		for _, m := range messages {
			if len(m.Data) < messageSize {
				continue
			}
			if s := parse(m.Data); s.isAt(at) {
				found = append(found, s)
			}
		}
	}
	return found, nil
}

func parse(data []byte) socket {
	ip := netip.AddrFrom16([16]byte(data[8:])).Unmap()
	if data[0] == unix.AF_INET {
		ip = netip.AddrFrom4([4]byte(data[8:]))
	}
	return socket{
		local:  netip.AddrPortFrom(ip, binary.BigEndian.Uint16(data[4:])),
		unsent: binary.NativeEndian.Uint32(data[60:]), inode: binary.NativeEndian.Uint32(data[68:]),
	}
}

func (s socket) isAt(addresses []netip.AddrPort) bool {
	for _, a := range addresses {
		if a.Port() == s.local.Port() && (a.Addr() == s.local.Addr() || a.Addr().IsUnspecified() || s.local.Addr().IsUnspecified()) {
			return true
		}
	}
	return false
}
