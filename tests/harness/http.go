package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/load"
)

// Dialer opens connections from somewhere, such as a pod's network.
type Dialer func(ctx context.Context, network, address string) (net.Conn, error)

// Call is one HTTP request, on a connection of its own. It is a POST if it has a body or a number.
type Call struct {
	URL, Host, Number string
	Header            map[string]string
	Body              []byte
	HTTP2             bool
	Dial              Dialer
}

// Answer is the response to a Call, or its error.
type Answer struct {
	Status int
	Header http.Header
	Body   string
	Close  bool
	Err    error
	At     time.Time
}

// OK is true for status 200 with a complete body.
func (a Answer) OK() bool { return a.Err == nil && a.Status == http.StatusOK }

// Open returns as soon as the answer's headers have come.
func (c Call) Open(ctx context.Context) (*http.Response, error) {
	method := http.MethodGet
	if c.Body != nil || c.Number != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://"+c.URL, bytes.NewReader(c.Body))
	if err != nil {
		return nil, err
	}
	request.Host = c.Host
	if c.Number != "" {
		request.Header.Set(load.NumberHeader, c.Number)
	}
	for name, value := range c.Header {
		request.Header.Set(name, value)
	}
	transport := load.Transport(c.HTTP2)
	transport.DialContext = c.Dial
	context.AfterFunc(ctx, transport.CloseIdleConnections)
	return transport.RoundTrip(request)
}

// Do waits for the whole answer.
func (c Call) Do(ctx context.Context) Answer {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	response, err := c.Open(ctx)
	if err != nil {
		return Answer{Err: err, At: time.Now()}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return Answer{response.StatusCode, response.Header, string(body), response.Close, err, time.Now()}
}

// Start sends the call in the background.
func (c Call) Start(t testing.TB) *Pending[Answer] {
	return Go(func() Answer { return c.Do(t.Context()) })
}

// Want fails the test unless the answer is a whole 200.
func (c Call) Want(t testing.TB) Answer {
	t.Helper()
	return WantOK(t, c.Start(t))
}

// WantOK fails the test unless a pending answer is a whole 200.
func WantOK(t testing.TB, pending *Pending[Answer]) Answer {
	t.Helper()
	answer := pending.Wait(t)
	if !answer.OK() {
		t.Fatalf("want a 200, got %d %q, %v", answer.Status, answer.Body, answer.Err)
	}
	return answer
}

// Get is a plain GET that gives up after a few seconds.
func Get(t testing.TB, url string) Answer {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	return Call{URL: url}.Do(ctx)
}

// GetJSON returns the zero value if the call fails.
func GetJSON[T any](t testing.TB, url string) (value T) {
	_ = json.Unmarshal([]byte(Get(t, url).Body), &value)
	return value
}

// Metric reads one series, such as name{label="value"}, from an address's /metrics. It is -1 if absent.
func Metric(t testing.TB, address, series string) float64 {
	for line := range strings.Lines(Get(t, address+"/metrics").Body) {
		if text, ok := strings.CutPrefix(line, series+" "); ok {
			return Must(strconv.ParseFloat(strings.TrimSpace(text), 64))(t)
		}
	}
	return -1
}

// ScrapeWith waits for an answer from /metrics that has a series. A scrape leaves out Envoy's series while Envoy is
// slow to answer.
func ScrapeWith(t testing.TB, metrics Call, series string) (scrape string) {
	t.Helper()
	Await(t, "a scrape with "+series, func() bool {
		scrape = metrics.Want(t).Body
		return strings.Contains(scrape, series)
	})
	return scrape
}

// MetricSum adds up all the series whose name and labels start so.
func MetricSum(t testing.TB, address, prefix string) (sum int) {
	for line := range strings.Lines(Get(t, address+"/metrics").Body) {
		if strings.HasPrefix(line, prefix) {
			words := strings.Fields(line)
			sum += int(Must(strconv.ParseFloat(words[len(words)-1], 64))(t))
		}
	}
	return sum
}

// Narrow dials with a receive buffer that does not grow, so that what is not read stays with the sender.
func Narrow(bytes int) Dialer {
	return (&net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		//nolint:gosec // a descriptor
		return raw.Control(func(fd uintptr) {
			_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, bytes)
		})
	}}).DialContext
}
