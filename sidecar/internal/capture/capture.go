// Package capture sets the nftables rules that send a pod's traffic to Envoy. It imports only package wire.
package capture

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
)

type rule = []expr.Any

// Apply replaces lameduck's table, for IPv4 and IPv6 at once. Calls to the services ranges are captured too.
func Apply(pod podspec.Pod, services []netip.Prefix) error {
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	table := &nftables.Table{Family: nftables.TableFamilyINet, Name: "lameduck"}
	// Adding first makes the delete succeed whether or not this has run before.
	conn.AddTable(table)
	conn.DelTable(table)
	conn.AddTable(table)
	add := func(name string, kind nftables.ChainType, hook *nftables.ChainHook, priority *nftables.ChainPriority, rules []rule) {
		chain := conn.AddChain(&nftables.Chain{Name: name, Table: table, Type: kind, Hooknum: hook, Priority: priority})
		for _, r := range rules {
			conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: r})
		}
	}
	inbound := slices.Concat(isTCP(), toThisPod(), notPorts(append([]uint16{podspec.HookPort}, pod.SkipInbound...)), redirect(podspec.InboundPort))
	fromSidecar := meta(expr.MetaKeySKGID, expr.CmpOpEq, native(podspec.ProxyID))
	output := []rule{
		// When the pod calls its own Service and Envoy picks this pod, the call must be counted like any other.
		slices.Concat(fromSidecar, meta(expr.MetaKeyPRIORITY, expr.CmpOpNeq, native(podspec.AppPriority)), inbound),
		slices.Concat(fromSidecar, rule{&expr.Verdict{Kind: expr.VerdictReturn}}),
	}
	for _, prefix := range services {
		output = append(output, slices.Concat(isTCP(), toRange(prefix), notPorts(pod.SkipOutbound), redirect(podspec.OutboundPort)))
	}
	add("prerouting", nftables.ChainTypeNAT, nftables.ChainHookPrerouting, nftables.ChainPriorityNATDest, []rule{inbound})
	add("output", nftables.ChainTypeNAT, nftables.ChainHookOutput, nftables.ChainPriorityNATDest, output)
	add("input", nftables.ChainTypeFilter, nftables.ChainHookInput, nftables.ChainPriorityFilter,
		[]rule{refuseDirect(podspec.InboundPort), refuseDirect(podspec.OutboundPort)})
	if err := conn.Flush(); err != nil {
		return fmt.Errorf("setting nftables rules, which needs root with NET_ADMIN and a kernel with nf_tables (or use explicit mode): %w", err)
	}
	return nil
}

// refuseDirect stops a connection that was not redirected. Envoy would pass it to itself for ever.
func refuseDirect(port uint16) rule {
	const wasRedirected = 1 << 5 // IPS_DST_NAT
	return slices.Concat(isTCP(), toPort(expr.CmpOpEq, port), rule{
		&expr.Ct{Key: expr.CtKeySTATUS, Register: 1},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: native(wasRedirected), Xor: native(0)},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: native(0)},
		&expr.Reject{Type: unix.NFT_REJECT_TCP_RST},
	})
}

func native(n uint32) []byte { return binary.NativeEndian.AppendUint32(nil, n) }

func meta(key expr.MetaKey, op expr.CmpOp, value []byte) rule {
	return rule{&expr.Meta{Key: key, Register: 1}, &expr.Cmp{Op: op, Register: 1, Data: value}}
}

func isTCP() rule { return meta(expr.MetaKeyL4PROTO, expr.CmpOpEq, []byte{unix.IPPROTO_TCP}) }

func toThisPod() rule {
	return rule{
		&expr.Fib{Register: 1, FlagDADDR: true, ResultADDRTYPE: true},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: native(unix.RTN_LOCAL)},
	}
}

func toPort(op expr.CmpOp, port uint16) rule {
	return rule{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2},
		&expr.Cmp{Op: op, Register: 1, Data: binary.BigEndian.AppendUint16(nil, port)},
	}
}

func notPorts(ports []uint16) (r rule) {
	for _, port := range ports {
		r = append(r, toPort(expr.CmpOpNeq, port)...)
	}
	return r
}

func toRange(prefix netip.Prefix) rule {
	family, offset, size := byte(unix.NFPROTO_IPV6), uint32(24), uint32(16)
	if prefix.Addr().Is4() {
		family, offset, size = unix.NFPROTO_IPV4, 16, 4
	}
	return append(meta(expr.MetaKeyNFPROTO, expr.CmpOpEq, []byte{family}),
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: size},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: size, Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen()), Xor: make([]byte, size)},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: prefix.Masked().Addr().AsSlice()})
}

func redirect(port uint16) rule {
	return rule{&expr.Immediate{Register: 1, Data: binary.BigEndian.AppendUint16(nil, port)}, &expr.Redir{RegisterProtoMin: 1}}
}
