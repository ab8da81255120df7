package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/lameduck-mesh/lameduck/internal/cli/why"
	"github.com/lameduck-mesh/lameduck/internal/exitreport"
	"github.com/lameduck-mesh/lameduck/internal/inject"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
)

func whyCommand() *cobra.Command {
	var c cluster
	var output format
	command := &cobra.Command{
		Use: "why POD|HOOK_ADDR", Short: "Say what a leaving pod is waiting for, or how it ended",
		Example: "  lameduck why -n shop web-7d9f8c6b5-x2x4q\n  lameduck why 127.0.0.1:8022",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("give one pod's name, or outside Kubernetes its hook's address, such as 127.0.0.1:8022")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			gather := c.factsOfPod
			if strings.Contains(args[0], ":") {
				gather = factsAtHook
			}
			facts, err := gather(command.Context(), args[0])
			if err != nil {
				return err
			}
			answer := why.Explain(facts, time.Now())
			return output.print(command.OutOrStdout(), answer, func() { printAnswer(command.OutOrStdout(), answer) })
		},
		ValidArgsFunction: c.complete(func(ctx context.Context) (names []string) {
			if list, err := c.client.CoreV1().Pods(c.namespace).List(ctx, metav1.ListOptions{}); err == nil {
				for _, item := range list.Items {
					names = append(names, item.Name)
				}
			}
			return names
		}),
	}
	c.addFlags(command)
	output.addFlag(command)
	return command
}

func factsAtHook(ctx context.Context, address string) (why.Facts, error) {
	if address = strings.TrimSuffix(strings.TrimPrefix(address, "http://"), "/"); strings.HasPrefix(address, ":") {
		address = "127.0.0.1" + address
	}
	facts := why.Facts{Name: address, Sidecar: &statusapi.Why{}}
	if err := fetch(ctx, nil, address, statusapi.WhyPath, facts.Sidecar); err != nil {
		return facts, fmt.Errorf("asking the sidecar whose --hook is %s: %w; if it has ended, the line msg=exit in its log says how", address, err)
	}
	return facts, nil
}

func (c *cluster) factsOfPod(ctx context.Context, name string) (facts why.Facts, err error) {
	if err := c.connect(); err != nil {
		return facts, err
	}
	for _, kind := range []string{"pod/", "pods/", "po/"} {
		name = strings.TrimPrefix(name, kind)
	}
	if facts.Pod, err = c.findPod(ctx, name); err != nil {
		return facts, err
	}
	if facts.Pod != nil && inject.HasSidecar(facts.Pod) && facts.Pod.Status.Phase == corev1.PodRunning {
		facts.Sidecar = &statusapi.Why{}
		if err := c.fetchFromPod(ctx, facts.Pod, podspec.HookPort, statusapi.WhyPath, facts.Sidecar); err != nil {
			facts.Sidecar, facts.SidecarError = nil, err.Error()
		}
		// That took a moment, in which the pod may have gone.
		if facts.Pod, err = c.findPod(ctx, name); err != nil {
			return facts, err
		}
	}
	namespace, exit, err := c.lastExit(ctx, name, facts.Pod)
	switch {
	case facts.Pod != nil:
		namespace = facts.Pod.Namespace
	case err != nil:
		return facts, fmt.Errorf("the pod %s has gone, and its Events cannot be read: %w", name, err)
	case exit == nil:
		where := "the namespace " + c.namespace + " (see -n and -A)"
		if c.everywhere {
			where = "any namespace"
		}
		return facts, fmt.Errorf("there is no pod %s in %s, and no Event of its drain; Kubernetes keeps Events for an hour", name, where)
	}
	facts.Name, facts.Exit = namespace+"/"+name, exit
	return facts, nil
}

// findPod is nil for one that does not exist.
func (c *cluster) findPod(ctx context.Context, name string) (*corev1.Pod, error) {
	pods := c.client.CoreV1().Pods(c.namespace)
	if !c.everywhere {
		pod, err := pods.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil, nil
		}
		return pod, err
	}
	list, err := pods.List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()})
	switch {
	case err != nil || len(list.Items) == 0:
		return nil, err
	case len(list.Items) > 1:
		return nil, fmt.Errorf("several namespaces have a pod %s; choose one, such as -n %s", name, list.Items[0].Namespace)
	}
	return &list.Items[0], nil
}

// lastExit reads the latest drain's Event: of the pod if it exists, and otherwise of any that had its name.
func (c *cluster) lastExit(ctx context.Context, name string, pod *corev1.Pod) (namespace string, last *exitreport.Exit, err error) {
	about := fields.Set{"involvedObject.kind": "Pod", "involvedObject.name": name}
	if pod != nil {
		about["involvedObject.uid"] = string(pod.UID)
	}
	events, err := c.client.CoreV1().Events(c.namespace).List(ctx, metav1.ListOptions{FieldSelector: about.AsSelector().String()})
	if err != nil {
		return "", nil, err
	}
	for _, event := range events.Items {
		var exit exitreport.Exit
		if slices.Contains([]string{exitreport.ReasonDrained, exitreport.ReasonCutOff}, event.Reason) &&
			json.Unmarshal([]byte(event.Annotations[exitreport.Annotation]), &exit) == nil && (last == nil || exit.Hook.After(last.Hook)) {
			namespace, last = event.Namespace, &exit
		}
	}
	return namespace, last, nil
}

func printAnswer(out io.Writer, answer why.Answer) {
	fmt.Fprintln(out, answer.Summary)
	for _, cause := range answer.Causes {
		fmt.Fprintf(out, "\n%s\n", paint(bold, cause.Text))
		for _, item := range cause.Items {
			fmt.Fprintln(out, "  -", item)
		}
		fmt.Fprintln(out, paint(green, "Fix:"), cause.Fix)
	}
	if answer.Exit != nil {
		fmt.Fprintf(out, "\n%s\n", answer.Exit.Summary())
	}
}
