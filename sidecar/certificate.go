package sidecar

import (
	"bytes"
	"context"
	"time"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/certs"
	"github.com/lameduck-mesh/lameduck/internal/change"
)

// followCertificate polls, which also sees a rename or a swapped symlink.
func (s *sidecar) followCertificate(ctx context.Context, serving *certs.Pair) {
	complaint := ""
	for change.Sleep(ctx, time.Second, nil) {
		pair, err := certs.ReadPair(s.tlsCert, s.tlsKey)
		if err != nil {
			if err.Error() != complaint {
				complaint = err.Error()
				s.log.Error("the last good certificate keeps serving", "cause", err)
			}
			continue
		}
		if complaint = ""; !bytes.Equal(pair.Chain, serving.Chain) {
			serving = pair
			s.proxy.Configure(func(config *envoy.Config) { config.Certificate = pair })
			s.log.Info("serving a new certificate", "file", s.tlsCert)
		}
	}
}
