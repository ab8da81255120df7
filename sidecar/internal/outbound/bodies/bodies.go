// Package bodies limits the total size of the large request bodies that Envoy buffers for retries.
//
// Envoy asks for a reservation before it buffers such a body, on an ext_proc stream that lasts until the response
// begins.
package bodies

import (
	"net/http"
	"strconv"
	"sync"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"

	"github.com/lameduck-mesh/lameduck/envoy"
)

// Budget is the memory that one Envoy may use for the bodies that it asks about.
type Budget struct {
	// SmallLimit is for bodies of known length of which Envoy buffers at most envoy.SmallBody. Limit is for larger
	// ones, and for those that do not fit in SmallLimit. Both are in bytes.
	Limit, SmallLimit int64

	mu    sync.Mutex
	stats Stats
	// guessed is the part of stats.Reserved that is for bodies of unknown length. small is the use of SmallLimit.
	guessed, small int64
}

// Stats are a Budget's present use, and its totals.
type Stats struct {
	// Reserved is the use of Limit, in bytes.
	Reserved int64
	// Refused counts the bodies that got less than they needed. Failed counts those of them whose request then got a
	// 503, or no response.
	Refused, Failed int64
}

// Stats is a snapshot.
func (b *Budget) Stats() Stats {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.stats
}

// Follow tells Envoy how much it may buffer of one request's body, and holds the reservation until the response begins
// or the stream ends.
func (b *Budget) Follow(request *extprocv3.HttpHeaders, stream extprocv3.ExternalProcessor_ProcessServer) error {
	r := b.reserve(bodyOf(request))
	status := 0
	defer func() { b.finish(r, status) }()
	if err := stream.Send(requestAnswer(r.choice)); err != nil {
		return err
	}
	response, err := stream.Recv()
	if err != nil {
		return nil //nolint:nilerr // the request has ended with no answer from a pod
	}
	status, _ = strconv.Atoi(header(response.GetResponseHeaders(), ":status")) // Envoy has checked it
	goOn := &extprocv3.ProcessingResponse_ResponseHeaders{ResponseHeaders: &extprocv3.HeadersResponse{}}
	return stream.Send(&extprocv3.ProcessingResponse{Response: goOn})
}

// reservation is what one body takes of a Budget.
type reservation struct {
	// choice is the value of envoy.KeepBodyHeader. It is empty for envoy.SmallBody.
	choice                string
	large, guessed, small int64
	// isShort is true if Envoy may buffer less than the body needs.
	isShort bool
}

func (b *Budget) reserve(body body) (r reservation) {
	b.mu.Lock()
	defer b.mu.Unlock()
	taken, guessed := b.stats.Reserved, body.size
	if !body.isGuess {
		// Most bodies of unknown length are small, so they must not crowd out one that is known to be large.
		taken, guessed = taken-b.guessed, 0
	}
	small := min(body.size, envoy.SmallBody)
	fitsSmall := b.small+small <= b.SmallLimit
	switch {
	case taken+body.size <= b.Limit && (body.size > small || !fitsSmall):
		r = reservation{choice: envoy.KeepLarge, large: body.size, guessed: guessed}
	case body.isGuess:
		// A crowd of tiny requests, such as long polls, would otherwise cost real uploads their retries.
		r = reservation{isShort: true}
	case fitsSmall:
		r = reservation{small: small, isShort: body.size > small}
	default:
		r = reservation{choice: envoy.KeepLeast, isShort: true}
	}
	if r.isShort {
		b.stats.Refused++
	}
	b.add(r, 1)
	return r
}

func (b *Budget) finish(r reservation, status int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.add(r, -1)
	if r.isShort && (status == 0 || status == http.StatusServiceUnavailable) {
		b.stats.Failed++
	}
}

func (b *Budget) add(r reservation, sign int64) {
	b.stats.Reserved += sign * r.large
	b.guessed += sign * r.guessed
	b.small += sign * r.small
}

// body is the most that Envoy would buffer of one request's body. The size is a guess if there is no Content-Length.
type body struct {
	size    int64
	isGuess bool
}

func bodyOf(request *extprocv3.HttpHeaders) body {
	if request.GetEndOfStream() {
		return body{}
	}
	length, err := strconv.ParseInt(header(request, "content-length"), 10, 64)
	if err != nil {
		return body{size: envoy.LargeBody, isGuess: true}
	}
	return body{size: min(length, envoy.LargeBody)}
}

func header(headers *extprocv3.HttpHeaders, name string) string {
	for _, h := range headers.GetHeaders().GetHeaders() {
		if h.GetKey() == name {
			return string(h.GetRawValue())
		}
	}
	return ""
}

func requestAnswer(choice string) *extprocv3.ProcessingResponse {
	answer := &extprocv3.HeadersResponse{}
	if choice != "" {
		keep := &corev3.HeaderValue{Key: envoy.KeepBodyHeader, RawValue: []byte(choice)}
		answer.Response = &extprocv3.CommonResponse{
			HeaderMutation:  &extprocv3.HeaderMutation{SetHeaders: []*corev3.HeaderValueOption{{Header: keep}}},
			ClearRouteCache: true,
		}
	}
	return &extprocv3.ProcessingResponse{Response: &extprocv3.ProcessingResponse_RequestHeaders{RequestHeaders: answer}}
}
