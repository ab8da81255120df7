package settings_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/settings"
)

func noVariables(string) string { return "" }

func TestAFlagBeatsAVariableWhichBeatsTheDefault(t *testing.T) {
	environment := map[string]string{
		"LAMEDUCK_QUIET_PERIOD": "5s",
		"LAMEDUCK_GUARD":        "nonsense",
		"LAMEDUCK_PROBE_AGENTS": ",",
	}
	getenv := func(name string) string { return environment[name] }
	var s settings.Settings
	rest, err := s.Table().Parse("", []string{"--guard", "1s", "--", "app", "--guard"}, getenv)
	if err != nil || !slices.Equal(rest, []string{"app", "--guard"}) {
		t.Fatalf("got %q, %v", rest, err)
	}
	p := s.Policy
	if p.Guard != time.Second || p.QuietPeriod != 5*time.Second || p.Settle != 50*time.Millisecond {
		t.Errorf("got %+v", p)
	}
	if len(s.Rules.ProbeAgents) != 0 {
		t.Errorf("a lone comma gave %q", s.Rules.ProbeAgents)
	}
	_, err = s.Table().Parse("", nil, getenv)
	if err == nil || !strings.Contains(err.Error(), `LAMEDUCK_GUARD="nonsense"`) {
		t.Errorf("got %v", err)
	}
}

func TestWrongArguments(t *testing.T) {
	for args, want := range map[string]string{
		"--grd 1s":    "--help lists the flags",
		"--guard 1":   "such as 30s",
		"app":         `unexpected argument "app"`,
		"app -- more": `unexpected argument "app"`,
	} {
		_, err := new(settings.Settings).Table().Parse("", strings.Fields(args), noVariables)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", args, err, want)
		}
	}
}

func TestHelpHasTheUsageTheFlagsAndTheirDefaults(t *testing.T) {
	_, err := new(settings.Settings).Table().Parse("Usage: x", []string{"--help"}, noVariables)
	help, ok := errors.AsType[*settings.Help](err)
	if !ok {
		t.Fatalf("got %v", err)
	}
	for _, want := range []string{"Usage: x", "LAMEDUCK_QUIET_PERIOD", "--settle VALUE", "50ms"} {
		if !strings.Contains(help.Text, want) {
			t.Errorf("the help lacks %q", want)
		}
	}
}

func TestASettingThatIsFalseByDefaultNeedsNoValue(t *testing.T) {
	var insecure bool
	table := settings.Table{{Name: "insecure", Default: "false", Set: settings.Bool(&insecure)}}
	if _, err := table.Parse("", []string{"--insecure"}, noVariables); err != nil || !insecure {
		t.Errorf("got %t, %v", insecure, err)
	}
}
