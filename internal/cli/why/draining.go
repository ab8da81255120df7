package why

import (
	"fmt"

	"k8s.io/utils/ptr"

	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/exitreport"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
)

// shown is how many exchanges are listed.
const shown = 10

func whileDraining(s *statusapi.Why, inKubernetes bool) []Cause {
	named := func(name string) string { return setting(inKubernetes, name) }
	one := func(name, text, fix string, items ...string) []Cause { return []Cause{{name, text, items, fix}} }
	switch drain.Cause(s.Drain.WaitingFor) {
	case drain.Requests:
		n := ptr.Deref(s.Requests, 0)
		return one("requests", "It is waiting for the app to answer "+count(n, "request")+".",
			"Let them finish, or find out why the app is slow. If a path never ends by design, as a watch or a long poll, list it in "+named("stream-paths")+".",
			exchanges(s, false, n)...)
	case drain.Streams:
		n := ptr.Deref(s.Streams, 0)
		return one("streams", fmt.Sprintf("It is waiting up to %.0f s more for %s to end.", s.Left, count(n, "stream")),
			"Have the clients reconnect, or shorten "+named("stream-wait")+" so that the app gets SIGTERM and closes them sooner.",
			exchanges(s, true, n)...)
	case drain.Replacement:
		return one("replacement", fmt.Sprintf("It is the last pod of its Service, and keeps serving for up to %.0f s more until a replacement is ready.", s.Left),
			"See with `kubectl get pods` why the new pod is not ready. With two replicas or more there is no such wait.")
	case drain.MinDrain:
		return one("min-drain", fmt.Sprintf("It is waiting out its least drain time, for %.0f s more.", s.Left),
			"If no slow load balancer dials this pod, shorten "+named("min-drain")+".")
	case drain.UnknownCount:
		return one("unknown-count", "Its proxy is not saying how many requests are in flight, and that is never taken for none.",
			"This passes in seconds on a pod that has just started. If it lasts, read the sidecar's log, and lift any CPU limit on it.")
	case drain.QuietPeriod:
		return whyQuiet(s, inKubernetes)
	default:
		return one("settling", "Nothing is in flight, and it is making sure that no request is on its way.", "None is needed: it is about to be released.")
	}
}

func exchanges(s *statusapi.Why, streams bool, total int64) (items []string) {
	for _, e := range s.Open {
		if e.Stream == streams && len(items) < shown {
			items = append(items, e.String())
		}
	}
	if more := total - int64(len(items)); more > 0 {
		items = append(items, count(more, "newer one"))
	}
	if s.PathsHidden {
		items = append(items, "paths are shown only to someone who may port-forward to the pod, or is on its host")
	}
	return items
}

// whyQuiet lists each thing that keeps the pod from the shorter waits.
func whyQuiet(s *statusapi.Why, inKubernetes bool) (causes []Cause) {
	wait := fmt.Sprintf(" So it waits until nothing has arrived for the quiet period: %.0f s more.", s.Left)
	shorten := "shorten " + setting(inKubernetes, "quiet-period")
	switch {
	case len(s.Unreachable) > 0 || s.Replicas == 0:
		fix := "Start the control plane, and give each replica's address with --controlplane."
		if inKubernetes {
			fix = "Run `lameduck check`, and see that no NetworkPolicy keeps this pod from the control plane's port 15010."
		}
		causes = append(causes, Cause{"control-plane", "It cannot reach the control plane, which would say when its callers have dropped it." + wait, printable(s.Unreachable), fix})
	case len(s.Drain.Behind) > 0:
		causes = append(causes, Cause{
			"caller", "A caller has not acknowledged that this pod is leaving, and may still send to it." + wait, printable(s.Drain.Behind),
			"Read the log of that caller's sidecar: it may be starting, short of CPU or cut off. One that stays silent is dropped after the control plane's --ack-timeout.",
		})
	}
	switch {
	case s.MeshOnly:
	case s.SawOutside:
		var sources []string
		for _, source := range s.Outside {
			sources = append(sources, fmt.Sprintf("%s, last seen %.0f s ago", exitreport.Printable(source.Address), source.Seconds))
		}
		causes = append(causes, Cause{
			"outside", "It has had traffic from outside the mesh, and nothing says when such callers stop." + wait, sources,
			"Give those callers a sidecar, or " + shorten + ". If they are health checks, add their User-Agent to " + setting(inKubernetes, "probe-agents") + ".",
		})
	case s.Exposed:
		causes = append(causes, Cause{
			"exposed", "It is behind a NodePort or LoadBalancer Service, whose callers may not know yet that it is leaving." + wait, nil,
			"Send that traffic through lameduck's gateway, or " + shorten + " to what the load balancer needs.",
		})
	case s.Unsure:
		causes = append(causes, Cause{
			"stale-watch", "The control plane's view of the cluster is out of date, and cannot rule out callers from outside the mesh." + wait, nil,
			"Run `lameduck status`, which names the replica and its problem. It mends itself once the API server answers.",
		})
	}
	if len(causes) == 0 {
		causes = append(causes, Cause{
			"quiet-period", "It cannot rule out callers from outside the mesh, as after a restart of its proxy." + wait, nil,
			"If only the mesh calls it, set " + setting(inKubernetes, "callers") + " to mesh.",
		})
	}
	return causes
}
