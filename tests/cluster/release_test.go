//go:build cluster

package cluster_test

import (
	"io"
	"regexp"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// release is how a drain ended, by the sidecar's exit report.
type release struct {
	reason drain.Cause
	// seconds is the time from the hook.
	seconds float64
}

// sidecarLog is all that a sidecar logs until it ends. It has the release even in a namespace that is being deleted,
// where no Event can be written.
type sidecarLog struct {
	pod  *pod
	text *Pending[string]
}

var releaseLine = regexp.MustCompile(`msg=released seconds=(\S+) reason=(\S+)`)

func (p *pod) followLog() sidecarLog {
	t := p.space.t
	t.Helper()
	options := &corev1.PodLogOptions{Container: podspec.SidecarContainer, Follow: true}
	stream := Must(client.CoreV1().Pods(p.Namespace).GetLogs(p.Name, options).Stream(t.Context()))(t)
	return sidecarLog{p, Go(func() string {
		defer stream.Close()
		text, _ := io.ReadAll(stream) // a log that is cut short has no release, which awaitRelease reports
		return string(text)
	})}
}

// awaitRelease waits for the sidecar to end, and returns its release.
func (l sidecarLog) awaitRelease() release {
	t := l.pod.space.t
	t.Helper()
	text := l.text.Wait(t)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the sidecar of %s logged:\n%s", l.pod.Name, text)
		}
	})
	match := releaseLine.FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("%s was never released", l.pod.Name)
	}
	return release{reason: drain.Cause(match[2]), seconds: Must(strconv.ParseFloat(match[1], 64))(t)}
}
