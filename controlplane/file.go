package controlplane

import (
	"context"

	"google.golang.org/grpc/credentials"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/admin"
	"github.com/lameduck-mesh/lameduck/controlplane/internal/auth"
	"github.com/lameduck-mesh/lameduck/controlplane/internal/source/file"
)

// startFile starts the parts that run outside Kubernetes. It returns when the mesh has the file's Services.
func (r *replica) startFile(ctx context.Context) (platform, error) {
	source, err := file.Open(r.options.services, r.mesh, r.log)
	if err != nil {
		return platform{}, err
	}
	p := platform{health: admin.SourceHealth{Problem: source.Problem}}
	if r.options.files.Given() {
		config, err := r.options.files.Server(r.log)
		if err != nil {
			return platform{}, err
		}
		p.credentials = credentials.NewTLS(config)
	}
	r.sessions.Auth = auth.ByAddress{}
	r.spawn(ctx, source.Run)
	return p, nil
}
