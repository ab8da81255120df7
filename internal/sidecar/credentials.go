package sidecar

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

func (s *sidecar) credentials() []grpc.DialOption {
	return []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}
}
