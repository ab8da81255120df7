package inject

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

// rewriteProbes keeps a container's probes working once the sidecar is in front of it.
func (in *injection) rewriteProbes(c podContainer) {
	in.rewriteProbe(c, c.path+"/startupProbe", c.StartupProbe)
	in.rewriteProbe(c, c.path+"/readinessProbe", c.ReadinessProbe)
	in.rewriteProbe(c, c.path+"/livenessProbe", c.LivenessProbe)
}

func (in *injection) rewriteProbe(c podContainer, path string, probe *corev1.Probe) {
	if probe == nil {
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

// rewriteCapturedProbe handles a probe that capture would redirect to Envoy.
//
// One that Envoy can recognise goes through it. The sidecar runs the others in kubelet's place: through Envoy, a TCP
// probe would pass with no app behind it, and an HTTPS probe would count as an outside caller.
func (in *injection) rewriteCapturedProbe(c podContainer, path string, probe *corev1.Probe) {
	var action podspec.Action
	switch {
	case probe.GRPC != nil:
		action.Port = resolvePort(c.Container, intstr.FromInt32(probe.GRPC.Port))
	case probe.TCPSocket != nil && probe.TCPSocket.Host == "":
		action.Port = resolvePort(c.Container, probe.TCPSocket.Port)
	case probe.HTTPGet != nil && probe.HTTPGet.Host == "":
		action = httpAction(c, probe.HTTPGet)
	}
	if action.Port == 0 || slices.Contains(in.spec.SkipInbound, action.Port) {
		return // it does not reach Envoy
	}
	switch {
	case probe.GRPC != nil:
		in.allowProbePath(action.Port, traffic.HealthPath+"Check")
	case in.envoyRecognises(action):
		in.allowProbePath(action.Port, requestPath(action.Path))
	default:
		if probe.TCPSocket != nil {
			in.patch.remove(path + "/tcpSocket")
		}
		in.runInSidecar(path, action)
	}
}

// envoyRecognises reports whether Envoy can tell a probe from traffic. It can if it reads the request, and finds
// kubelet's User-Agent among those of probes.
func (in *injection) envoyRecognises(probe podspec.Action) bool {
	port := in.findPort(probe.Port)
	isRawTCP := port != nil && port.Protocol == routing.TCP
	hasOwnAgent := slices.ContainsFunc(probe.Headers, func(header [2]string) bool {
		return strings.EqualFold(header[0], "User-Agent")
	})
	knowsKubelet := slices.Contains(in.options.Rules.ProbeAgents, "kube-probe/")
	return probe.Scheme == "http" && !isRawTCP && !hasOwnAgent && knowsKubelet
}

// allowProbePath lets kubelet reach a path on one of the app's ports without mutual TLS.
func (in *injection) allowProbePath(appPort uint16, path string) {
	in.declarePort(appPort, routing.Sniff)
	port := in.findPort(appPort)
	if !slices.Contains(port.ProbePaths, path) {
		port.ProbePaths = append(port.ProbePaths, path)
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

// runInSidecar points the probe or hook at path to the sidecar, which then performs action.
func (in *injection) runInSidecar(path string, action podspec.Action) {
	get := corev1.HTTPGetAction{
		Path: podspec.ProbePath + strconv.Itoa(len(in.spec.Probes)),
		Port: intstr.FromInt(podspec.HookPort),
	}
	if action.IsHook {
		get.HTTPHeaders = in.tokenHeaders()
	}
	in.patch.set(path+"/httpGet", get)
	in.spec.Probes = append(in.spec.Probes, action)
}

// httpAction describes a container's httpGet to the sidecar.
func httpAction(c podContainer, get *corev1.HTTPGetAction) podspec.Action {
	action := podspec.Action{Scheme: "http", Host: get.Host, Port: resolvePort(c.Container, get.Port), Path: get.Path}
	if get.Scheme == corev1.URISchemeHTTPS {
		action.Scheme = "https"
	}
	for _, header := range get.HTTPHeaders {
		action.Headers = append(action.Headers, [2]string{header.Name, header.Value})
	}
	return action
}
