package capture

// This file keeps a client's FIN from Envoy while Envoy inspects the connection.
//
// Envoy drops a connection, with all that it has sent, if the client closes while the inspectors wait. That is what a
// syslog or Graphite sender does. So the kernel drops a young connection's FIN, and the client's kernel sends it again.

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// holdFINFor leaves Envoy time to accept the connection. Linux sends a FIN again after 0.2, 0.4, 0.8 and 1.7 s.
const holdFINFor = envoy.SniffTimeout + 400*time.Millisecond

// The flags of a TCP packet, and where its header has them.
const (
	fin = 1 << 0
	syn = 1 << 1
	psh = 1 << 3

	flagsOffset = 13
)

// The kernel's NFT_DYNSET_OP values, and NFT_CT_ID.
const (
	addToSet      = 0
	deleteFromSet = 2
	connectionID  = 23
)

// HoldEarlyFINs adds those rules to the table that Apply has made. Capture works without them.
func HoldEarlyFINs(pod podspec.Pod) error {
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	young := &nftables.Set{
		Table:      table(),
		Name:       "young",
		KeyType:    nftables.TypeMark,
		Dynamic:    true,
		HasTimeout: true,
		Timeout:    holdFINFor,
	}
	if err := conn.AddSet(young, nil); err != nil {
		return err
	}
	drop := rule{&expr.Verdict{Kind: expr.VerdictDrop}}
	var in, out []rule
	for _, port := range envoyPorts(pod) {
		fromEnvoy := slices.Concat(isTCP(), fromPort(port))
		// The SYN-ACK is the first packet at which the connection has an id.
		opens := slices.Concat(fromEnvoy, hasFlag(syn))
		if port == podspec.InboundPort {
			opens = append(opens, notDeclaredAsTCP(pod)...)
		}
		out = append(out,
			slices.Concat(opens, change(young, addToSet)),
			// Once Envoy has sent something, its inspection is over.
			slices.Concat(fromEnvoy, hasFlag(psh|fin), change(young, deleteFromSet)),
		)
		in = append(in, slices.Concat(isTCP(), toPort(expr.CmpOpEq, port), hasFlag(fin), isIn(young), drop))
	}
	addChain(conn, filterChain("hold-fin", nftables.ChainHookInput), in...)
	addChain(conn, filterChain("note-young", nftables.ChainHookOutput), out...)
	if err := conn.Flush(); err != nil {
		return fmt.Errorf("setting nftables rules that use a dynamic set: %w", err)
	}
	return nil
}

// notDeclaredAsTCP matches a connection unless it was dialled to a port that Envoy does not inspect.
func notDeclaredAsTCP(pod podspec.Pod) rule {
	r := rule{&expr.Ct{Key: expr.CtKeyPROTODST, Register: 1}}
	for _, port := range pod.Ports {
		if port.Protocol == routing.TCP {
			r = append(r, &expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: binary.BigEndian.AppendUint16(nil, port.App)})
		}
	}
	return r
}

func fromPort(port uint16) rule {
	return rule{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Len: 2},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: binary.BigEndian.AppendUint16(nil, port)},
	}
}

// hasFlag matches a packet that has any of the flags.
func hasFlag(flags byte) rule {
	return rule{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: flagsOffset, Len: 1},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 1, Mask: []byte{flags}, Xor: []byte{0}},
		&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: []byte{0}},
	}
}

// change adds the packet's connection to a set, or deletes it.
func change(set *nftables.Set, operation uint32) rule {
	return rule{
		&expr.Ct{Key: connectionID, Register: 1},
		&expr.Dynset{SrcRegKey: 1, SetName: set.Name, SetID: set.ID, Operation: operation},
	}
}

func isIn(set *nftables.Set) rule {
	return rule{
		&expr.Ct{Key: connectionID, Register: 1},
		&expr.Lookup{SourceRegister: 1, SetName: set.Name, SetID: set.ID},
	}
}
