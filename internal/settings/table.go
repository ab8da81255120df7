package settings

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
)

// AnnotationPrefix starts every annotation and label of lameduck's.
const AnnotationPrefix = "lameduck.dev/"

// Setting is one declaration.
type Setting struct {
	Name, Default, Help string
	// Set stores a value, or says what a right one looks like.
	Set func(text string) error
}

// Variable is the setting's name in the environment.
func (s Setting) Variable() string { return Variable(s.Name) }

// Annotation is the setting's name on a pod or a namespace.
func (s Setting) Annotation() string { return AnnotationPrefix + s.Name }

// Variable is the name in the environment for a flag's name.
func Variable(name string) string {
	return "LAMEDUCK_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// Table is a list of declarations.
type Table []Setting

// Reset gives every setting its default. Empty means that there is none.
func (t Table) Reset() {
	for _, s := range t {
		if s.Default == "" {
			continue
		}
		if err := s.Set(s.Default); err != nil {
			panic(fmt.Sprintf("the default of %s: %v", s.Name, err))
		}
	}
}

// Parse fills the table from its defaults, then the environment, then flags. It
// returns the arguments after "--". For --help the error is a *Help.
func (t Table) Parse(usage string, args []string, getenv func(string) string) ([]string, error) {
	t.Reset()
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.Usage = func() {}
	for _, s := range t {
		flags.Var(flagValue{s}, s.Name, s.Help)
		if s.isBool() {
			flags.Lookup(s.Name).NoOptDefVal = "true"
		}
	}
	switch err := flags.Parse(args); {
	case errors.Is(err, pflag.ErrHelp):
		return nil, &Help{usage + "\n\nFlags, each also a variable such as " + t[0].Variable() + ":\n" + flags.FlagUsagesWrapped(100)}
	case err != nil:
		return nil, fmt.Errorf("%w (--help lists the flags)", err)
	case flags.NArg() > 0 && flags.ArgsLenAtDash() != 0:
		return nil, fmt.Errorf("unexpected argument %q; usage:\n%s", flags.Arg(0), usage)
	}
	for _, s := range t {
		if text := getenv(s.Variable()); text != "" && !flags.Changed(s.Name) {
			if err := s.Set(text); err != nil {
				return nil, fmt.Errorf("%s=%q: %w", s.Variable(), text, err)
			}
		}
	}
	return flags.Args(), nil
}

// Help is the answer to --help.
type Help struct{ Text string }

func (h *Help) Error() string { return h.Text }

func (s Setting) isBool() bool { return s.Default == "false" }

type flagValue struct{ Setting }

func (v flagValue) Set(text string) error { return v.Setting.Set(text) }
func (v flagValue) String() string        { return v.Default }

func (v flagValue) Type() string {
	if v.isBool() {
		return "bool"
	}
	return "VALUE"
}
