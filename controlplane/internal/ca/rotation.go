package ca

import (
	"crypto/x509"
	"slices"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/certs"
)

// Root is one that the mesh trusts.
type Root struct {
	PEM   string    `json:"pem"`
	Added time.Time `json:"added"`
	// Replaced is when it stopped being the authority's.
	Replaced time.Time `json:"replaced,omitzero"`
}

// Rotate returns the roots to trust now: the authority's, and those that it
// replaced less than keep ago, whose certificates may still be in use.
func Rotate(trusted []Root, current []*x509.Certificate, now time.Time, keep time.Duration) []Root {
	var next []Root
	for _, root := range trusted {
		switch {
		case slices.ContainsFunc(current, func(c *x509.Certificate) bool { return certs.Encode(c) == root.PEM }):
			root.Replaced = time.Time{}
		case root.Replaced.IsZero():
			root.Replaced = now
		case now.Sub(root.Replaced) > keep:
			continue
		}
		next = append(next, root)
	}
	for _, certificate := range current {
		if text := certs.Encode(certificate); !slices.ContainsFunc(next, func(root Root) bool { return root.PEM == text }) {
			next = append(next, Root{PEM: text, Added: now})
		}
	}
	return next
}

// TrustedSince is when the last of the authority's roots was added. It should not sign until all peers have heard.
func (a *Authority) TrustedSince(trusted []Root) (since time.Time) {
	for _, root := range trusted {
		if root.Added.After(since) && slices.ContainsFunc(a.Roots, func(c *x509.Certificate) bool { return certs.Encode(c) == root.PEM }) {
			since = root.Added
		}
	}
	return since
}
