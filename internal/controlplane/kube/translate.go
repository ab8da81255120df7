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

	"github.com/lameduck-mesh/lameduck/internal/controlplane/mesh"
	"github.com/lameduck-mesh/lameduck/internal/settings"
	"github.com/lameduck-mesh/lameduck/internal/wire"
)

// HostsAnnotation, on a Service, lists the Hosts that the gateway routes to its first HTTP port.
const HostsAnnotation = settings.AnnotationPrefix + "hosts"

// translate makes one mesh Service of each TCP port, in each address family.
func translate(service *corev1.Service, endpointSlices []*discoveryv1.EndpointSlice, meshed func(types.UID) bool) []mesh.Service {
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
				Service: wire.Service{
					Name:     fmt.Sprintf("%s/%s:%d", service.Namespace, service.Name, port.Port),
					Protocol: wire.ProtocolOf(ptr.Deref(port.AppProtocol, ""), port.Name),
				},
				Exposed:   spec.Type == corev1.ServiceTypeNodePort || spec.Type == corev1.ServiceTypeLoadBalancer || len(spec.ExternalIPs) > 0,
				Untouched: true,
			}
			if i > 0 {
				s.Name += "/" + string(family)
			}
			if i < len(spec.ClusterIPs) {
				if ip, err := netip.ParseAddr(spec.ClusterIPs[i]); err == nil {
					s.ClusterIPs, s.Untouched = []netip.AddrPort{netip.AddrPortFrom(ip, uint16(port.Port))}, !canHonour(service) //nolint:gosec // a port
				}
			}
			if s.Protocol != wire.TCP {
				s.Hosts, hosts = hosts, nil
			}
			for _, slice := range endpointSlices {
				if string(slice.AddressType) == string(family) {
					s.Endpoints = append(s.Endpoints, endpointsOf(slice, port.Name, meshed)...)
				}
			}
			s.Meshed = len(s.Endpoints) > 0 && !slices.ContainsFunc(s.Endpoints, func(e mesh.Endpoint) bool { return e.Serving && e.Name == "" })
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
func endpointsOf(slice *discoveryv1.EndpointSlice, portName string, meshed func(types.UID) bool) []mesh.Endpoint {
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
			Endpoint: wire.Endpoint{Address: address}, Pod: mesh.PodID(address.String()), Terminating: terminating,
			Serving: ptr.Deref(e.Conditions.Ready, true) || terminating && ptr.Deref(e.Conditions.Serving, false),
		}
		if ref := e.TargetRef; ref != nil && ref.UID != "" {
			if endpoint.Pod, endpoint.PodName = mesh.PodID(ref.UID), ref.Name; meshed(ref.UID) {
				endpoint.Name = string(ref.UID)
			}
		}
		endpoints = append(endpoints, endpoint)
	}
	return endpoints
}
