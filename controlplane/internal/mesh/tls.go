package mesh

import (
	"slices"

	"github.com/lameduck-mesh/lameduck/internal/protocol"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// UseTLS says what callers do for one endpoint. Accepts is what its pod has said, or nil.
// It follows the pod's word before the mode, so that a change of mode never outruns the pod.
func UseTLS(service Service, e Endpoint, accepts *protocol.PortsReport) routing.TLSUse {
	strict := service.Mode == routing.TLSStrict && !e.Exempt
	if e.Identity == "" {
		return ""
	}
	if accepts == nil {
		if strict {
			return routing.TLSRequired
		}
		return ""
	}
	switch acceptance := accepts.Accepts[e.Address.Port()]; {
	case acceptance == routing.AcceptsOnlyTLS, strict && acceptance != "":
		return routing.TLSRequired
	case acceptance == routing.AcceptsEither && service.Mode != routing.TLSOff && service.Protocol != routing.TCP:
		return routing.TLSOptional
	}
	return ""
}

// describe completes a Service from its pods, which any call by the ClusterIP may reach.
// With none it stays as those that were last known there.
func describe(service *Service) {
	var identities []string
	serving, meshed, withTLS, required := 0, 0, 0, false
	for _, e := range service.Endpoints {
		if e.Identity != "" {
			identities = append(identities, e.Identity)
		}
		if !e.Serving {
			continue
		}
		if serving++; e.Name != "" {
			meshed++
		}
		if required = required || e.TLS == routing.TLSRequired; e.TLS != "" {
			withTLS++
		}
	}
	if slices.Sort(identities); len(identities) > 0 {
		service.Identities = slices.Compact(identities)
	}
	switch {
	case serving == 0 && service.Mode == routing.TLSStrict && len(service.Identities) > 0:
		service.TLS = routing.TLSRequired
	case serving == 0 && service.Mode == routing.TLSOff:
		service.TLS = ""
	case serving == 0:
	case required:
		service.TLS = routing.TLSRequired
	case withTLS == serving:
		service.TLS = routing.TLSOptional
	default:
		service.TLS = ""
	}
	if serving > 0 {
		service.Meshed = meshed == serving
	}
}
