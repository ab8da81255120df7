package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lameduck-mesh/lameduck/internal/cli/why"
)

func whyCommand() *cobra.Command {
	var flags clusterFlags
	var output format
	command := &cobra.Command{
		Use:     "why POD|HOOK_ADDR",
		Short:   "Say what a leaving pod is waiting for, or how it ended",
		Example: "  lameduck why -n shop web-7d9f8c6b5-x2x4q\n  lameduck why 127.0.0.1:8022",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("give one pod's name, or outside Kubernetes its hook's address, " +
					"such as 127.0.0.1:8022")
			}
			return nil
		},
		ValidArgsFunction: flags.completeFrom(podNames),
		RunE: func(command *cobra.Command, args []string) error {
			facts, err := gatherFacts(command.Context(), &flags, args[0])
			if err != nil {
				return err
			}
			return write(command.OutOrStdout(), output, why.Explain(facts, time.Now()), printAnswer)
		},
	}
	flags.addTo(command)
	output.addTo(command)
	return command
}

// gatherFacts finds out about target, which is a hook's address if it has a colon, and otherwise a pod's name.
func gatherFacts(ctx context.Context, flags *clusterFlags, target string) (why.Facts, error) {
	if strings.Contains(target, ":") {
		return factsFromHook(ctx, target)
	}
	c, err := flags.connect()
	if err != nil {
		return why.Facts{}, err
	}
	return c.factsOfPod(ctx, target)
}

func printAnswer(out io.Writer, answer why.Answer) {
	fmt.Fprintln(out, answer.Summary)
	for _, cause := range answer.Causes {
		fmt.Fprintf(out, "\n%s\n", styled(out, bold, cause.Text))
		for _, item := range cause.Items {
			fmt.Fprintln(out, "  -", item)
		}
		fmt.Fprintln(out, styled(out, green, "Fix:"), cause.Fix)
	}
	if answer.Exit != nil {
		fmt.Fprintf(out, "\n%s\n", answer.Exit.Summary())
	}
}
