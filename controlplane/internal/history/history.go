// Package history keeps what outlives a pod: its exit report, and the requests that were lost.
//
// Every replica hears of everything, and keeps it in memory. The log and the metrics are for longer.
package history

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lameduck-mesh/lameduck/internal/exitreport"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
)

// These bound what pods can make a replica keep.
const (
	maxExits       = 5000
	maxExitBytes   = 4 << 10
	maxLossRecords = 10_000
	maxSeries      = 2000
)

// History is one replica's.
type History struct {
	log  *slog.Logger
	lost *prometheus.CounterVec

	mu sync.Mutex
	// since moves up when something is forgotten.
	since  time.Time
	exits  []statusapi.ExitRecord
	losses []statusapi.LossRecord
	series map[statusapi.LossKind]bool
}

// New returns an empty one, and registers its metric.
func New(registry prometheus.Registerer, log *slog.Logger) *History {
	lost := promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "lameduck_lost_requests_total",
		Help: "Requests that lameduck failed. Those seen by a caller are exact, and those seen by a pod a lower bound.",
	}, []string{"target_namespace", "target_workload", "target_service", "cause", "seen_by"})
	return &History{log: log, lost: lost, since: time.Now(), series: map[statusapi.LossKind]bool{}}
}

// AddExit keeps a drain's latest report, and logs it once it is final.
func (h *History) AddExit(record statusapi.ExitRecord) {
	text, _ := json.Marshal(record.Exit) //nolint:errchkjson // it came as JSON
	if len(text) > maxExitBytes {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	index := slices.IndexFunc(h.exits, func(other statusapi.ExitRecord) bool {
		return other.Pod == record.Pod && other.Workload == record.Workload && other.Exit.Hook.Equal(record.Exit.Hook)
	})
	wasFinal := index >= 0 && isFinal(h.exits[index].Exit)
	if index >= 0 {
		h.exits[index] = record
	} else {
		h.exits = append(h.exits, record)
	}
	if len(h.exits) > maxExits {
		h.forgetUntil(h.exits[0].Exit.Hook)
		h.exits = slices.Delete(h.exits, 0, 1)
	}
	if isFinal(record.Exit) && !wasFinal {
		h.log.Info("exit", "namespace", record.Namespace, "workload", record.Name, "pod", record.Pod,
			"reason", record.Exit.Reason, "release", record.Exit.Release, "cut_off", record.Exit.CutOff(),
			"report", string(text))
	}
}

// isFinal is true at once for a report stored by version 0.1, which does not say whether more will come.
func isFinal(exit exitreport.Exit) bool { return !exit.Pending }

// AddLoss counts some requests.
func (h *History) AddLoss(kind statusapi.LossKind, count int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	series := kind
	if !h.series[series] && len(h.series) >= maxSeries {
		series = statusapi.LossKind{Workload: statusapi.Workload{Name: "other"}, Cause: kind.Cause, SeenBy: kind.SeenBy}
	}
	h.series[series] = true
	h.lost.WithLabelValues(series.Namespace, series.Name, series.Service, string(series.Cause), string(series.SeenBy)).
		Add(float64(count))

	minute := time.Now().Truncate(time.Minute)
	for i := len(h.losses) - 1; i >= 0 && h.losses[i].Minute.Equal(minute); i-- {
		if h.losses[i].LossKind == kind {
			h.losses[i].Count += count
			return
		}
	}
	h.losses = append(h.losses, statusapi.LossRecord{LossKind: kind, Minute: minute, Count: count})
	if len(h.losses) > maxLossRecords {
		h.forgetUntil(h.losses[0].Minute.Add(time.Minute))
		h.losses = slices.Delete(h.losses, 0, 1)
	}
}

func (h *History) forgetUntil(t time.Time) {
	if t.After(h.since) {
		h.since = t
	}
}

// Of returns what is kept of one workload, oldest first.
func (h *History) Of(workload statusapi.Workload) statusapi.History {
	h.mu.Lock()
	defer h.mu.Unlock()
	kept := statusapi.History{Since: h.since}
	for _, record := range h.exits {
		if record.Workload == workload {
			kept.Exits = append(kept.Exits, record)
		}
	}
	for _, record := range h.losses {
		if record.Workload == workload {
			kept.Losses = append(kept.Losses, record)
		}
	}
	return kept
}

// ServeHTTP serves statusapi.HistoryPath.
func (h *History) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	kept := h.Of(statusapi.Workload{Namespace: query.Get("namespace"), Name: query.Get("workload")})
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(kept) // it fails only if the client has hung up
}
