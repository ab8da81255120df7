package proxy

import (
	"bytes"
	"context"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"
	"sync"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/lameduck-mesh/lameduck/internal/change"
)

const (
	clusterType   = "type.googleapis.com/envoy.config.cluster.v3.Cluster"
	listenerType  = "type.googleapis.com/envoy.config.listener.v3.Listener"
	routeType     = "type.googleapis.com/envoy.config.route.v3.RouteConfiguration"
	secretType    = "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret" //nolint:gosec // a type's name
	extensionType = "type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig"
)

// configServer speaks state-of-the-world xDS to the one Envoy. Unlike
// go-control-plane's snapshot cache it says when a change has been taken, and
// does not send a rejected one again.
type configServer struct {
	changed change.Signal

	mu        sync.Mutex
	resources map[string]map[string]*anypb.Any
	streams   map[*subscription]bool
}

type subscription struct {
	kind  string
	names []string
	// sent and answered are versions.
	sent, answered string
	rejection      error
}

type configStream interface {
	Send(*discoveryv3.DiscoveryResponse) error
	Recv() (*discoveryv3.DiscoveryRequest, error)
	Context() context.Context
}

func newConfigServer() *configServer {
	return &configServer{resources: map[string]map[string]*anypb.Any{}, streams: map[*subscription]bool{}}
}

// set replaces the resources of one kind, and reports whether that changed them.
func (s *configServer) set(kind string, resources map[string]*anypb.Any) bool {
	defer s.changed.Notify()
	s.mu.Lock()
	defer s.mu.Unlock()
	old, had := s.resources[kind]
	s.resources[kind] = resources
	return !had || !sameResources(old, resources)
}

func sameResources(old, next map[string]*anypb.Any) bool {
	return maps.EqualFunc(old, next, func(a, b *anypb.Any) bool { return bytes.Equal(a.GetValue(), b.GetValue()) })
}

// applied reports whether Envoy has answered the latest resources of a kind, and any rejection.
func (s *configServer) applied(kind string) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Envoy always asks for these two. The rest it asks for once something names them.
	done := kind != clusterType && kind != listenerType
	for sub := range s.streams {
		response := s.response(sub)
		switch {
		case sub.kind != kind:
		case response != nil && response.GetVersionInfo() != sub.answered:
			return false, nil
		case response != nil && sub.rejection != nil:
			return true, sub.rejection
		default:
			done = done || response != nil
		}
	}
	return done, nil
}

func (s *configServer) await(ctx context.Context, kind string) (rejection error) {
	if !s.changed.Until(ctx, func() (done bool) {
		done, rejection = s.applied(kind)
		return done
	}) {
		return ctx.Err()
	}
	return rejection
}

// response is nil while there is nothing for the subscription.
func (s *configServer) response(sub *subscription) *discoveryv3.DiscoveryResponse {
	all, ok := s.resources[sub.kind]
	if !ok {
		return nil
	}
	names := sub.names
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(all))
	}
	response, hash := &discoveryv3.DiscoveryResponse{TypeUrl: sub.kind}, fnv.New64a()
	for _, name := range names {
		if all[name] == nil {
			return nil
		}
		response.Resources = append(response.Resources, all[name])
		hash.Write(all[name].GetValue())
	}
	response.VersionInfo = strconv.FormatUint(hash.Sum64(), 36)
	response.Nonce = response.GetVersionInfo()
	return response
}

func (s *configServer) serve(stream configStream) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	sub := &subscription{kind: first.GetTypeUrl(), names: first.GetResourceNames()}
	s.edit(func() { s.streams[sub] = true })
	defer s.edit(func() { delete(s.streams, sub) })
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	go func() {
		defer cancel()
		for {
			request, err := stream.Recv()
			if err != nil {
				return
			}
			s.edit(func() {
				sub.answered, sub.rejection = request.GetResponseNonce(), nil
				if detail := request.GetErrorDetail(); detail != nil {
					sub.rejection = fmt.Errorf("it rejected its configuration: %s", detail.GetMessage())
				}
			})
		}
	}()
	var response *discoveryv3.DiscoveryResponse
	for s.changed.Until(ctx, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		response = s.response(sub)
		return response != nil && response.GetVersionInfo() != sub.sent
	}) {
		sub.sent = response.GetVersionInfo()
		if err := stream.Send(response); err != nil {
			return err
		}
	}
	return nil
}

func (s *configServer) edit(edit func()) {
	s.mu.Lock()
	edit()
	s.mu.Unlock()
	s.changed.Notify()
}
