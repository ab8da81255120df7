package sidecar

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"os"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/envoy"
)

// readKeyPair gives Envoy only a pair that is whole and belongs together.
func readKeyPair(certFile, keyFile string) (*envoy.KeyPair, error) {
	chain, err := readPEM("--tls-cert", certFile)
	if err != nil {
		return nil, err
	}
	key, err := readPEM("--tls-key", keyFile)
	if err != nil {
		return nil, err
	}
	if _, err := tls.X509KeyPair(chain, key); err != nil {
		return nil, fmt.Errorf("%s and %s are not a certificate and its key: %w", certFile, keyFile, err)
	}
	return &envoy.KeyPair{Chain: chain, Key: key}, nil
}

func readPEM(flag, path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", flag, err)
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

// followCertificate polls, which also sees a rename or a swapped symlink.
func (s *sidecar) followCertificate(ctx context.Context, serving *envoy.KeyPair) {
	complaint := ""
	for change.Sleep(ctx, time.Second, nil) {
		pair, err := readKeyPair(s.tlsCert, s.tlsKey)
		if err != nil {
			if err.Error() != complaint {
				complaint = err.Error()
				s.log.Error("the last good certificate keeps serving", "cause", err)
			}
			continue
		}
		if complaint = ""; !bytes.Equal(pair.Chain, serving.Chain) {
			serving = pair
			s.proxy.Configure(func(config *envoy.Proxy) { config.Certificate = pair })
			s.log.Info("serving a new certificate", "file", s.tlsCert)
		}
	}
}
