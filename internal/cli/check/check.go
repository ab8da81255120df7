// Package check is `lameduck check`: it finds problems in a cluster, before or after an install. It changes nothing
// in the cluster.
package check

import (
	"context"

	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
)

// checker is the state of one run.
type checker struct {
	client          kubernetes.Interface
	systemNamespace string
	report          Report
}

// Run checks the cluster, the install in systemNamespace, and the workloads in namespace, or in all if that is empty.
func Run(ctx context.Context, client kubernetes.Interface, systemNamespace, namespace string) Report {
	c := &checker{client: client, systemNamespace: systemNamespace}
	reachable := c.checkVersion()
	if reachable {
		c.checkInstall(ctx)
		c.checkWorkloads(ctx, namespace)
	}
	return c.report
}

// checkVersion checks that Kubernetes is new enough, and reports whether it answered at all.
func (c *checker) checkVersion() (reachable bool) {
	r := c.report.about("version", "Kubernetes")
	info, err := c.client.Discovery().ServerVersion()
	if err != nil {
		r.failf("%v", err).fix("See that `kubectl version` works with the same --context.")
		return false
	}
	have, err := version.ParseGeneric(info.GitVersion)
	switch {
	case err != nil:
		r.notChecked(err)
	case have.LessThan(version.MajorMinor(1, 29)):
		r.failf("%s has no native sidecars", info.GitVersion).fix("Upgrade to 1.29 or later.")
	case have.LessThan(version.MajorMinor(1, 33)):
		r.warnf("%s does not publish its range of ClusterIPs", info.GitVersion).fix("Set the chart's serviceCIDRs.")
	default:
		r.okf("%s", info.GitVersion)
	}
	return true
}
