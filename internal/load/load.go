// Package load sends numbered POSTs on keep-alive connections and keeps the
// client's side of the ledger. The demo and the tests use it. It imports only the standard library.
package load

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// NumberHeader carries a request's number, which the app writes in its own ledger.
const NumberHeader = "X-Number"

// Options describe the load.
type Options struct {
	URL, Host string
	// Name starts each number, to keep apart loads that share a ledger.
	Name    string
	Clients int
	HTTP2   bool
	// Pause is each client's time between requests.
	Pause time.Duration
	// Dial may be nil.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Loss is a request that got no 200.
type Loss struct {
	Number, Cause string
	Sent, Ended   time.Time
}

// Load is running until Stop.
type Load struct {
	stop           context.CancelFunc
	clients        sync.WaitGroup
	sent, answered atomic.Int64

	mu   sync.Mutex
	lost []Loss
}

// Start begins the load. Ending ctx also abandons the requests in flight.
func Start(ctx context.Context, o Options) *Load {
	sending, stop := context.WithCancel(ctx)
	l := &Load{stop: stop}
	for range o.Clients {
		l.clients.Go(func() {
			transport := Transport(o.HTTP2)
			transport.DialContext = o.Dial
			defer transport.CloseIdleConnections()
			for sending.Err() == nil {
				l.send(ctx, &http.Client{Transport: transport, Timeout: time.Minute}, o)
				time.Sleep(o.Pause)
			}
		})
	}
	return l
}

// Transport speaks HTTP/1.1, or HTTP/2 without TLS, and never uses a proxy.
func Transport(http2 bool) *http.Transport {
	protocols := &http.Protocols{}
	protocols.SetHTTP1(!http2)
	protocols.SetUnencryptedHTTP2(http2)
	return &http.Transport{Protocols: protocols, DisableCompression: true}
}

func (l *Load) send(ctx context.Context, client *http.Client, o Options) {
	number, sent := o.Name+strconv.FormatInt(l.sent.Add(1), 10), time.Now()
	if err := post(ctx, client, o, number); err != nil {
		l.mu.Lock()
		l.lost = append(l.lost, Loss{number, err.Error(), sent, time.Now()})
		l.mu.Unlock()
		return
	}
	l.answered.Add(1)
}

func post(ctx context.Context, client *http.Client, o Options, number string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, o.URL, strings.NewReader(number))
	if err != nil {
		return err
	}
	request.Host = o.Host
	request.Header.Set(NumberHeader, number)
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		return fmt.Errorf("status %d: %s", response.StatusCode, strings.TrimSpace(string(body)))
	}
	return err
}

// Sent counts the requests begun so far.
func (l *Load) Sent() int { return int(l.sent.Load()) }

// Answered counts those that got a 200.
func (l *Load) Answered() int { return int(l.answered.Load()) }

// Lost returns the losses so far.
func (l *Load) Lost() []Loss {
	l.mu.Lock()
	defer l.mu.Unlock()
	return append([]Loss(nil), l.lost...)
}

// Stop waits for the requests in flight, and returns the losses.
func (l *Load) Stop() []Loss {
	l.stop()
	l.clients.Wait()
	return l.Lost()
}

// Repeated returns the numbers that are in the apps' ledger more than once.
func Repeated(delivered []string) []string {
	var repeated []string
	times := map[string]int{}
	for _, number := range delivered {
		if times[number]++; times[number] == 2 {
			repeated = append(repeated, number)
		}
	}
	return repeated
}
