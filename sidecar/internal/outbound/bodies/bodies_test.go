package bodies

import (
	"io"
	"testing"
	"testing/synctest"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"

	"github.com/lameduck-mesh/lameduck/envoy"
)

// fakeStream is Envoy's end of one request.
type fakeStream struct {
	extprocv3.ExternalProcessor_ProcessServer
	in chan *extprocv3.ProcessingRequest
	// choice is the value that envoy.KeepBodyHeader was given.
	choice string
}

func (s *fakeStream) Recv() (*extprocv3.ProcessingRequest, error) {
	if request, ok := <-s.in; ok {
		return request, nil
	}
	return nil, io.EOF
}

func (s *fakeStream) Send(response *extprocv3.ProcessingResponse) error {
	for _, set := range response.GetRequestHeaders().GetResponse().GetHeaderMutation().GetSetHeaders() {
		s.choice = string(set.GetHeader().GetRawValue())
	}
	return nil
}

func headers(name, value string) *extprocv3.HttpHeaders {
	list := []*corev3.HeaderValue{{Key: name, RawValue: []byte(value)}}
	return &extprocv3.HttpHeaders{Headers: &corev3.HeaderMap{Headers: list}}
}

func upload(b *Budget, length string) *fakeStream {
	s := &fakeStream{in: make(chan *extprocv3.ProcessingRequest)}
	go b.Follow(headers("content-length", length), s) //nolint:errcheck // the stats show what it did
	synctest.Wait()
	return s
}

func (s *fakeStream) answer(status string) {
	response := &extprocv3.ProcessingRequest_ResponseHeaders{ResponseHeaders: headers(":status", status)}
	s.in <- &extprocv3.ProcessingRequest{Request: response}
	synctest.Wait()
}

func wantChoice(t *testing.T, want string, uploads ...*fakeStream) {
	t.Helper()
	for i, s := range uploads {
		if s.choice != want {
			t.Errorf("upload %d got %q, want %q", i, s.choice, want)
		}
	}
}

func TestSmallerBodiesHaveALimitOfTheirOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &Budget{Limit: 2_300_000, SmallLimit: 2 << 20}
		chunked, whole, firstPart := upload(b, ""), upload(b, "1048576"), upload(b, "9000000")
		spilled, large, late := upload(b, "300000"), upload(b, "2000000"), upload(b, "300000")
		whole.answer("503")
		next := upload(b, "300000")
		wantChoice(t, "", chunked, whole, firstPart, next)
		wantChoice(t, envoy.KeepLeast, late)
		wantChoice(t, envoy.KeepLarge, spilled, large)
		for _, s := range []*fakeStream{chunked, firstPart, spilled, large, late, next} {
			s.answer("503")
		}
		if got, want := b.Stats(), (Stats{Refused: 3, Failed: 3}); got != want || b.small != 0 {
			t.Errorf("got %+v and %d bytes of small bodies, want %+v and none", got, b.small, want)
		}
	})
}

func TestBodiesShareTheLimitUntilTheirAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &Budget{Limit: 16<<20 + 3_000_000, SmallLimit: 8 << 20}
		huge := upload(b, "999999999999")
		fits := upload(b, "3000000")
		tooMuch := upload(b, "2000000")
		chunked := upload(b, "")
		wantChoice(t, envoy.KeepLarge, huge, fits)
		wantChoice(t, "", tooMuch, chunked)
		tooMuch.answer("200")
		chunked.answer("503")
		huge.answer("503")
		close(fits.in)
		synctest.Wait()
		if got, want := b.Stats(), (Stats{Refused: 2, Failed: 1}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestABodyOfUnknownLengthCrowdsOutNoKnownOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &Budget{Limit: 16 << 20}
		for _, s := range []*fakeStream{upload(b, ""), upload(b, "2000000")} {
			wantChoice(t, envoy.KeepLarge, s)
			close(s.in)
		}
	})
}
