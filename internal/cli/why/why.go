// Package why turns what is known of a pod into what it is waiting for, and the
// fix. It is a pure function, and imports only Kubernetes' types and packages drain and wire.
package why

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-mesh/lameduck/internal/exitreport"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
)

// Facts are what could be found out. Any pointer may be nil.
type Facts struct {
	Name string
	// Pod is nil outside Kubernetes, and for one that has gone.
	Pod          *corev1.Pod
	Sidecar      *statusapi.Why
	SidecarError string
	// Exit is from the pod's Event.
	Exit *exitreport.Exit
}

// Answer is what `lameduck why` prints. Its sentences are safe for a terminal.
type Answer struct {
	Pod string `json:"pod"`
	// State is serving, draining, released, terminating, gone or unknown.
	State   string           `json:"state"`
	Summary string           `json:"summary"`
	Causes  []Cause          `json:"causes"`
	Exit    *exitreport.Exit `json:"exit,omitempty"`
}

// Cause is one thing that the pod is waiting for.
type Cause struct {
	Name  string   `json:"name"`
	Text  string   `json:"text"`
	Items []string `json:"items,omitempty"`
	Fix   string   `json:"fix"`
}

// Explain names only what the pod is waiting for now.
func Explain(f Facts, now time.Time) Answer {
	a := Answer{Pod: f.Name, Causes: []Cause{}, Exit: f.Exit}
	say := func(state statusapi.State, format string, args ...any) {
		a.State, a.Summary = string(state), exitreport.Printable(f.Name)+" "+fmt.Sprintf(format, args...)
	}
	deleted, s := f.Pod != nil && f.Pod.DeletionTimestamp != nil, f.Sidecar
	switch {
	case f.Pod == nil && (s == nil || f.Exit != nil):
		say("gone", "has gone.")
	case s != nil && s.Drain != nil && s.State == statusapi.Draining:
		say(statusapi.Draining, "has been draining for %.0f s. Its app gets SIGTERM when that is over, in %.0f s at the latest.",
			s.Drain.Seconds, max(s.Drain.Deadline-s.Drain.Seconds, 0))
		a.Causes, a.Exit = append(a.Causes, whileDraining(s, f.Pod != nil)...), nil
	case s != nil && s.Exit != nil:
		if s.Exit.Reason == exitreport.AppExited {
			say(statusapi.Released, "did not finish its drain: its app exited before the release.")
		} else {
			say(statusapi.Released, "has finished its drain.")
		}
		a.Causes, a.Exit = append(a.Causes, afterRelease(s, f.Pod)...), s.Exit
	case deleted:
		say("terminating", "was deleted %.0f s ago.", now.Sub(deletedAt(f.Pod)).Seconds())
		a.Causes = append(a.Causes, whileTerminating(f, now)...)
	case s != nil:
		say(statusapi.Serving, "is serving, and is not leaving.")
	case f.SidecarError != "":
		say("unknown", "is not being deleted. Its sidecar could not be asked: %s", exitreport.Printable(f.SidecarError))
	default:
		say(statusapi.Serving, "is not being deleted.")
	}
	return a
}

// setting names one as its owner would write it.
func setting(inKubernetes bool, name string) string {
	if inKubernetes {
		return "the annotation lameduck.dev/" + name
	}
	return "--" + name
}

func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func printable(texts []string) (safe []string) {
	for _, text := range texts {
		safe = append(safe, exitreport.Printable(text))
	}
	return safe
}
