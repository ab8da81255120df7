package mesh

import (
	"slices"

	"github.com/lameduck-mesh/lameduck/internal/wire"
)

// UseTLS says what callers do for one endpoint. Accepts is what its pod has said, or nil.
// It follows the pod's word before the mode, so that a change of mode never outruns the pod.
func UseTLS(service Service, e Endpoint, accepts *wire.PortsReport) wire.TLSUse {
	strict := service.Mode == wire.TLSStrict && !e.Exempt
	if e.Identity == "" {
		return ""
	}
	if accepts == nil {
		if strict {
			return wire.TLSRequired
		}
		return ""
	}
	switch acceptance := accepts.Accepts[e.Address.Port()]; {
	case acceptance == wire.AcceptsOnlyTLS, strict && acceptance != "":
		return wire.TLSRequired
	case acceptance == wire.AcceptsEither && service.Mode != wire.TLSOff && service.Protocol != wire.TCP:
		return wire.TLSOptional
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
		if required = required || e.TLS == wire.TLSRequired; e.TLS != "" {
			withTLS++
		}
	}
	if slices.Sort(identities); len(identities) > 0 {
		service.Identities = slices.Compact(identities)
	}
	switch {
	case serving == 0 && service.Mode == wire.TLSStrict && len(service.Identities) > 0:
		service.TLS = wire.TLSRequired
	case serving == 0 && service.Mode == wire.TLSOff:
		service.TLS = ""
	case serving == 0:
	case required:
		service.TLS = wire.TLSRequired
	case withTLS == serving:
		service.TLS = wire.TLSOptional
	default:
		service.TLS = ""
	}
	if serving > 0 {
		service.Meshed = meshed == serving
	}
}
