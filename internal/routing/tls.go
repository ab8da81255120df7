package routing

import (
	"net/netip"
	"slices"
	"strings"
)

// TLSMode says how much mutual TLS a namespace's pods use.
type TLSMode string

// The modes, and the annotation that sets one for a namespace.
const (
	TLSOff        TLSMode = "off"
	TLSPermissive TLSMode = "permissive"
	TLSStrict     TLSMode = "strict"

	TLSAnnotation = "lameduck.dev/tls"
)

// TLSModes lists them.
func TLSModes() []TLSMode { return []TLSMode{TLSOff, TLSPermissive, TLSStrict} }

// TLSUse is what a caller does for an endpoint. Empty means plain.
type TLSUse string

// The uses. A caller whose certificate is running out drops the optional one.
const (
	TLSOptional TLSUse = "optional"
	TLSRequired TLSUse = "required"
)

// Acceptance is how one of a pod's ports takes mutual TLS. Empty means that it does not.
type Acceptance string

// The acceptances.
const (
	// AcceptsEither lasts. It is for ports whose clients speak first.
	AcceptsEither Acceptance = "either"
	// AcceptsForNow is for a TCP port on its way into or out of strict.
	AcceptsForNow  Acceptance = "for-now"
	AcceptsOnlyTLS Acceptance = "only"
)

// IdentityPrefix starts every pod's SPIFFE identity.
const IdentityPrefix = "spiffe://cluster.local/"

// Identity is a service account's.
func Identity(namespace, account string) string {
	return IdentityPrefix + "ns/" + namespace + "/sa/" + account
}

// strictSuffix, on a protocol in a PortTable, marks a destination that takes only TLS.
const strictSuffix = "+tls"

// Strictly is the protocol's form for a destination that takes only TLS.
func (p Protocol) Strictly() Protocol { return p + strictSuffix }

// Split undoes Strictly.
func (p Protocol) Split() (plain Protocol, strict bool) {
	word, strict := strings.CutSuffix(string(p), strictSuffix)
	return Protocol(word), strict
}

// IsStrict reports whether a destination takes only TLS, as far as the table says.
func (t PortTable) IsStrict(destination netip.AddrPort) bool {
	rule := t[destination.Port()]
	protocol := rule.Usual
	for exception, ips := range rule.Except {
		if slices.Contains(ips, destination.Addr()) {
			protocol = exception
		}
	}
	_, strict := protocol.Split()
	return strict
}
