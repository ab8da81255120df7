// Package cli is the lameduck command. It may import anything but the sidecar.
package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/lameduck-mesh/lameduck/internal/cli/demo"
	"github.com/lameduck-mesh/lameduck/internal/version"
)

// Main is lameduck, also under the names by which kubectl finds a plugin and its completion. It returns the exit status.
func Main(program string, args []string) int {
	root := &cobra.Command{
		Use: "lameduck", Short: "A small Envoy mesh in which a pod can go away and no request is lost",
		SilenceUsage: true, SilenceErrors: true, Version: version.Number,
	}
	switch filepath.Base(program) {
	case "kubectl-lameduck":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl lameduck"}
	case "kubectl_complete-lameduck":
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	root.SetArgs(args)
	root.AddCommand(whyCommand(), statusCommand(), checkCommand(), demoCommand(), demoAppCommand(), injectCommand(), versionCommand())
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "lameduck:", err)
		return 1
	}
	return 0
}

func interruptible(command *cobra.Command) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(command.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(command *cobra.Command, _ []string) { fmt.Fprintln(command.OutOrStdout(), version.Number) },
	}
}

func demoCommand() *cobra.Command {
	var envoy string
	command := &cobra.Command{
		Use: "demo", Short: "Roll three pods under load on this machine, without lameduck and with it", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx, stop := interruptible(command)
			defer stop()
			return demo.Run(ctx, command.OutOrStdout(), onTerminal(), envoy)
		},
	}
	command.Flags().StringVar(&envoy, "envoy", "", "the Envoy program (by default LAMEDUCK_ENVOY, then beside this one, then on PATH)")
	return command
}

func demoAppCommand() *cobra.Command {
	return &cobra.Command{
		Use: demo.AppCommand, Hidden: true, Args: cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, args []string) error { return demo.App(args[0], args[1]) },
	}
}
