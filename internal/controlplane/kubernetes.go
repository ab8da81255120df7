package controlplane

import (
	"context"
	"errors"

	"google.golang.org/grpc/credentials"
)

func (r *replica) startKubernetes(context.Context) (credentials.TransportCredentials, error) {
	return nil, errors.New("give --services")
}
