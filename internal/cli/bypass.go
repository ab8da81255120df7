package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
)

// maxDirectOrders is how many pods are told at once.
const maxDirectOrders = 16

// bypassScope is a pod, or with no pod a namespace, or with neither the cluster.
type bypassScope struct{ namespace, pod string }

func bypassCommand() *cobra.Command {
	var flags clusterFlags
	var direct bool
	command := &cobra.Command{
		Use:   "bypass on|off POD|namespace/NAME|cluster",
		Short: "Turn the mesh off for running pods, or on again",
		Example: "  lameduck bypass on -n shop web-7d9f8c6b5-x2x4q\n  lameduck bypass off namespace/shop\n" +
			"  lameduck bypass on cluster --direct",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 || args[0] != "on" && args[0] != "off" {
				return errors.New("give on or off, and then a pod's name, namespace/NAME or cluster")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			c, err := flags.connect()
			if err != nil {
				return err
			}
			return c.bypass(command.Context(), command.OutOrStdout(), args[1], args[0] == "on", direct)
		},
	}
	flags.addTo(command)
	command.Flags().BoolVar(&direct, "direct", false, "also tell each pod itself, for when the control plane is down")
	return command
}

func (c *cluster) bypass(ctx context.Context, out io.Writer, target string, on, direct bool) error {
	scope, err := c.bypassScope(ctx, target)
	if err != nil {
		return err
	}
	if err := c.annotateBypass(ctx, scope, on); err != nil {
		return err
	}
	selector := metav1.ListOptions{LabelSelector: podspec.SidecarLabel, FieldSelector: "status.phase=Running"}
	if scope.pod != "" {
		selector.FieldSelector += "," + fields.OneTermEqualSelector("metadata.name", scope.pod).String()
	}
	pods, err := c.client.CoreV1().Pods(scope.namespace).List(ctx, selector)
	if err != nil {
		return fmt.Errorf("the annotation is written, but its pods cannot be listed: %w", err)
	}
	wanted := c.wantedBypass(ctx, pods.Items)
	count := 0
	for _, isOn := range wanted {
		if isOn {
			count++
		}
	}
	fmt.Fprintf(out, "Bypass is asked of %d of the %d pods there. The change takes a few seconds, and applies to new "+
		"connections. `lameduck status` lists the pods for which bypass is in effect.\n", count, len(wanted))
	if !on && count > 0 {
		fmt.Fprintf(out, "They, their namespace or %s still have %s.\n", c.systemNamespace, podspec.BypassAnnotation)
	}
	if !direct {
		return nil
	}
	return c.orderBypass(ctx, pods.Items, wanted)
}

func (c *cluster) bypassScope(ctx context.Context, target string) (bypassScope, error) {
	if target == "cluster" {
		return bypassScope{}, nil
	}
	switch kind, name, _ := strings.Cut(podName(target), "/"); {
	case name == c.systemNamespace:
		return bypassScope{}, fmt.Errorf("the annotation of %s stands for every namespace; say cluster", name)
	case name != "" && (kind == "namespace" || kind == "namespaces" || kind == "ns"):
		return bypassScope{namespace: name}, nil
	case name != "":
		return bypassScope{}, errors.New("bypass is for a pod, namespace/NAME or cluster")
	}
	pod, err := c.meshedPod(ctx, target)
	if err != nil {
		return bypassScope{}, err
	}
	return bypassScope{pod.Namespace, pod.Name}, nil
}

func (c *cluster) annotateBypass(ctx context.Context, scope bypassScope, on bool) (err error) {
	value := "null"
	if on {
		value = `"true"`
	}
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %s}}}`, podspec.BypassAnnotation, value)
	core := c.client.CoreV1()
	switch {
	case scope.pod != "":
		_, err = core.Pods(scope.namespace).Patch(ctx, scope.pod, types.MergePatchType, patch, metav1.PatchOptions{})
	case scope.namespace != "":
		_, err = core.Namespaces().Patch(ctx, scope.namespace, types.MergePatchType, patch, metav1.PatchOptions{})
	default:
		_, err = core.Namespaces().Patch(ctx, c.systemNamespace, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return err
}

// wantedBypass says for each pod what the control plane would. A namespace that cannot be read asks for nothing.
func (c *cluster) wantedBypass(ctx context.Context, pods []corev1.Pod) []bool {
	known := map[string]bool{}
	bypasses := func(name string) bool {
		if _, ok := known[name]; !ok {
			namespace, err := c.client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
			known[name] = err == nil && podspec.Bypasses(namespace.Annotations)
		}
		return known[name]
	}
	var wanted []bool
	for _, pod := range pods {
		byNamespace := bypasses(pod.Namespace) || bypasses(c.systemNamespace)
		wanted = append(wanted, byNamespace || podspec.Bypasses(pod.Annotations))
	}
	return wanted
}

// orderBypass tells every pod, also if some fail.
func (c *cluster) orderBypass(ctx context.Context, pods []corev1.Pod, wanted []bool) error {
	failures := make([]error, len(pods))
	var orders errgroup.Group
	orders.SetLimit(maxDirectOrders)
	for i, pod := range pods {
		path := statusapi.BypassPath + "off"
		if wanted[i] {
			path = statusapi.BypassPath + "on"
		}
		orders.Go(func() error {
			var bypassed bool
			err := c.orderPod(ctx, &pod, path, &bypassed)
			if err == nil && bypassed != wanted[i] {
				err = errors.New("a strict pod or a gateway is never bypassed")
			}
			if err != nil {
				failures[i] = fmt.Errorf("%s/%s: %w", pod.Namespace, pod.Name, err)
			}
			return nil
		})
	}
	_ = orders.Wait() // the errors are in failures
	return errors.Join(failures...)
}
