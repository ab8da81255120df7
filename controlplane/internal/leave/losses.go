package leave

// This file turns a sidecar's totals of lost requests into what is new, and says whose they are.

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/history"
	"github.com/lameduck-mesh/lameduck/internal/loss"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
)

// lossKey tells a sidecar's counts apart.
type lossKey struct {
	service string
	cause   loss.Cause
}

// recordLosses adds to the history what this session has not counted yet.
func (s *session) recordLosses(counts []loss.Count) {
	isFirst := s.lossesCounted == nil // and the replica has not had this sidecar before
	if isFirst {
		s.lossesCounted = map[lossKey]int64{}
	}
	for _, count := range counts {
		key := lossKey{count.Service, count.Cause}
		counted, isKnown := s.lossesCounted[key]
		if !slices.Contains(loss.Causes(), count.Cause) || !isKnown && len(s.lossesCounted) >= loss.MaxCounts {
			continue
		}
		if isFirst {
			counted = max(count.Heard, 0)
		}
		if count.Total > counted {
			reporter := history.Reporter{Namespace: s.peer.Namespace, Pod: string(s.pods[0])}
			s.server.History.AddLoss(reporter, s.kindOf(count), count.Total-counted)
		}
		s.lossesCounted[key] = max(count.Total, counted)
	}
}

// kindOf takes its labels from what the replica knows, so that no pod can make up series.
func (s *session) kindOf(count loss.Count) statusapi.LossKind {
	if count.Service == "" {
		return statusapi.LossKind{Workload: s.workload(), Cause: count.Cause, SeenBy: statusapi.ByPod}
	}
	kind := statusapi.LossKind{Service: loss.Unknown, Cause: count.Cause, SeenBy: statusapi.ByCaller}
	workload, exists := s.server.Mesh.WorkloadOf(count.Service)
	if !exists {
		return kind
	}
	kind.Service = count.Service
	// In Kubernetes a name is namespace/service:port.
	if namespace, rest, ok := strings.Cut(count.Service, "/"); ok {
		kind.Namespace = namespace
		kind.Service, _, _ = strings.Cut(rest, ":")
	}
	// The workload is unknown if the Service has had no pod since the replica started.
	kind.Name = cmp.Or(workload, "service/"+kind.Service)
	return kind
}

// workload is the pod's. Outside Kubernetes it is the first Service that lists the pod, or once did.
func (s *session) workload() statusapi.Workload {
	if s.server.Pods != nil {
		return statusapi.Workload{Namespace: s.peer.Namespace, Name: s.readFacts().Workload}
	}
	routing := s.registration.Status()
	if services := routing.AllServices(); len(services) > 0 {
		return statusapi.Workload{Name: "service/" + slices.Min(services)}
	}
	return statusapi.Workload{}
}
