package outbound

import (
	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/outbound/bodies"
)

// Questions is the sidecar's ext_proc server. Envoy asks it to route an attempt on the slow path, or to reserve memory
// for a large body.
type Questions struct {
	Router *Router
	Bodies *bodies.Budget
}

// Process serves the ext_proc stream of one request. Envoy ends the stream if the request's client leaves.
func (q Questions) Process(stream extprocv3.ExternalProcessor_ProcessServer) error {
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	headers := map[string][]string{}
	for _, header := range request.GetRequestHeaders().GetHeaders().GetHeaders() {
		headers[header.GetKey()] = append(headers[header.GetKey()], string(header.GetRawValue()))
	}
	if len(headers[envoy.CallHeader]) == 0 {
		return q.Bodies.Follow(request.GetRequestHeaders(), stream)
	}
	call, err := envoy.ReadCall(headers[envoy.CallHeader][0], headers[envoy.AttemptHeader])
	if err != nil {
		return err
	}
	way := q.Router.Route(stream.Context(), call)
	return stream.Send(envoy.AnswerCall(call, way))
}
