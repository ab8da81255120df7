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
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

// rewrite changes one of the pod's own containers.
func (in *injection) rewrite(path string, c *corev1.Container, isApp bool) {
	for _, probe := range []struct {
		field string
		*corev1.Probe
	}{{"startupProbe", c.StartupProbe}, {"readinessProbe", c.ReadinessProbe}, {"livenessProbe", c.LivenessProbe}} {
		if probe.Probe != nil {
			in.rewriteProbe(path+"/"+probe.field, c, probe.ProbeHandler)
		}
	}
	hooks := ptr.Deref(c.Lifecycle, corev1.Lifecycle{})
	if in.spec.Mode == podspec.Explicit {
		in.movePorts(path, c)
	}
	in.rewriteHook(path+"/lifecycle/postStart", c, hooks.PostStart)
	if !isApp {
		in.rewriteHook(path+"/lifecycle/preStop", c, hooks.PreStop)
		return
	}
	if c.Lifecycle == nil {
		in.set(path+"/lifecycle", struct{}{})
	}
	in.set(path+"/lifecycle/preStop", in.preStop(path, c, ptr.Deref(hooks.PreStop, corev1.LifecycleHandler{})))
}

// rewriteProbe sends to the sidecar the probes that capture would spoil: a TCP one would
// pass with no app, and an HTTPS one would look like an outside caller.
func (in *injection) rewriteProbe(path string, c *corev1.Container, probe corev1.ProbeHandler) {
	get, dial := probe.HTTPGet, probe.TCPSocket
	if in.spec.Mode == podspec.Explicit {
		if in.numberPort(path, c, get); dial != nil && resolve(c, dial.Port) != 0 {
			in.set(path+"/tcpSocket/port", resolve(c, dial.Port))
		}
		return
	}
	var action podspec.Action
	switch {
	case dial != nil && dial.Host == "":
		action = podspec.Action{Port: resolve(c, dial.Port)}
	case get != nil && get.Host == "":
		action = getAction(c, get)
	}
	if probe.GRPC != nil {
		action.Port = resolve(c, intstr.FromInt32(probe.GRPC.Port))
	}
	switch {
	case action.Port == 0 || slices.Contains(in.spec.SkipInbound, action.Port):
	case probe.GRPC != nil:
		in.allowProbe(action.Port, traffic.HealthPath+"Check")
	case action.Scheme == "http" && !in.hidesProbe(action):
		in.allowProbe(action.Port, requestPath(action.Path))
	default:
		if dial != nil {
			in.remove(path + "/tcpSocket")
		}
		in.delegate(path, action)
	}
}

// requestPath is the path as kubelet sends it, less any query.
func requestPath(declared string) string {
	parsed, err := url.Parse(declared)
	if err != nil {
		parsed = &url.URL{Path: declared}
	}
	return "/" + strings.TrimPrefix(parsed.EscapedPath(), "/")
}

// rewriteHook has the sidecar run an httpGet hook that is not chained to the drain.
// Through Envoy it would pass for an outside caller, and strict would refuse it.
func (in *injection) rewriteHook(path string, c *corev1.Container, hook *corev1.LifecycleHandler) {
	switch {
	case hook == nil || hook.HTTPGet == nil:
	case in.spec.Mode == podspec.Explicit:
		in.numberPort(path, c, hook.HTTPGet)
	case hook.HTTPGet.Host == "" && resolve(c, hook.HTTPGet.Port) != 0:
		action := getAction(c, hook.HTTPGet)
		action.IsHook = true
		in.delegate(path, action)
	}
}

func (in *injection) delegate(path string, action podspec.Action) {
	get := corev1.HTTPGetAction{Path: podspec.ProbePath + strconv.Itoa(len(in.spec.Probes)), Port: intstr.FromInt(podspec.HookPort)}
	if action.IsHook {
		get.HTTPHeaders = []corev1.HTTPHeader{{Name: podspec.TokenHeader, Value: in.token}}
	}
	in.set(path+"/httpGet", get)
	in.spec.Probes = append(in.spec.Probes, action)
}

// hidesProbe is true when Envoy could not tell a plain HTTP probe from traffic.
func (in *injection) hidesProbe(action podspec.Action) bool {
	return slices.ContainsFunc(action.Headers, func(h [2]string) bool { return strings.EqualFold(h[0], "User-Agent") }) ||
		slices.ContainsFunc(in.spec.Ports, func(p podspec.Port) bool { return p.App == action.Port && p.Protocol == routing.TCP }) ||
		!slices.Contains(in.choices.Rules.ProbeAgents, "kube-probe/")
}

// numberPort replaces a port's name, which has moved to the sidecar.
func (in *injection) numberPort(path string, c *corev1.Container, get *corev1.HTTPGetAction) {
	if get != nil && get.Port.Type == intstr.String && resolve(c, get.Port) != 0 {
		in.set(path+"/httpGet/port", resolve(c, get.Port))
	}
}

func getAction(c *corev1.Container, get *corev1.HTTPGetAction) podspec.Action {
	action := podspec.Action{Scheme: "http", Host: get.Host, Port: resolve(c, get.Port), Path: get.Path}
	if get.Scheme == corev1.URISchemeHTTPS {
		action.Scheme = "https"
	}
	for _, header := range get.HTTPHeaders {
		action.Headers = append(action.Headers, [2]string{header.Name, header.Value})
	}
	return action
}

// preStop is the hook. Kubernetes allows a container one, so its own is chained after the drain.
func (in *injection) preStop(path string, c *corev1.Container, own corev1.LifecycleHandler) corev1.LifecycleHandler {
	container := podspec.Container{Name: c.Name, Ports: tcpPorts(c), ExecHook: own.Exec != nil}
	switch {
	case own.HTTPGet != nil:
		container.PreStop = new(getAction(c, own.HTTPGet))
	case own.Sleep != nil:
		container.PreStop = &podspec.Action{SleepSeconds: own.Sleep.Seconds}
	}
	in.spec.Containers = append(in.spec.Containers, container)
	target := podspec.HookPath + "?" + url.Values{podspec.ContainerParameter: {c.Name}}.Encode()
	if own.Exec != nil {
		in.sharesHook = true
		insert(in, path+"/volumeMounts", c.VolumeMounts, corev1.VolumeMount{Name: hookVolume, MountPath: hookDir, ReadOnly: true})
		command := []string{hookDir + "/" + hookProgram, "prestop", target, in.token}
		return corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: append(command, own.Exec.Command...)}}
	}
	// By number: the name of another container's port does not resolve in a hook.
	return corev1.LifecycleHandler{HTTPGet: &corev1.HTTPGetAction{
		Path: target, Port: intstr.FromInt(podspec.HookPort), HTTPHeaders: []corev1.HTTPHeader{{Name: podspec.TokenHeader, Value: in.token}},
	}}
}
