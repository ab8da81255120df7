package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"sigs.k8s.io/yaml"

	"github.com/lameduck-mesh/lameduck/internal/settings"
)

// format is the value of -o. Empty is text for people.
type format string

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "FORMAT" }

func (f *format) Set(text string) error { return settings.Choice(f, "json", "yaml")(text) }

func (f *format) addFlag(command *cobra.Command) {
	command.Flags().VarP(f, "output", "o", "json or yaml")
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp))
}

func (f format) print(out io.Writer, value any, asText func()) error {
	switch f {
	case "json":
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	case "yaml":
		text, err := yaml.Marshal(value)
		fmt.Fprintf(out, "---\n%s", text)
		return err
	}
	asText()
	return nil
}

func onTerminal() bool {
	return term.IsTerminal(syscall.Stdout) && os.Getenv("TERM") != "dumb"
}

// The styles of text on a terminal.
const bold, red, green, yellow = 1, 31, 32, 33

func paint(style int, text string) string {
	if !onTerminal() || os.Getenv("NO_COLOR") != "" {
		return text
	}
	return fmt.Sprintf("\x1b[%dm%s\x1b[0m", style, text)
}
