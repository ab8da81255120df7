package routing

import (
	"net/netip"
	"slices"
	"strings"
)

// PortTable gives the protocol of each ClusterIP and port. A caller has it before its app starts, and captures by it.
// Every caller gets the whole table, so it is built to grow with the port numbers in use, not with the Services.
type PortTable map[uint16]PortRule

// PortRule holds the most common protocol on a port number, and the addresses that use another.
type PortRule struct {
	Usual  Protocol                  `json:"usual"`
	Except map[Protocol][]netip.Addr `json:"except,omitempty"`
}

// The port tables' place in xDS. Each resource is a StringValue that holds JSON.
const (
	PortTableType = "type.googleapis.com/google.protobuf.StringValue"
	// PortTableName is the table of Services.
	PortTableName = "ports"
	// PodTableName is the table of the pods' addresses that an ingress controller captures. It has only exceptions.
	PodTableName = "pod-ports"
)

// strictSuffix, on a protocol in a PortTable, marks a destination that takes only TLS.
const strictSuffix = "+tls"

// Strictly returns the protocol's form for a destination that takes only TLS.
func (p Protocol) Strictly() Protocol { return p + strictSuffix }

// Split undoes Strictly, and reports whether it had been applied.
func (p Protocol) Split() (plain Protocol, strict bool) {
	word, strict := strings.CutSuffix(string(p), strictSuffix)
	return Protocol(word), strict
}

// At returns the protocol of a destination. It is empty if the table says nothing of it.
func (t PortTable) At(destination netip.AddrPort) Protocol {
	rule := t[destination.Port()]
	for exception, ips := range rule.Except {
		if slices.Contains(ips, destination.Addr()) {
			return exception
		}
	}
	return rule.Usual
}

// IsCaptured reports whether callers capture a destination that has this protocol in a table.
func (p Protocol) IsCaptured() bool {
	plain, strict := p.Split()
	return plain == HTTP || strict
}
