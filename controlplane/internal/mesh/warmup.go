package mesh

import (
	"context"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// WarmUpTime is how long running sidecars get to reach a new replica, counted from the first that does.
const WarmUpTime = 5 * time.Second

// WarmUp returns when the replica's warm-up is over, or when ctx ends.
//
// A new replica does not know which pods take optional TLS until they report, nor which ports they have learned. It
// would tell their callers to use plaintext, or not to capture. So during the warm-up such a Service is provisional
// until all its pods have reported, and callers keep what the previous replica told them. A guess in their place would
// fail calls to a pod that has no certificate.
func (m *Mesh) WarmUp(ctx context.Context) {
	select {
	case <-m.firstRegistration:
	case <-ctx.Done():
	}
	if !change.Sleep(ctx, WarmUpTime, nil) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.warm = true
	for _, record := range m.services {
		m.setProvisional(record, false)
	}
	m.setTablesProvisional(false)
}

// mayHaveLearned is true for a meshed pod that may carry a port although its spec does not say that it is HTTP.
func mayHaveLearned(e Endpoint) bool {
	protocol, _ := e.Evidence.Decide()
	return e.Serving && e.Unmarked && protocol != routing.TCP
}

func (m *Mesh) anyIsProvisional() bool {
	for _, record := range m.services {
		if record.provisional {
			return true
		}
	}
	return false
}

func (m *Mesh) setTablesProvisional(provisional bool) {
	if m.tablesProvisional != provisional {
		m.tablesProvisional = provisional
		m.publisher.SetProvisional(routing.PortTableName, provisional)
		m.publisher.SetProvisional(routing.PodTableName, provisional)
	}
}

func (m *Mesh) setProvisional(record *serviceRecord, provisional bool) {
	if record.provisional != provisional {
		record.provisional = provisional
		m.publisher.SetProvisional(record.source.Name, provisional)
	}
}
