package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lameduck-mesh/lameduck/internal/cli/check"
)

func checkCommand() *cobra.Command {
	var c cluster
	var output format
	command := &cobra.Command{
		Use: "check", Short: "Check the cluster, the install and the workloads; the exit status is 1 if there is an error", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := c.connect(); err != nil {
				return err
			}
			report, out := check.Run(command.Context(), c.client, c.system, c.namespace), command.OutOrStdout()
			err := output.print(out, report, func() {
				styles := map[check.Level]int{check.OK: green, check.Warning: yellow, check.Error: red}
				for _, f := range report.Findings {
					fmt.Fprintf(out, "%s %s: %s\n", paint(styles[f.Level], fmt.Sprintf("%-7s", f.Level)), f.Subject, f.Text)
					if f.Fix != "" {
						fmt.Fprintln(out, "        Fix:", f.Fix)
					}
				}
			})
			if err == nil && report.Errors > 0 {
				return fmt.Errorf("errors found: %d", report.Errors)
			}
			return err
		},
	}
	c.addFlags(command)
	output.addFlag(command)
	return command
}
