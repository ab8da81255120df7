// Package admin is the client of Envoy's two private sockets: the admin interface, which its main
// thread serves, and the control listener, which a worker serves.
package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/lameduck-mesh/lameduck/envoy"
)

// Client talks to one Envoy, across its restarts.
type Client struct {
	admin, control *http.Client
}

// New returns a client of the Envoy whose sockets are in dir.
func New(dir envoy.Dir) *Client {
	return &Client{admin: socketClient(dir.Admin()), control: socketClient(dir.Control())}
}

// Stats are Envoy's counters and gauges, by the names in package envoy.
type Stats map[string]int64

// Arrivals counts the exchanges, other than probes, that have been sent on to the app.
func (s Stats) Arrivals() int64 {
	var arrivals int64
	for _, class := range envoy.Classes() {
		if class != envoy.Probes {
			arrivals += s[class.Total()] - s[class.Retried()]
		}
	}
	return arrivals
}

// InFlight counts the exchanges of a class that the app is handling, or that wait for a connection to it.
func (s Stats) InFlight(class envoy.Class) int64 { return s[class.Active()] + s[class.Pending()] }

// Unclassified counts the exchanges whose headers are still arriving, or that the app has finished with.
func (s Stats) Unclassified() int64 {
	count := s[envoy.StatExchanges] - s.InFlight(envoy.HandedOff)
	for _, class := range envoy.Classes() {
		count -= s.InFlight(class)
	}
	return max(count, 0)
}

// Clients counts the open HTTP connections and exchanges, inbound and outbound.
func (s Stats) Clients() int64 {
	return s[envoy.StatConnections] + s[envoy.StatExchanges] + s[envoy.StatCallConnections] + s[envoy.StatCalls]
}

// Stats reads Envoy's stats. It blocks while Envoy's main thread is busy, as when it compiles the filter.
func (c *Client) Stats(ctx context.Context) (Stats, error) {
	body, err := c.command(ctx, http.MethodGet, "/stats?usedonly&filter="+url.QueryEscape(envoy.CountStats))
	if err != nil {
		return nil, err
	}
	stats := Stats{}
	for line := range strings.Lines(body) {
		name, text, _ := strings.Cut(strings.TrimSpace(line), ": ")
		if value, err := strconv.ParseInt(text, 10, 64); err == nil {
			stats[name] = value
		}
	}
	return stats, nil
}

// Histograms returns the request metrics, in Prometheus' text format.
func (c *Client) Histograms(ctx context.Context) (string, error) {
	return c.command(ctx, http.MethodGet, "/stats/prometheus?usedonly&type=Histograms")
}

// FreeHeap returns how many bytes of Envoy's resident memory are free for its allocator to reuse.
func (c *Client) FreeHeap(ctx context.Context) (int64, error) {
	body, err := c.command(ctx, http.MethodGet, "/memory")
	if err != nil {
		return 0, err
	}
	var memory struct {
		Free int64 `json:"pageheap_free,string"`
	}
	err = json.Unmarshal([]byte(body), &memory)
	return memory.Free, err
}

// Post gives the admin interface a command, such as /healthcheck/fail.
func (c *Client) Post(ctx context.Context, path string) error {
	_, err := c.command(ctx, http.MethodPost, path)
	return err
}

func (c *Client) command(ctx context.Context, method, path string) (string, error) {
	status, body, err := call(ctx, c.admin, method, path, nil)
	if err != nil {
		return "", fmt.Errorf("calling Envoy's %s: %w", path, err)
	}
	if status != http.StatusOK {
		return "", fmt.Errorf("calling Envoy's %s: status %d", path, status)
	}
	return body, nil
}

// Control sends a GET to the control listener. The header may be nil.
func (c *Client) Control(ctx context.Context, path string, header http.Header) (status int, body string, err error) {
	return call(ctx, c.control, http.MethodGet, path, header)
}

// Ping reports whether a worker thread answers in time. An answer shows that the worker has finished its earlier work.
func (c *Client) Ping(ctx context.Context, timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_, _, err := c.Control(ctx, "/", nil)
	return err == nil
}

// Disconnect drops the idle connections, which are of no use once their Envoy has ended.
func (c *Client) Disconnect() {
	c.admin.CloseIdleConnections()
	c.control.CloseIdleConnections()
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

func socketClient(path string) *http.Client {
	return &http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", path)
		},
		DisableCompression: true,
	}}
}
