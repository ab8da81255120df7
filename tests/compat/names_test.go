package compat_test

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lameduck-mesh/lameduck/controlplane"
	"github.com/lameduck-mesh/lameduck/internal/chart"
	"github.com/lameduck-mesh/lameduck/internal/exitreport"
	"github.com/lameduck-mesh/lameduck/internal/inject"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/settings"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	"github.com/lameduck-mesh/lameduck/sidecar"
)

// flagLine matches the start of a flag's line in --help: its shorthand, if it has one, and its name.
var flagLine = regexp.MustCompile(`(?m)^(?:  (-\w), |      )(--[\w-]+)`)

// flagsIn returns every name and shorthand in a help text. A shorthand is returned as "-n for --namespace".
func flagsIn(help []byte) []string {
	var flags []string
	for _, match := range flagLine.FindAllStringSubmatch(string(help), -1) {
		flags = append(flags, match[2])
		if match[1] != "" {
			flags = append(flags, match[1]+" for "+match[2])
		}
	}
	return flags
}

func TestEveryCommandStillHasItsFlags(t *testing.T) {
	for _, file := range releasedFiles(t, "help/*.txt") {
		words := strings.Split(strings.TrimSuffix(path.Base(file), ".txt"), "_")
		t.Run(strings.Join(words, " "), func(t *testing.T) {
			t.Parallel()
			help, err := program(t, words[0], append(words[1:], "--help")...).Output()
			check(t, err)
			if !strings.Contains(string(help), strings.Join(words, " ")) {
				t.Fatalf("this is not its help:\n%s", help)
			}
			want := flagsIn(released(t, file))
			if len(want) == 0 {
				t.Fatal("no flag was found in the release's help")
			}
			have := flagsIn(help)
			for _, flag := range want {
				if !slices.Contains(have, flag) {
					t.Errorf("%s is gone", flag)
				}
			}
		})
	}
}

// A default may change, but the old one must still be a valid value, so that a user can ask for it.
func TestEveryVariableAndAnnotationIsStillRead(t *testing.T) {
	type setting struct{ Name, Variable, Default string }
	release := decode[map[string][]setting](t, released(t, "settings.json"))
	for owner, table := range map[string]settings.Table{
		"sidecar":      sidecar.Flags(),
		"controlplane": controlplane.Flags(),
		"pod":          slices.Concat(new(settings.Settings).Table(), inject.Annotations()),
	} {
		if len(release[owner]) == 0 {
			t.Errorf("the release has no settings of the %s", owner)
		}
		for _, old := range release[owner] {
			i := slices.IndexFunc(table, func(s settings.Setting) bool {
				return s.Annotation() == old.Name || (s.Name == old.Name && s.Variable() == old.Variable)
			})
			if i < 0 {
				t.Errorf("the %s has lost %s %s", owner, old.Name, old.Variable)
			} else if old.Default != "" {
				check(t, table[i].Set(old.Default))
			}
		}
	}
}

func TestLabelsAnnotationsAndOtherNamesAreTheSame(t *testing.T) {
	// This annotation's constant is private to the control plane.
	hosts := regexp.MustCompile(`AnnotationPrefix \+ "hosts"|"lameduck\.dev/hosts"`)
	hostsAnnotation := ""
	if hosts.MatchString(source(t, "controlplane", "internal")) {
		hostsAnnotation = settings.AnnotationPrefix + "hosts"
	}
	expectKept(t, released(t, "names.json"), map[string]any{
		"injectLabel":      podspec.InjectLabel,
		"injectValues":     []any{podspec.InjectEnabled, podspec.InjectDisabled},
		"sidecarLabel":     podspec.SidecarLabel,
		"tokenAudience":    podspec.TokenAudience,
		"tokenDir":         podspec.TokenDir,
		"hostsAnnotation":  hostsAnnotation,
		"tlsAnnotation":    routing.TLSAnnotation,
		"tlsModes":         []any{routing.TLSOff, routing.TLSPermissive, routing.TLSStrict},
		"tlsUses":          []any{routing.TLSOptional, routing.TLSRequired},
		"acceptances":      []any{routing.AcceptsEither, routing.AcceptsForNow, routing.AcceptsOnlyTLS},
		"protocols":        []any{routing.Sniff, routing.HTTP, routing.TCP},
		"portTableType":    routing.PortTableType,
		"portTableName":    routing.PortTableName,
		"identity":         routing.Identity("shop", "web"),
		"whyPath":          statusapi.WhyPath,
		"states":           []any{statusapi.Serving, statusapi.Draining, statusapi.Released, statusapi.NotReady},
		"controlPlaneHost": chart.ControlPlaneHost(chart.SystemNamespace),
		"caSecret":         chart.CASecret,
		"eventReasons": []any{
			exitreport.ReasonDrained, exitreport.ReasonCutOff,
			exitreport.ReasonSIGTERMIgnored, exitreport.ReasonNotInjected,
		},
	})
}

func TestEveryMetricStillExists(t *testing.T) {
	code := source(t, "sidecar", "controlplane", "internal")
	for _, name := range strings.Fields(string(released(t, "metrics.txt"))) {
		if !strings.Contains(code, `"`+name+`"`) {
			t.Errorf("%s is gone", name)
		}
	}
}
