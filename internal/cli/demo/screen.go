package demo

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/load"
)

// screen redraws the pods' states on a terminal, and elsewhere prints a line for each change.
type screen struct {
	out   io.Writer
	live  bool
	began time.Time

	mu      sync.Mutex
	pods    []string
	states  map[string]string
	traffic *load.Load
	drawn   int
}

func newScreen(out io.Writer, live bool) *screen {
	return &screen{out: out, live: live, began: time.Now(), states: map[string]string{}}
}

// show begins under a title, and returns the function that ends it.
func (s *screen) show(ctx context.Context, title string) (end func()) {
	fmt.Fprintln(s.out, title)
	ctx, stop := context.WithCancel(ctx)
	var drawing sync.WaitGroup
	if s.live {
		drawing.Go(func() {
			for change.Sleep(ctx, 50*time.Millisecond, nil) {
				s.draw()
			}
			s.draw()
		})
	}
	return func() {
		stop()
		drawing.Wait()
		fmt.Fprintln(s.out)
	}
}

func (s *screen) follow(traffic *load.Load) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.traffic = traffic
}

func (s *screen) set(pod, state string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, known := s.states[pod]
	if s.states[pod] = state; !known {
		s.pods = append(s.pods, pod)
	}
	if !s.live && state != old {
		fmt.Fprintf(s.out, "  %5.1f s  %s  %s\n", time.Since(s.began).Seconds(), pod, state)
	}
}

func (s *screen) draw() {
	const up, clearLine = "\x1b[%dA", "\r\x1b[K"
	s.mu.Lock()
	defer s.mu.Unlock()
	frame := ""
	if s.drawn > 0 {
		frame = fmt.Sprintf(up, s.drawn)
	}
	for _, pod := range s.pods {
		frame += fmt.Sprintf("%s  %s  %s\n", clearLine, pod, s.states[pod])
	}
	if frame += clearLine; s.traffic != nil {
		frame += fmt.Sprintf("  requests: %d sent, %d lost", s.traffic.Sent(), len(s.traffic.Lost()))
	}
	s.drawn = len(s.pods) + 1
	fmt.Fprintln(s.out, frame)
}
