// Package check finds what will hurt in a cluster, before or after an install. It
// changes nothing there. It imports client-go, the injector, and packages ca, kube and wire.
package check

import (
	"context"
	"fmt"
	"strings"
	"unicode"

	"k8s.io/client-go/kubernetes"
)

// Level is how bad a finding is.
type Level string

// The levels.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Error   Level = "error"
)

// Finding is the result of one check on one subject.
type Finding struct {
	Level   Level  `json:"level"`
	Check   string `json:"check"`
	Subject string `json:"subject"`
	Text    string `json:"text"`
	Fix     string `json:"fix,omitempty"`
}

// Report is what `lameduck check` prints.
type Report struct {
	Installed bool      `json:"installed"`
	Errors    int       `json:"errors"`
	Findings  []Finding `json:"findings"`
}

type checker struct {
	Report
	client kubernetes.Interface
	system string
}

// Run checks the cluster, the install in the namespace system, and the workloads in a namespace, or with "" in all.
func Run(ctx context.Context, client kubernetes.Interface, system, namespace string) Report {
	c := &checker{client: client, system: system}
	if c.version() {
		c.install(ctx)
		c.workloads(ctx, namespace)
	}
	return c.Report
}

// topic is a check on a subject.
type topic struct {
	*Report
	check, subject string
}

func (c *checker) about(check, subject string) topic { return topic{&c.Report, check, subject} }

func (t topic) add(level Level, fix, format string, args ...any) {
	text := strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, fmt.Sprintf(format, args...))
	if t.Findings = append(t.Findings, Finding{level, t.check, t.subject, text, fix}); level == Error {
		t.Errors++
	}
}

// unread reports an error in reading, so that what was not checked never passes for good.
func (t topic) unread(err error) bool {
	if err != nil {
		t.add(Warning, "Run it as a user who may read that.", "not checked: %v", err)
	}
	return err != nil
}
