package sidecar

import (
	"context"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// firstContact is how long Ready waits for a control plane that may be down.
const firstContact = 300 * time.Millisecond

// becomeReady gives Envoy its first configuration from the control plane, and only then the filter.
func (s *sidecar) becomeReady(ctx context.Context) {
	patient, cancel := context.WithTimeout(ctx, firstContact)
	defer cancel()
	if s.gateway {
		patient = ctx // with no routes it could only answer 404
	}
	if len(s.controlPlanes) > 0 {
		s.link.Changed.Until(patient, func() bool {
			view := s.link.View()
			return len(view.Notices) > 0
		})
		s.takeNotices(s.link.View().Notices)
	}
	if s.gateway || s.proxy.Config.Outbound {
		s.catalog.Changed.Until(patient, func() bool { return s.catalog.Contents().Revision > 0 })
		s.takeCatalog()
	}
	if s.pod != nil {
		s.proxy.AwaitConfig(patient, func(config envoy.Config) bool { return config.Mesh.Identity != nil })
	}
	if s.proxy.Configured(ctx) {
		s.started.Store(true)
		s.log.Info("serving")
		s.proxy.AttachFilter()
	}
}

func (s *sidecar) followCatalog(ctx context.Context) {
	revision := 0
	for s.catalog.Changed.Until(ctx, func() bool { return s.catalog.Contents().Revision != revision }) {
		revision = s.takeCatalog()
	}
}

func (s *sidecar) takeCatalog() (revision int) {
	s.proxy.Configure(func(config *envoy.Config) {
		contents := s.catalog.Contents()
		config.Services, config.PortTable, revision = contents.Clusters, contents.Ports, contents.Revision
	})
	return revision
}

// lookup describes the Service at a ClusterIP. With no control plane to ask, the port table still keeps strict ones from the clear.
func (s *sidecar) lookup(ctx context.Context, destination netip.AddrPort) routing.Service {
	service, err := envoy.Describe(s.catalog.Lookup(ctx, destination.String()))
	if err != nil && s.catalog.Contents().Ports.IsStrict(destination) {
		service.TLS = routing.TLSRequired
	}
	return service
}

func (s *sidecar) followNotices(ctx context.Context) {
	var taken, latest []protocol.Update
	for s.link.Changed.Until(ctx, func() bool {
		latest = s.link.View().Notices
		for i, whole := range latest {
			// The rest changes in every drain, and is no part of the configuration.
			latest[i] = protocol.Update{Roots: whole.Roots, Names: whole.Names, Ports: whole.Ports}
		}
		return !reflect.DeepEqual(taken, latest)
	}) {
		taken = latest
		s.takeNotices(taken)
	}
}

func (s *sidecar) takeNotices(notices []protocol.Update) {
	if len(notices) == 0 {
		return
	}
	var roots []string
	for _, notice := range notices {
		roots = append(roots, notice.Roots)
	}
	trusted := strings.Join(slices.Compact(roots), "")
	s.roots.set(trusted)
	s.proxy.Configure(func(config *envoy.Config) {
		config.Names = s.ownNames(notices)
		editMesh(config, func(mesh *envoy.MeshTLS) { mesh.Roots = trusted })
		if s.captured() {
			ports := s.appPorts(notices[0].Ports)
			// A port stays once it is known: its listener may hold connections.
			for _, old := range config.Ports {
				if !slices.ContainsFunc(ports, func(p envoy.Port) bool { return p.Listen == old.Listen }) {
					ports = append(ports, old)
				}
			}
			config.Ports = ports
		}
	})
}

// ownNames are what callers may call this pod. In Kubernetes that is its UID,
// which it knows even when the control plane is stale or down.
func (s *sidecar) ownNames(notices []protocol.Update) []string {
	switch {
	case s.podUID != "":
		return []string{s.podUID}
	case len(s.services) > 0:
		return s.services
	}
	var names []string
	for _, notice := range notices {
		names = append(names, notice.Names...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// appPorts joins what the pod declares with what Services declare of it.
func (s *sidecar) appPorts(byServices map[uint16]routing.Protocol) []envoy.Port {
	switch {
	case s.gateway:
		return nil
	case s.pod == nil:
		return []envoy.Port{{Listen: s.listen, App: s.app, Protocol: routing.HTTP}}
	}
	var ports []envoy.Port
	if !s.captured() {
		for _, port := range s.pod.Ports {
			ports = append(ports, envoy.Port{
				Listen: netip.AddrPortFrom(s.listen.Addr(), port.Listen), App: netip.AddrPortFrom(s.podIPs[0], port.App),
				Protocol: port.Protocol, Exempt: port.Exempt,
			})
		}
		return ports
	}
	protocols := map[uint16]routing.Protocol{}
	maps.Copy(protocols, byServices)
	own := map[uint16]podspec.Port{}
	for _, port := range s.pod.Ports {
		own[port.App] = port
		if declared, ok := protocols[port.App]; !ok || declared == routing.Sniff || port.Pinned {
			protocols[port.App] = port.Protocol
		}
	}
	for _, number := range slices.Sorted(maps.Keys(protocols)) {
		if number == podspec.HookPort || number == podspec.InboundPort || number == podspec.OutboundPort {
			continue
		}
		for _, ip := range s.podIPs {
			address := netip.AddrPortFrom(ip, number)
			ports = append(ports, envoy.Port{Listen: address, App: address, Protocol: protocols[number], Exempt: own[number].Exempt, ProbePaths: own[number].ProbePaths})
		}
	}
	return ports
}
