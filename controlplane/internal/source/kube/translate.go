package kube

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/mesh"
	"github.com/lameduck-mesh/lameduck/internal/inject"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/settings"
)

// HostsAnnotation on a Service lists the Hosts that the gateway routes to its first HTTP port.
const HostsAnnotation = settings.AnnotationPrefix + "hosts"

// translate makes one mesh Service of each TCP port, in each address family.
func translate(service *corev1.Service, endpointSlices []*discoveryv1.EndpointSlice, mode routing.TLSMode, pods map[types.UID]*podFacts) []mesh.Service {
	if service == nil {
		return nil
	}
	spec, hosts := service.Spec, hostsOf(service)
	var all []mesh.Service
	for _, port := range spec.Ports {
		if port.Protocol != corev1.ProtocolTCP {
			continue
		}
		for i, family := range spec.IPFamilies {
			s := mesh.Service{
				Service: routing.Service{
					Name:     fmt.Sprintf("%s/%s:%d", service.Namespace, service.Name, port.Port),
					Protocol: routing.ProtocolOf(ptr.Deref(port.AppProtocol, ""), port.Name),
				},
				Exposed:   spec.Type == corev1.ServiceTypeNodePort || spec.Type == corev1.ServiceTypeLoadBalancer || len(spec.ExternalIPs) > 0,
				Untouched: true, Mode: mode,
			}
			if i > 0 {
				s.Name += "/" + string(family)
			}
			if i < len(spec.ClusterIPs) {
				if ip, err := netip.ParseAddr(spec.ClusterIPs[i]); err == nil {
					s.ClusterIPs, s.Untouched = []netip.AddrPort{netip.AddrPortFrom(ip, uint16(port.Port))}, !canHonour(service) //nolint:gosec // a port
				}
			}
			if s.Protocol != routing.TCP {
				s.Hosts, hosts = hosts, nil
			}
			for _, slice := range endpointSlices {
				if string(slice.AddressType) == string(family) {
					s.Endpoints = append(s.Endpoints, endpointsOf(slice, port.Name, pods)...)
				}
			}
			all = append(all, s)
		}
	}
	return all
}

// canHonour is false when the choice of pod depends on who or where the caller is, which only kube-proxy knows.
func canHonour(service *corev1.Service) bool {
	spec := service.Spec
	hints := service.Annotations[corev1.AnnotationTopologyMode] + service.Annotations[corev1.DeprecatedAnnotationTopologyAwareHints]
	return spec.SessionAffinity != corev1.ServiceAffinityClientIP && spec.TrafficDistribution == nil &&
		ptr.Deref(spec.InternalTrafficPolicy, "") != corev1.ServiceInternalTrafficPolicyLocal &&
		(hints == "" || strings.EqualFold(hints, "disabled"))
}

func hostsOf(service *corev1.Service) []string {
	return slices.DeleteFunc(settings.Items(strings.ToLower(service.Annotations[HostsAnnotation])), func(host string) bool {
		return len(validation.IsDNS1123Subdomain(strings.TrimPrefix(host, "*."))) > 0
	})
}

// endpointsOf takes the port's number from the slice, where a named target port has been resolved for its pods.
func endpointsOf(slice *discoveryv1.EndpointSlice, portName string, pods map[types.UID]*podFacts) []mesh.Endpoint {
	index := slices.IndexFunc(slice.Ports, func(p discoveryv1.EndpointPort) bool { return ptr.Deref(p.Name, "") == portName && p.Port != nil })
	if index < 0 {
		return nil
	}
	var endpoints []mesh.Endpoint
	for _, e := range slice.Endpoints {
		if len(e.Addresses) == 0 {
			continue
		}
		ip, err := netip.ParseAddr(e.Addresses[0])
		if err != nil {
			continue
		}
		address := netip.AddrPortFrom(ip, uint16(*slice.Ports[index].Port)) //nolint:gosec // a port
		terminating := ptr.Deref(e.Conditions.Terminating, false)
		endpoint := mesh.Endpoint{
			Endpoint: routing.Endpoint{Address: address}, Pod: mesh.PodID(address.String()), Terminating: terminating,
			Serving: ptr.Deref(e.Conditions.Ready, true) || terminating && ptr.Deref(e.Conditions.Serving, false),
		}
		if ref := e.TargetRef; ref != nil && ref.UID != "" {
			endpoint.Pod, endpoint.PodName = mesh.PodID(ref.UID), ref.Name
			if pod := pods[ref.UID]; pod != nil {
				// A port that bypasses Envoy must get neither our header nor our TLS.
				if covered, exempt := pod.spec.At(address.Port()); covered {
					endpoint.Name, endpoint.Identity, endpoint.Exempt = string(ref.UID), pod.identity, exempt
				}
			}
		}
		endpoints = append(endpoints, endpoint)
	}
	return endpoints
}

// factsOf is nil for a pod without a sidecar.
func factsOf(pod *corev1.Pod) *podFacts {
	if pod == nil {
		return nil
	}
	spec, ok := inject.SpecOf(pod)
	if !ok {
		return nil
	}
	facts := &podFacts{
		spec:     podspec.Pod{Mode: spec.Mode, Ports: spec.Ports, SkipInbound: spec.SkipInbound, ServesTLS: spec.ServesTLS},
		identity: routing.Identity(pod.Namespace, pod.Spec.ServiceAccountName), deleting: pod.DeletionTimestamp != nil,
	}
	for _, status := range pod.Status.ContainerStatuses {
		facts.restarts += status.RestartCount
	}
	return facts
}
