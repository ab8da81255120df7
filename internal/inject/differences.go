package inject

// This file warns of the differences from no mesh that a pod's spec shows to be coming.

import (
	"regexp"
	"slices"
	"strings"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/settings"
)

// portWait matches the common commands that wait until a TCP port takes connections.
var portWait = regexp.MustCompile(`\b(nc|ncat|netcat)\b[^;&|]* -[a-y]*z|/dev/tcp/|\bwait-for\b|wait4x tcp|-wait tcp://`)

// differences returns a warning for each.
func (in *injection) differences() []string {
	var warnings []string
	if in.spec.Mode == podspec.Transparent && len(in.spec.SkipOutbound) == 0 {
		for _, c := range slices.Concat(in.pod.Spec.InitContainers, in.pod.Spec.Containers) {
			if portWait.MatchString(strings.Join(slices.Concat(c.Command, c.Args), " ")) {
				warnings = append(warnings, "the container "+c.Name+" seems to wait for a port, but through the "+
					"sidecar every Service takes connections at once; name that port in "+
					settings.AnnotationPrefix+"skip-outbound-ports, or wait for an answer")
			}
		}
	}
	isSniffed := func(port podspec.Port) bool { return port.Protocol == routing.Sniff }
	if in.spec.Mode == podspec.Explicit && slices.ContainsFunc(in.spec.Ports, isSniffed) {
		warnings = append(warnings, "in explicit mode, a client that writes and closes at once loses its message on a "+
			"port with no declared protocol; declare each in "+settings.AnnotationPrefix+"port-protocols")
	}
	return warnings
}
