package certs

import (
	"crypto/x509"
	"encoding/pem"
)

// Decode returns the certificates in some PEM.
func Decode(text []byte) []*x509.Certificate {
	var all []*x509.Certificate
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			all = append(all, certificate)
		}
	}
	return all
}

// Encode is the inverse of Decode.
func Encode(certificates ...*x509.Certificate) string {
	text := ""
	for _, certificate := range certificates {
		text += string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw}))
	}
	return text
}
