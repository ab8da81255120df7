// Package certs reads certificates and keys, from PEM text and from files that may be replaced at any time.
package certs

import (
	"bytes"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"os"
)

// Pair is a certificate chain and its key, in PEM.
type Pair struct{ Chain, Key []byte }

// ReadPair reads a chain and its key. It fails, naming the file, unless both are complete and belong together.
func ReadPair(certFile, keyFile string) (*Pair, error) {
	chain, err := readPEM(certFile)
	if err != nil {
		return nil, err
	}
	key, err := readPEM(keyFile)
	if err != nil {
		return nil, err
	}
	if _, err := tls.X509KeyPair(chain, key); err != nil {
		return nil, fmt.Errorf("%s and %s are not a certificate and its key: %w", certFile, keyFile, err)
	}
	return &Pair{Chain: chain, Key: key}, nil
}

// readPEM returns the PEM blocks of a file, without any text around them. It fails if the last block is cut short,
// as it is while the file is being written.
func readPEM(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	const byteOrderMark = "\ufeff"
	blocks, rest := splitPEM(bytes.TrimPrefix(data, []byte(byteOrderMark)))
	if len(blocks) == 0 || bytes.Contains(rest, []byte("-----")) {
		return nil, fmt.Errorf("%s is not PEM, or is only half written", path)
	}
	var text []byte
	for _, block := range blocks {
		text = append(text, pem.EncodeToMemory(block)...)
	}
	return text, nil
}
