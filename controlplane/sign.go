package controlplane

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lameduck-mesh/lameduck/internal/protocol"
)

// sign gives a pod a certificate for the identity that its token proves. It cannot ask for another.
func (r *replica) sign(ctx context.Context, request *protocol.SignRequest) (*protocol.SignResponse, error) {
	caller, err := r.platform.Identify(ctx)
	if err != nil {
		return nil, err
	}
	if caller.Identity() == "" {
		return nil, status.Error(codes.Unimplemented, "certificates are signed only in Kubernetes")
	}
	chain, err := r.trust.Authority().Workload(r.certificateLife, caller.Identity(), request.PublicKey)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return &protocol.SignResponse{Chain: chain}, nil
}
