package inject

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
)

// rewriteProbes keeps a container's probes working once the sidecar is in front of it.
func (in *injection) rewriteProbes(c podContainer) {
	in.noteReadinessPath(c)
	in.rewriteProbe(c, c.path+"/startupProbe", c.StartupProbe)
	in.rewriteProbe(c, c.path+"/readinessProbe", c.ReadinessProbe)
	in.rewriteProbe(c, c.path+"/livenessProbe", c.LivenessProbe)
}

func (in *injection) rewriteProbe(c podContainer, path string, probe *corev1.Probe) {
	if probe == nil || in.spec.Mode == podspec.Ingress {
		return
	}
	if in.spec.Mode != podspec.Explicit {
		in.rewriteCapturedProbe(c, path, probe)
		return
	}
	if probe.HTTPGet != nil {
		in.usePortNumber(c, path+"/httpGet/port", probe.HTTPGet.Port)
	}
	if probe.TCPSocket != nil {
		in.usePortNumber(c, path+"/tcpSocket/port", probe.TCPSocket.Port)
	}
}

// probeGrace is a probe's own grace period, which takes the place of the pod's when that probe fails.
type probeGrace struct {
	path    string
	seconds int64
}

// probeGraces returns those that bound a drain, which only an app container has.
func probeGraces(c podContainer) []probeGrace {
	var graces []probeGrace
	add := func(name string, probe *corev1.Probe) {
		if c.isApp && probe != nil && probe.TerminationGracePeriodSeconds != nil {
			path := c.path + "/" + name + "/terminationGracePeriodSeconds"
			graces = append(graces, probeGrace{path: path, seconds: *probe.TerminationGracePeriodSeconds})
		}
	}
	add("startupProbe", c.StartupProbe)
	add("livenessProbe", c.LivenessProbe)
	return graces
}

// raiseProbeGrace adds to probes' grace periods what is added to the pod's, so that the app keeps the time that it had.
func (in *injection) raiseProbeGrace(c podContainer, added int64) {
	for _, grace := range probeGraces(c) {
		if grace.seconds > 0 && grace.seconds <= maxGraceSeconds {
			in.patch.set(grace.path, grace.seconds+added)
			in.spec.ProbeGraceAdded = added
		}
	}
}

// probeAction describes a probe of the pod's own port to the sidecar. The action has no port for any other probe.
// Replaced is the path of the probe's handler, unless that is an httpGet.
func probeAction(c podContainer, probe *corev1.Probe) (action podspec.Action, replaced string) {
	switch {
	case probe.GRPC != nil:
		action.Port = uint16(probe.GRPC.Port)
		action.GRPCService = new(ptr.Deref(probe.GRPC.Service, ""))
		action.GRPCOverTLS = ptr.Deref(probe.GRPC.Mode, "") == corev1.GRPCProbeModeTLS
		replaced = "/grpc"
	case probe.TCPSocket != nil && probe.TCPSocket.Host == "":
		action.Port = resolvePort(c.Container, probe.TCPSocket.Port)
		replaced = "/tcpSocket"
	case probe.HTTPGet != nil && probe.HTTPGet.Host == "":
		action = httpAction(c, probe.HTTPGet)
	}
	return action, replaced
}

// rewriteCapturedProbe has the sidecar run a probe that capture could redirect. That is a probe of any port that is
// not skipped, since a port may be learned, or turn strict, at any time.
//
// Redirected, a TCP probe would pass with no app behind it, and strict TLS would refuse any other.
func (in *injection) rewriteCapturedProbe(c podContainer, path string, probe *corev1.Probe) {
	action, replaced := probeAction(c, probe)
	if action.Port == 0 || action.Port == podspec.HookPort || slices.Contains(in.spec.SkipInbound, action.Port) {
		return // it is never captured
	}
	if replaced != "" {
		in.patch.remove(path + replaced)
	}
	get := corev1.HTTPGetAction{Path: in.addAction(action), Port: intstr.FromInt(podspec.HookPort)}
	in.patch.set(path+"/httpGet", get)
}

// noteReadinessPath tells the sidecar of a path whose answer is about this pod alone.
func (in *injection) noteReadinessPath(c podContainer) {
	if c.ReadinessProbe == nil || c.ReadinessProbe.HTTPGet == nil {
		return
	}
	get := c.ReadinessProbe.HTTPGet
	if in.spec.ReadinessPaths == nil {
		in.spec.ReadinessPaths = map[uint16][]string{}
	}
	port := resolvePort(c.Container, get.Port)
	path := requestPath(get.Path)
	if port != podspec.HookPort && !slices.Contains(in.spec.ReadinessPaths[port], path) {
		in.spec.ReadinessPaths[port] = append(in.spec.ReadinessPaths[port], path)
	}
}

// requestPath returns a probe's path as kubelet sends it, without the query.
func requestPath(declared string) string {
	parsed, err := url.Parse(declared)
	if err != nil {
		parsed = &url.URL{Path: declared}
	}
	return "/" + strings.TrimPrefix(parsed.EscapedPath(), "/")
}

// addAction tells the sidecar of a probe or a hook, and returns the path at which it runs that.
func (in *injection) addAction(action podspec.Action) string {
	in.spec.Probes = append(in.spec.Probes, action)
	return podspec.ProbePath + strconv.Itoa(len(in.spec.Probes)-1)
}

// httpAction describes a container's httpGet to the sidecar.
func httpAction(c podContainer, get *corev1.HTTPGetAction) podspec.Action {
	action := podspec.Action{Scheme: "http", Host: get.Host, Port: resolvePort(c.Container, get.Port), Path: get.Path}
	if get.Scheme == corev1.URISchemeHTTPS {
		action.Scheme = "https"
	}
	action.HTTP2 = ptr.Deref(get.Protocol, "") == corev1.HTTPProtocolHTTP2
	for _, header := range get.HTTPHeaders {
		action.Headers = append(action.Headers, [2]string{header.Name, header.Value})
	}
	return action
}
