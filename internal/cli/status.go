package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/chart"
	"github.com/lameduck-mesh/lameduck/internal/cli/overview"
	"github.com/lameduck-mesh/lameduck/internal/exitreport"
	"github.com/lameduck-mesh/lameduck/internal/settings"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
)

func statusCommand() *cobra.Command {
	var c cluster
	var output format
	var admins []string
	var watch bool
	command := &cobra.Command{
		Use: "status", Short: "List the Services and their pods, the callers that are behind, and the control plane's replicas", Args: cobra.NoArgs,
		Example: "  lameduck status -n shop --watch\n  lameduck status --admin 127.0.0.1:15011",
		RunE: func(command *cobra.Command, _ []string) error {
			ask := c.askReplicas
			if len(admins) > 0 {
				ask = func(ctx context.Context) ([]overview.Reply, error) { return askAdmins(ctx, admins) }
			} else if err := c.connect(); err != nil {
				return fmt.Errorf("%w; outside Kubernetes, give the control plane's --admin address", err)
			}
			ctx, stop := interruptible(command)
			defer stop()
			out, last := command.OutOrStdout(), ""
			for {
				replies, err := ask(ctx)
				if err == nil && !slices.ContainsFunc(replies, func(r overview.Reply) bool { return r.Err == nil }) {
					err = fmt.Errorf("no replica of the control plane answers: %s: %w", replies[0].Name, replies[0].Err)
				}
				if !watch && err != nil {
					return err
				}
				mesh := overview.Merge(replies, c.namespace)
				if now := fmt.Sprint(mesh.Steady(), err); now != last && ctx.Err() == nil {
					if watch && output == "" {
						startFrame(out, last == "")
					}
					if last = now; err != nil {
						fmt.Fprintln(command.ErrOrStderr(), "lameduck:", err)
					} else if err := output.print(out, mesh, func() { printStatus(out, mesh) }); err != nil {
						return err
					}
				}
				if !watch || !change.Sleep(ctx, 500*time.Millisecond, nil) {
					return nil
				}
			}
		},
	}
	c.addFlags(command)
	output.addFlag(command)
	command.Flags().StringSliceVar(&admins, "admin", nil, "outside Kubernetes, a control-plane replica's --admin address; give it once for each")
	command.Flags().BoolVarP(&watch, "watch", "w", false, "print it again whenever it changes")
	return command
}

func startFrame(out io.Writer, first bool) {
	if onTerminal() {
		fmt.Fprint(out, "\x1b[H\x1b[2J")
	} else if !first {
		fmt.Fprintln(out)
	}
	fmt.Fprintln(out, time.Now().Format(time.TimeOnly))
}

func askEach(names []string, ask func(i int, into *statusapi.ReplicaStatus) error) []overview.Reply {
	replies := make([]overview.Reply, len(names))
	var tasks sync.WaitGroup
	for i, name := range names {
		tasks.Go(func() { replies[i].Name, replies[i].Err = name, ask(i, &replies[i].ReplicaStatus) })
	}
	tasks.Wait()
	return replies
}

func askAdmins(ctx context.Context, given []string) ([]overview.Reply, error) {
	var addresses []string
	if err := settings.HostPorts(&addresses)(strings.Join(given, ",")); err != nil || len(addresses) == 0 {
		return nil, errors.New("--admin wants a host and a port, such as 127.0.0.1:15011")
	}
	return askEach(addresses, func(i int, into *statusapi.ReplicaStatus) error {
		return fetch(ctx, nil, addresses[i], "/status", into)
	}), nil
}

func (c *cluster) askReplicas(ctx context.Context) ([]overview.Reply, error) {
	pods, err := c.client.CoreV1().Pods(c.system).List(ctx, metav1.ListOptions{LabelSelector: chart.ControlPlaneSelector})
	if err != nil {
		return nil, err
	}
	if len(pods.Items) == 0 {
		return nil, fmt.Errorf("there is no control plane in the namespace %s; run `lameduck check`, or give --system-namespace", c.system)
	}
	var names []string
	for _, pod := range pods.Items {
		names = append(names, pod.Name)
	}
	return askEach(names, func(i int, into *statusapi.ReplicaStatus) error {
		return c.fetchFromPod(ctx, &pods.Items[i], chart.ControlPlaneAdminPort, "/status", into)
	}), nil
}

func printStatus(out io.Writer, mesh overview.Mesh) {
	var text bytes.Buffer
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	row := func(cells ...string) {
		for i, cell := range cells {
			if cells[i] = exitreport.Printable(cell); cell == "" {
				cells[i] = "-"
			}
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	row("SERVICE", "POD", "ADDRESS", "STATE", "ROUTED", "SIDECAR", "EJECTED BY")
	for _, service := range mesh.Services {
		if len(service.Endpoints) == 0 {
			row(service.Name, "", "", "no pods", "", "", "")
		}
		for _, e := range service.Endpoints {
			routed := map[bool]string{true: "yes", false: "no"}[e.Routed]
			if service.Untouched {
				routed = "by kube-proxy"
			}
			row(service.Name, e.Pod, e.Address.String(), string(e.State), routed, e.Sidecar, strings.Join(e.EjectedBy, ", "))
		}
	}
	fmt.Fprintln(table)
	row("REPLICA", "VERSION", "CALLERS", "WATCH AGE", "PROBLEM")
	for _, r := range mesh.Replicas {
		age := ""
		if r.WatchAge != nil {
			age = fmt.Sprintf("%.0fs", *r.WatchAge)
		}
		row(r.Name, r.Version, fmt.Sprint(r.Callers), age, r.Problem)
	}
	table.Flush()

	var versions []string
	for _, version := range slices.Sorted(maps.Keys(mesh.Sidecars)) {
		versions = append(versions, fmt.Sprintf("%d of %s", mesh.Sidecars[version], version))
	}
	list := func(items []string) string {
		if len(items) == 0 {
			return "none"
		}
		return exitreport.Printable(strings.Join(items, ", "))
	}
	fmt.Fprintf(out, "%s\nSidecars: %s\nCallers that are behind: %s\n", &text, list(versions), list(mesh.Behind))
}
