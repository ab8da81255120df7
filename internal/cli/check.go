package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/lameduck-mesh/lameduck/internal/cli/check"
)

func checkCommand() *cobra.Command {
	var flags clusterFlags
	var output format
	command := &cobra.Command{
		Use:   "check",
		Short: "Check the cluster, the install and the workloads; the exit status is 1 if there is an error",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			c, err := flags.connect()
			if err != nil {
				return err
			}
			report := check.Run(command.Context(), c.client, c.systemNamespace, c.namespace)
			if err := write(command.OutOrStdout(), output, report, printReport); err != nil {
				return err
			}
			if report.Errors > 0 {
				return fmt.Errorf("errors found: %d", report.Errors)
			}
			return nil
		},
	}
	flags.addTo(command)
	output.addTo(command)
	return command
}

func printReport(out io.Writer, report check.Report) {
	styles := map[check.Level]style{check.OK: green, check.Warning: yellow, check.Error: red}
	for _, finding := range report.Findings {
		level := styled(out, styles[finding.Level], fmt.Sprintf("%-7s", finding.Level))
		fmt.Fprintf(out, "%s %s: %s\n", level, finding.Subject, finding.Text)
		if finding.Fix != "" {
			fmt.Fprintln(out, "        Fix:", finding.Fix)
		}
	}
}
