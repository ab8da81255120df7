package load_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/load"
)

// slowApp returns options for one client of an in-memory app. The app takes a second over each request, and then
// answers with the status that status gives for its number, or hangs up if that is zero.
func slowApp(t *testing.T, status func(number string) int) load.Options {
	serve := func(conn net.Conn) {
		defer conn.Close()
		reader := bufio.NewReader(conn)
		for {
			request, err := http.ReadRequest(reader)
			if err != nil {
				return
			}
			_, _ = io.Copy(io.Discard, request.Body)
			select {
			case <-time.After(time.Second):
			case <-t.Context().Done():
				return
			}
			code := status(request.Header.Get(load.NumberHeader))
			if code == 0 {
				return
			}
			fmt.Fprintf(conn, "HTTP/1.1 %d Status\r\nContent-Length: 4\r\n\r\nbody", code)
		}
	}
	dial := func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go serve(server)
		return client, nil
	}
	return load.Options{URL: "http://app", Name: "a", Clients: 1, Dial: dial}
}

func alwaysOK(string) int { return http.StatusOK }

func TestEveryRequestWithoutA200IsLostAndNoneIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		statuses := map[string]int{"a1": 200, "a2": 503, "a3": 0, "a4": 200}
		var delivered []string
		l := load.Start(t.Context(), slowApp(t, func(number string) int {
			delivered = append(delivered, number)
			return statuses[number]
		}))
		time.Sleep(3500 * time.Millisecond)
		lost := l.Stop()
		if len(lost) != 2 || lost[0].Number != "a2" || lost[0].Cause != "status 503: body" || lost[1].Number != "a3" {
			t.Fatalf("lost %+v", lost)
		}
		if took := lost[0].Ended.Sub(lost[0].Sent); took != time.Second {
			t.Errorf("the first loss took %v", took)
		}
		if l.Sent() != 4 || l.Answered() != 2 || !slices.Equal(delivered, []string{"a1", "a2", "a3", "a4"}) {
			t.Errorf("sent %d, answered %d, delivered %q", l.Sent(), l.Answered(), delivered)
		}
	})
}

func TestStopWaitsForRequestsAndCancellingAbandonsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := slowApp(t, alwaysOK)
		options.Clients = 3
		ctx, cancel := context.WithCancelCause(t.Context())
		stopped := load.Start(t.Context(), options)
		cancelled := load.Start(ctx, options)
		synctest.Wait()
		cancel(errors.New("abandoned"))
		if lost := cancelled.Stop(); len(lost) != 3 {
			t.Errorf("cancelling lost %+v, want all three", lost)
		}
		if lost := stopped.Stop(); len(lost) != 0 || stopped.Answered() != 3 {
			t.Errorf("Stop lost %+v, with %d answered", lost, stopped.Answered())
		}
	})
}

func TestRepeatedNamesEachNumberOnce(t *testing.T) {
	if got := load.Repeated([]string{"1", "2", "1", "3", "1", "3"}); !slices.Equal(got, []string{"1", "3"}) {
		t.Errorf("got %q", got)
	}
}
