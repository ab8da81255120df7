package settings

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/pflag"
)

// helpWidth is the column at which --help wraps.
const helpWidth = 100

// Help is the error that Parse returns for --help.
type Help struct{ Text string }

func (h *Help) Error() string { return h.Text }

// Parse sets each setting from its flag, or else its environment variable, or else its default. It returns the
// arguments after "--". For --help the error is a *Help.
func (t Table) Parse(usage string, args []string, getenv func(string) string) ([]string, error) {
	t.Reset()
	flags := t.flagSet()
	err := flags.Parse(args)
	switch {
	case errors.Is(err, pflag.ErrHelp):
		text := fmt.Sprintf("%s\n\nFlags, each also a variable such as %s:\n%s",
			usage, t[0].Variable(), flags.FlagUsagesWrapped(helpWidth))
		return nil, &Help{Text: text}
	case err != nil:
		return nil, fmt.Errorf("%w (--help lists the flags)", err)
	case flags.NArg() > 0 && flags.ArgsLenAtDash() != 0:
		return nil, fmt.Errorf("unexpected argument %q; usage:\n%s", flags.Arg(0), usage)
	}
	for _, s := range t {
		text := getenv(s.Variable())
		if text == "" || flags.Changed(s.Name) {
			continue
		}
		if err := s.Set(text); err != nil {
			return nil, fmt.Errorf("%s=%q: %w", s.Variable(), text, err)
		}
	}
	return flags.Args(), nil
}

// ExitStatus prints the help or the error that Parse returned, and returns the status to exit with.
func ExitStatus(program string, err error) int {
	if help, ok := errors.AsType[*Help](err); ok {
		fmt.Print(help.Text)
		return 0
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", program, err)
	return 2
}

func (t Table) flagSet() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.Usage = func() {} // Parse returns the help instead of printing it
	for _, s := range t {
		value := flagValue{s}
		flags.Var(value, s.Name, s.Help)
		if value.isBool() {
			flags.Lookup(s.Name).NoOptDefVal = "true"
		}
	}
	return flags
}

// flagValue adapts a Setting to pflag.Value.
type flagValue struct{ setting Setting }

func (v flagValue) Set(text string) error { return v.setting.Set(text) }
func (v flagValue) String() string        { return v.setting.Default }

func (v flagValue) Type() string {
	if v.isBool() {
		return "bool"
	}
	return "VALUE"
}

// isBool reports whether the flag can be given with no value, as --insecure can.
func (v flagValue) isBool() bool { return v.setting.Default == "false" }
