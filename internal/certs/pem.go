package certs

import (
	"crypto/x509"
	"encoding/pem"
	"strings"
)

// Decode returns the certificates in PEM text, and skips whatever else it holds.
func Decode(text []byte) []*x509.Certificate {
	var certificates []*x509.Certificate
	blocks, _ := splitPEM(text)
	for _, block := range blocks {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificates = append(certificates, certificate)
		}
	}
	return certificates
}

// Encode returns certificates as PEM text.
func Encode(certificates ...*x509.Certificate) string {
	var text strings.Builder
	for _, certificate := range certificates {
		text.Write(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw}))
	}
	return text.String()
}

// splitPEM returns the complete PEM blocks in text, and what follows the last of them.
func splitPEM(text []byte) (blocks []*pem.Block, rest []byte) {
	for {
		block, after := pem.Decode(text)
		if block == nil {
			return blocks, after
		}
		blocks = append(blocks, block)
		text = after
	}
}
