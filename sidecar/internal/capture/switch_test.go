package capture

import (
	"bytes"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestEveryOrderHasANumberThatFitsItsByte(t *testing.T) {
	all := operations()
	for _, s := range switchedSets() {
		if !slices.Contains(all, operation{adding, s}) || !slices.Contains(all, operation{removing, s}) {
			t.Errorf("%s cannot be both added to and removed from", s)
		}
	}
	for i, o := range all {
		if i > 255 || slices.Index(all, o) != i || !slices.Contains(allSets(), o.set) {
			t.Errorf("number %d is %+v", i, o)
		}
	}
}

func TestAnOrderHasItsFieldsWhereTheRulesReadThem(t *testing.T) {
	const udpHeader = 8
	for _, ip := range []netip.Addr{{}, netip.MustParseAddr("10.96.0.1"), netip.MustParseAddr("fd00::1")} {
		packet := append(make([]byte, udpHeader), encodeOrder(7, netip.AddrPortFrom(ip, 0x1234))...)
		if packet[operationAt] != 7 || packet[protocolAt] != unix.IPPROTO_TCP ||
			!bytes.HasPrefix(packet[portAt:], []byte{0x12, 0x34}) || !bytes.Equal(packet[addressAt:], ip.AsSlice()) {
			t.Errorf("%v: got % x", ip, packet)
		}
	}
}

// openWithNoRules returns a switch whose orders all come back to its own socket, on loopback.
func openWithNoRules(t *testing.T, journal string) *Switch {
	t.Helper()
	s, err := Open(t.Context(), journal)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestWithNoRulesAChangeFailsEachTimeAndEveryAnswerIsNo(t *testing.T) {
	s := openWithNoRules(t, filepath.Join(t.TempDir(), "journal"))
	for range 2 {
		// The first order is for the set that must be filled first.
		err := s.SetInbound(Inbound{HTTP: []uint16{80}, HandOff: []uint16{80}, Relay: true})
		if err == nil || !strings.Contains(err.Error(), string(handOffPorts)) {
			t.Errorf("got %v", err)
		}
	}
	if s.HasLearned(80) || s.WasCalled(80) || s.IsWaiting(netip.MustParseAddrPort("10.0.0.2:1")) {
		t.Error("a question was answered with yes")
	}
}

func TestTheNextSidecarKnowsAllThatMayHaveBeenAdded(t *testing.T) {
	journal := filepath.Join(t.TempDir(), "journal")
	if openWithNoRules(t, journal).SetInbound(Inbound{HTTP: []uint16{80}}) == nil {
		t.Fatal("the order was taken")
	}
	next := openWithNoRules(t, journal)
	if got := next.HTTPPorts(); !slices.Equal(got, []uint16{80}) {
		t.Errorf("it inherits %v", got)
	}
	if err := next.SetCalls(Calls{}); err != nil {
		t.Errorf("a change to calls gave an order for an inbound port: %v", err)
	}
	if next.SetInbound(Inbound{}) == nil {
		t.Error("it gave no order to remove the port")
	}
}
