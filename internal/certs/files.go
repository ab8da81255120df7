// Package certs reads certificates and keys from files that may change. It imports only the standard library.
package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
)

// Pair is a certificate chain and its key, in PEM.
type Pair struct{ Chain, Key []byte }

// ReadPair returns only a pair that is whole and belongs together. An error names the file.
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
	return &Pair{chain, key}, nil
}

func readPEM(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var blocks []byte
	block, rest := pem.Decode(bytes.TrimPrefix(data, []byte("\ufeff")))
	for ; block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, pem.EncodeToMemory(block)...)
	}
	if len(blocks) == 0 || bytes.Contains(rest, []byte("-----")) {
		return nil, fmt.Errorf("%s is not PEM, or is only half written", path)
	}
	return blocks, nil
}

// Files are one end's part in mutual TLS.
type Files struct{ Cert, Key, CA string }

// Given reports whether any is set.
func (f Files) Given() bool { return f != Files{} }

// Partial reports whether some are set and not all.
func (f Files) Partial() bool { return f.Given() && (f.Cert == "" || f.Key == "" || f.CA == "") }

func (f Files) read() (*tls.Config, error) {
	pair, pairErr := ReadPair(f.Cert, f.Key)
	authority, authorityErr := readPEM(f.CA)
	if err := errors.Join(pairErr, authorityErr); err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(authority) {
		return nil, fmt.Errorf("%s holds no certificate", f.CA)
	}
	certificate, err := tls.X509KeyPair(pair.Chain, pair.Key)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{"h2"}, Certificates: []tls.Certificate{certificate},
		RootCAs: roots, ClientCAs: roots, ClientAuth: tls.RequireAndVerifyClientCert,
	}, err
}

// Latest returns a function that reads the files again, and falls back on their last good state.
func (f Files) Latest(log *slog.Logger) (func() *tls.Config, error) {
	parsed := f.contents()
	good, err := f.read()
	var mu sync.Mutex
	return func() *tls.Config {
		mu.Lock()
		defer mu.Unlock()
		// Each connection would keep its own copy.
		now := f.contents()
		if now == parsed {
			return good
		}
		if config, err := f.read(); err == nil {
			good, parsed = config, now
		} else {
			log.Error("the last good certificate keeps serving", "cause", err)
		}
		return good
	}, err
}

func (f Files) contents() (all [3]string) {
	for i, path := range []string{f.Cert, f.Key, f.CA} {
		data, _ := os.ReadFile(path) // read gives the cause
		all[i] = string(data)
	}
	return all
}

// Server demands a client certificate from the CA.
func (f Files) Server(log *slog.Logger) (*tls.Config, error) {
	latest, err := f.Latest(log)
	return &tls.Config{MinVersion: tls.VersionTLS13, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return latest(), nil }}, err
}
