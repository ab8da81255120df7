package mesh

import (
	"context"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/change"
)

// WarmUpTime is how long running sidecars get to reach a new replica, counted from the first that does.
const WarmUpTime = 5 * time.Second

// WarmUp returns when the replica's warm-up is over, or when ctx ends.
//
// A new replica does not know which pods take optional TLS until they report, and would tell their callers to use
// plaintext. So during the warm-up a permissive Service is provisional until all its pods have reported, and callers
// keep what the previous replica told them. Guessing TLS instead would fail calls to a pod that has no certificate.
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
}

func (m *Mesh) setProvisional(record *serviceRecord, provisional bool) {
	if record.provisional != provisional {
		record.provisional = provisional
		m.publisher.SetProvisional(record.source.Name, provisional)
	}
}
