// Package demo rolls three pods under load, twice, with real processes: as people
// do it today, and with lameduck. It runs the other programs and does not import them.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/load"
)

const (
	podCount, clientCount = 3, 32
	// between lets a person follow the steps.
	between = 700 * time.Millisecond
)

type result struct {
	name              string
	sent, lost, twice int
	drains            []string
}

// Run shows the demo on out, live if that is a terminal. Envoy is found as the sidecar finds it, unless envoy is set.
func Run(ctx context.Context, out io.Writer, live bool, envoy string) error {
	var results []result
	for _, meshed := range []bool{false, true} {
		r, err := rollout(ctx, newScreen(out, live), meshed, envoy)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		} else if err != nil {
			return err
		}
		results = append(results, r)
	}
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "rollout\tsent\tlost\tdelivered twice\tdrains")
	for _, r := range results {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%s\n", r.name, r.sent, r.lost, r.twice, strings.Join(r.drains, ", "))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	if r := results[1]; r.lost+r.twice > 0 {
		return errors.New("lameduck lost or repeated requests, which is a bug")
	}
	return nil
}

func rollout(ctx context.Context, screen *screen, meshed bool, envoy string) (result, error) {
	r, title := result{name: "today", drains: []string{"none"}}, "Today: each pod gets SIGTERM, with no drain"
	if meshed {
		r, title = result{name: "lameduck"}, "With lameduck: each pod drains first"
	}
	dir, err := os.MkdirTemp("", "lameduck-demo-")
	if err != nil {
		return r, err
	}
	defer os.RemoveAll(dir)
	m := &mesh{dir: dir, meshed: meshed, envoy: envoy, screen: screen}
	defer m.close()
	defer screen.show(ctx, title)()

	pods, err := m.start(ctx)
	if err != nil {
		return r, err
	}
	sending, abandon := context.WithCancel(ctx)
	traffic := load.Start(sending, load.Options{URL: "http://" + m.gateway, Host: "web", Clients: clientCount})
	defer traffic.Stop()
	defer abandon()
	screen.follow(traffic)
	for _, old := range pods {
		change.Sleep(ctx, between, nil)
		drain, err := m.replace(ctx, old)
		if err != nil {
			return r, err
		}
		if meshed {
			r.drains = append(r.drains, drain)
		}
	}
	change.Sleep(ctx, between, nil)
	r.lost = len(traffic.Stop())
	ledger, err := os.ReadFile(m.ledger())
	r.sent, r.twice = traffic.Sent(), len(load.Repeated(strings.Fields(string(ledger))))
	return r, err
}
