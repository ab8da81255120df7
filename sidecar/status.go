package sidecar

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/filterapi"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	"github.com/lameduck-mesh/lameduck/internal/version"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/proxy"
)

// counts is one reading of what is in flight.
type counts struct {
	drain.Observed
	stats proxy.Stats
}

func (s *sidecar) count(ctx context.Context, patience time.Duration) counts {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	stats, err := s.proxy.Stats(ctx)
	c := counts{drain.Observed{Counted: err == nil, Requests: stats.Requests(), Streams: stats.Streams()}, stats}
	if c.Counted && s.proxy.State().Filter == proxy.FilterOn {
		if answer, err := s.proxy.Ask(ctx, filterapi.Question{Observed: c.Observed}); err == nil {
			c.Observed = answer.Observed
		}
	}
	return c
}

func (s *sidecar) status(counts counts) statusapi.Status {
	view := s.link.View()
	status := statusapi.Status{
		State: statusapi.Serving, Filter: string(s.proxy.State().Filter), Version: version.Number,
		Replicas: len(view.Notices), Unreachable: view.Unreachable,
	}
	if counts.Counted {
		status.Requests, status.Streams = &counts.Requests, &counts.Streams
	}
	switch p := s.drains.snapshot(); {
	case p.released():
		status.State = statusapi.Released
		status.Drain = &statusapi.DrainStatus{
			Seconds: p.exit.Release, Reason: p.exit.Reason, Unfinished: p.exit.Unfinished, Unrouted: p.exit.Unrouted != nil,
			Deadline: seconds(s.Policy.Deadline(p.grace)),
		}
	case p != nil:
		status.State = statusapi.Draining
		status.Drain = &statusapi.DrainStatus{
			Seconds: seconds(time.Since(p.hook)), WaitingFor: string(p.wait().Cause), Unfinished: status.Requests,
			Unrouted: view.Verdict.Unrouted, Behind: view.Verdict.Behind, Deadline: seconds(s.Policy.Deadline(p.grace)),
		}
	}
	return status
}

func (s *sidecar) serveStatus(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(s.status(s.count(r.Context(), readPatience))) // the caller has hung up
}
