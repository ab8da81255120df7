package settings_test

import (
	"strings"
	"testing"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/settings"
)

func TestAFlagBeatsAVariableWhichBeatsTheDefault(t *testing.T) {
	var s settings.Settings
	environment := map[string]string{"LAMEDUCK_QUIET_PERIOD": "5s", "LAMEDUCK_GUARD": "nonsense", "LAMEDUCK_PROBE_AGENTS": ","}
	rest, err := s.Table().Parse("", []string{"--guard", "1s", "--", "app", "--guard"}, func(name string) string { return environment[name] })
	p := s.Policy
	if err != nil || p.Guard != time.Second || p.QuietPeriod != 5*time.Second || p.Settle != 50*time.Millisecond || len(s.Rules.ProbeAgents) != 0 || len(rest) != 2 {
		t.Errorf("got %+v, %v, %v", s, rest, err)
	}
	if _, err := s.Table().Parse("", nil, func(name string) string { return environment[name] }); err == nil || !strings.Contains(err.Error(), `LAMEDUCK_GUARD="nonsense"`) {
		t.Errorf("got %v", err)
	}
}
