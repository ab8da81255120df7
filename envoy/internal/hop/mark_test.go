package hop

import (
	"regexp"
	"strings"
	"testing"

	"github.com/lameduck-mesh/lameduck/envoy"
)

// matchesWhole matches as Envoy does, which is also with RE2.
func matchesWhole(expression, text string) bool {
	return regexp.MustCompile(`^(?:` + expression + `)$`).MatchString(text)
}

func TestAMarkSaysWhetherTheClientsConnectionIsNew(t *testing.T) {
	for mark, want := range map[string]bool{
		"pod HTTP/1.1 0 SECRET":   true,
		"pod ~ HTTP/1.0 0 SECRET": true,
		"pod HTTP/1.0 99 SECRET":  true,
		"pod HTTP/1.1 100 SECRET": false,
		"pod HTTP/1.1 - SECRET":   false,
		"pod ~ HTTP/1.1 - SECRET": false,
		"pod HTTP/2 0 SECRET":     false,
		"pod SECRET":              false,
	} {
		if got := matchesWhole(markOfNewConnection, mark); got != want {
			t.Errorf("%q: got %t", mark, got)
		}
	}
}

// Otherwise a POST that the app has seen would be sent again, and a GET replayed more than once.
func TestAnUnansweredEchoCannotPassForUndelivered(t *testing.T) {
	c := Builder{envoy.Config{Secret: "SECRET"}}
	undelivered := c.Undelivered().GetStringMatch().GetSuffix()
	unanswered := c.Unanswered().GetStringMatch().GetSuffix()
	const mark = "pod 1 0 0 HTTP/1.1 0 SECRET"
	if !strings.HasSuffix(mark, undelivered) || strings.HasSuffix(mark, unanswered) {
		t.Error("a plain echo must be undelivered, and only that")
	}
	for _, echo := range []string{UnansweredEcho(mark), UnansweredEcho(c.Secret)} {
		if strings.HasSuffix(echo, undelivered) || !strings.HasSuffix(echo, unanswered) || len(echo) < 1000 {
			t.Errorf("want it unanswered only, and four digits long: %q", echo)
		}
	}
}
