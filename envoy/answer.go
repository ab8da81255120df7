package envoy

// This file builds what the sidecar sends Envoy for the slow path: the ext_proc response that routes an attempt, and
// the endpoint that leads to the slow path.

import (
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/lameduck-mesh/lameduck/envoy/internal/pb"
	"github.com/lameduck-mesh/lameduck/internal/loss"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

// The names that Envoy's configuration and the sidecar's ext_proc responses must agree on.
const (
	// SlowPath names the listener, its routes, and the cluster that leads to it.
	SlowPath = "slow-path"
	// InsideName stands for the slow path where a mark would name a pod. It is also the first word of each
	// traffic.UndeliveredHeader that the slow path returns.
	InsideName = "~"
	// ByAddress names the clusters that lead to the address in the sidecar's answer.
	ByAddress = "by-address"
	TLSSuffix = "-tls"

	// ClusterHeader names the cluster that the sidecar chose. The keys after it are of the dynamic metadata that holds
	// the rest of the Way.
	ClusterHeader = "x-lameduck-cluster"
	AddressKey    = "address"
	PodKey        = "pod"
	IdentitiesKey = "identities"
	WaitedKey     = "waited"
)

// AnswerCall encodes a Way as the ext_proc response that the slow path waits for.
func AnswerCall(call Call, way Way) *extprocv3.ProcessingResponse {
	headers := &extprocv3.HeaderMutation{}
	set := func(name, value string) {
		headers.SetHeaders = append(headers.SetHeaders, &corev3.HeaderValueOption{
			Header:       &corev3.HeaderValue{Key: name, RawValue: []byte(value)},
			AppendAction: corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD,
		})
	}
	if way.Fails != "" {
		set(loss.Header, string(way.Fails))
		status := &typev3.HttpStatus{Code: typev3.StatusCode_ServiceUnavailable}
		return &extprocv3.ProcessingResponse{Response: &extprocv3.ProcessingResponse_ImmediateResponse{
			ImmediateResponse: &extprocv3.ImmediateResponse{Status: status, Headers: headers, Body: []byte(way.Text)},
		}}
	}

	kind := Ordinary
	if call.IsBulk {
		kind = Bulk
	}
	cluster := kind.Cluster(call.Called)
	facts := map[string]*structpb.Value{}
	headers.RemoveHeaders = []string{traffic.MarkHeader}
	if way.Address.IsValid() {
		cluster = kind.Cluster(ByAddress)
		facts[AddressKey] = structpb.NewStringValue(way.Address.String())
		if way.Pod != "" {
			facts[PodKey] = structpb.NewStringValue(way.Pod)
		}
		if way.InTLS {
			cluster += TLSSuffix
			facts[IdentitiesKey] = structpb.NewStringValue(strings.Join(way.Identities, ","))
		}
	}
	if way.Waited && call.Attempt <= EarlyAttempts {
		facts[WaitedKey] = structpb.NewStringValue(call.Called)
	}
	set(ClusterHeader, cluster)
	answer := &extprocv3.CommonResponse{HeaderMutation: headers, ClearRouteCache: true}
	return &extprocv3.ProcessingResponse{
		Response: &extprocv3.ProcessingResponse_RequestHeaders{
			RequestHeaders: &extprocv3.HeadersResponse{Response: answer},
		},
		DynamicMetadata: &structpb.Struct{Fields: map[string]*structpb.Value{
			pb.MetadataKey: structpb.NewStructValue(&structpb.Struct{Fields: facts}),
		}},
	}
}

// LastResort returns the endpoint that the sidecar adds to each Service: the slow path, at a priority below the pods.
// It keeps the cluster from being empty, since Envoy never retries a request for which a cluster has no host.
func LastResort(service string) *endpointv3.ClusterLoadAssignment {
	inside := pb.Endpoint(pb.InternalAddress(SlowPath))
	inside.Metadata = pb.Metadata(NameKey, InsideName)
	inside.Metadata.FilterMetadata[pb.MetadataKey].Fields[InsideKey] = structpb.NewStringValue("true")
	group := &endpointv3.LocalityLbEndpoints{Priority: 1, LbEndpoints: []*endpointv3.LbEndpoint{inside}}
	if _, hasStandbys := routing.AddressIn(service); hasStandbys {
		group.Priority++
	}
	return &endpointv3.ClusterLoadAssignment{ClusterName: service, Endpoints: []*endpointv3.LocalityLbEndpoints{group}}
}

// InsideKey is set in the metadata of the endpoint that is the slow path.
const InsideKey = "inside"
