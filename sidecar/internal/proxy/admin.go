package proxy

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/lameduck-mesh/lameduck/envoy"
)

// Stats are Envoy's own counters, by the names in package envoy.
type Stats map[string]int64

// Requests includes exchanges whose headers are still arriving.
func (s Stats) Requests() int64 {
	return max(s[envoy.StatRequests], s[envoy.StatExchanges]-s[envoy.StatStreams]-s[envoy.StatProbes])
}

// Streams includes raw TCP connections.
func (s Stats) Streams() int64 {
	return s[envoy.StatStreams] + max(s[envoy.StatTCPStarted]-s[envoy.StatTCPEnded], 0)
}

// Unsent is the bytes of answers that are still in Envoy. Their requests may have ended.
func (s Stats) Unsent() int64 { return s[envoy.StatUnsentHTTP] + s[envoy.StatUnsentTCP] }

// Stats fails while Envoy's main thread is busy. With no Envoy, nothing is in flight, and it is empty.
func (p *Proxy) Stats(ctx context.Context) (Stats, error) {
	stats := Stats{}
	if !p.State().Running {
		return stats, nil
	}
	status, body, err := call(ctx, p.admin, http.MethodGet, "/stats?usedonly", nil)
	if err != nil {
		return nil, fmt.Errorf("reading Envoy's stats: %w", err)
	}
	if status != http.StatusOK {
		return nil, fmt.Errorf("reading Envoy's stats: status %d", status)
	}
	for line := range strings.Lines(body) {
		name, text, _ := strings.Cut(strings.TrimSpace(line), ": ")
		if value, err := strconv.ParseInt(text, 10, 64); err == nil {
			stats[name] = value
		}
	}
	return stats, nil
}

// Ping reports whether a worker answers, and so has finished what it was doing.
func (p *Proxy) Ping(ctx context.Context, patience time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, _, err := call(ctx, p.control, http.MethodGet, "/", nil)
	return err == nil
}

func call(ctx context.Context, client *http.Client, method, path string, header http.Header) (int, string, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://envoy"+path, nil)
	if err != nil {
		return 0, "", err
	}
	if header != nil {
		request.Header = header
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return response.StatusCode, string(body), err
}
