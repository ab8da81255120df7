package load_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/load"
)

func TestAnOpenLoopKeepsItsRateWhileRequestsWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		app := slowApp(t, alwaysOK)
		began := time.Now()
		l := load.StartOpenLoop(t.Context(), load.OpenLoopOptions{
			URL: app.URL, Dial: app.Dial, Interval: 200 * time.Millisecond,
		})
		time.Sleep(350 * time.Millisecond)
		var methods []string
		for i, result := range l.Stop() {
			methods = append(methods, result.Method)
			if result.Err != nil || result.Sent.Sub(began) != time.Duration(i)*100*time.Millisecond {
				t.Errorf("request %d: %+v", i, result)
			}
		}
		if !slices.Equal(methods, []string{"GET", "POST", "GET", "POST"}) {
			t.Errorf("sent %q", methods)
		}
	})
}

func TestAnOpenLoopDoesNotResendAGET(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var delivered []string
		// The app hangs up on the second GET, which could have had the connection of an earlier request.
		app := slowApp(t, func(number string) int {
			mu.Lock()
			defer mu.Unlock()
			delivered = append(delivered, number)
			if number == "2" {
				return 0
			}
			return http.StatusOK
		})
		l := load.StartOpenLoop(t.Context(), load.OpenLoopOptions{
			URL: app.URL, Dial: app.Dial, Interval: 4 * time.Second,
		})
		time.Sleep(5 * time.Second)
		results := l.Stop()
		if len(results) != 3 || results[2].Err == nil || !slices.Equal(delivered, []string{"0", "1", "2"}) {
			t.Errorf("delivered %q, with the results %+v", delivered, results)
		}
	})
}

func TestAnOpenLoopGivesUpAtItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		app := slowApp(t, alwaysOK)
		results := load.StartOpenLoop(t.Context(), load.OpenLoopOptions{
			URL: app.URL, Dial: app.Dial, Interval: time.Hour, Timeout: 500 * time.Millisecond,
		}).Stop()
		if len(results) != 1 || !errors.Is(results[0].Err, context.DeadlineExceeded) {
			t.Errorf("got %+v", results)
		}
	})
}
