package inject

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lameduck-mesh/lameduck/internal/chart"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/settings"
)

const (
	captureContainer = "lameduck-capture"
	programDir       = "/usr/local/bin/"
	hookProgram      = "lameduck-hook"
	hookVolume       = "lameduck-hook"
	hookDir          = "/.lameduck"
	tlsDir           = "/var/run/secrets/lameduck-tls"
)

// addContainers puts ours first, so that the pod's other init containers can call
// Services at the start, and its other native sidecars, which stop in reverse order, at the end.
func (in *injection) addContainers() {
	sidecar, capture := in.sidecar(), in.capture()
	var volumes []corev1.Volume
	mount := func(name, path string, source corev1.VolumeSource, into ...*corev1.Container) {
		volumes = append(volumes, corev1.Volume{Name: name, VolumeSource: source})
		for _, c := range into {
			c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path, ReadOnly: source.EmptyDir == nil})
		}
	}
	inMemory := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}
	mount("lameduck-sockets", "/tmp", inMemory, &sidecar)
	mount("lameduck-token", podspec.TokenDir, projected(corev1.VolumeProjection{
		ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Audience: podspec.TokenAudience, Path: "token"},
	}), &sidecar)
	// The sidecar reads the mesh's ConfigMap whenever its roots are out of date, so it needs an API token even in a
	// pod that has turned off the usual mount. Capture reads the ConfigMap only after an offline injection.
	apiClients := []*corev1.Container{&sidecar}
	if in.Mesh == nil {
		apiClients = append(apiClients, &capture)
	}
	mount("lameduck-api", podspec.APICredentialsDir, projected(
		corev1.VolumeProjection{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token"}},
		corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"}}},
	), apiClients...)
	if in.sharesHook {
		mount(hookVolume, hookDir, inMemory, &sidecar)
		exec := sidecar.Lifecycle.PostStart.Exec
		exec.Command = append(exec.Command, hookDir)
	}
	if secret := in.choices.tlsSecret; secret != "" {
		mount("lameduck-tls", tlsDir, corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: secret}}, &sidecar)
		sidecar.Env = append(sidecar.Env,
			variable(settings.Variable("tls-cert"), tlsDir+"/"+corev1.TLSCertKey), variable(settings.Variable("tls-key"), tlsDir+"/"+corev1.TLSPrivateKeyKey))
	}
	containers := []corev1.Container{capture, sidecar}
	if in.spec.Mode == podspec.Explicit {
		containers = containers[1:]
	}
	insert(in, "/spec/initContainers", in.pod.Spec.InitContainers, containers...)
	insert(in, "/spec/volumes", in.pod.Spec.Volumes, volumes...)
}

func projected(sources ...corev1.VolumeProjection) corev1.VolumeSource {
	return corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: sources}}
}

func (in *injection) container(name string, args ...string) corev1.Container {
	spec, _ := json.Marshal(in.spec) //nolint:errchkjson // plain values only
	return corev1.Container{
		Name: name, Image: in.Image, ImagePullPolicy: in.PullPolicy, Command: append([]string{programDir + "lameduck-sidecar"}, args...),
		Env:                      []corev1.EnvVar{variable(podspec.PodVariable, string(spec)), field(podspec.PodIPsVariable, "status.podIPs")},
		Resources:                in.resources(),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &corev1.SecurityContext{
			RunAsUser: new(int64(podspec.ProxyID)), RunAsGroup: new(int64(podspec.ProxyID)), RunAsNonRoot: new(true),
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
}

func (in *injection) capture() corev1.Container {
	c := in.container(captureContainer, "capture")
	// Only root gets the capabilities that are added.
	c.SecurityContext.RunAsUser, c.SecurityContext.RunAsNonRoot = new(int64(0)), new(false)
	c.SecurityContext.Capabilities.Add = []corev1.Capability{"NET_ADMIN"}
	return c
}

func (in *injection) sidecar() corev1.Container {
	c := in.container(podspec.SidecarContainer)
	c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	c.Ports = append(slices.Clone(in.ports), corev1.ContainerPort{Name: "lameduck", ContainerPort: podspec.HookPort})
	cpus := in.choices.cpu.Value()
	if !in.choices.cpuLimit.IsZero() {
		cpus = in.choices.cpuLimit.Value()
	}
	c.Env = slices.Concat(c.Env, []corev1.EnvVar{
		field(podspec.PodUIDVariable, "metadata.uid"),
		variable(podspec.CPUsVariable, fmt.Sprint(cpus)),
		variable(settings.Variable("controlplane"), fmt.Sprintf("%s:%d", chart.ControlPlaneHost(in.System), chart.ControlPlanePort)),
		variable(settings.Variable("grace-period"), fmt.Sprint(in.grace(), "s")),
		variable(settings.Variable("hook-token"), in.token),
	}, in.choices.variables)
	// Kubelet starts the app when this returns. A startup probe would cost up to a second more.
	c.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{programDir + hookProgram, "poststart"}}}}
	// There is no liveness probe: the sidecar watches Envoy, and its own restart would drop a hook.
	c.ReadinessProbe = &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/ready", Port: intstr.FromInt(podspec.HookPort)}},
		PeriodSeconds: 1, TimeoutSeconds: 3, FailureThreshold: 2,
	}
	return c
}

// resources has no limits unless they are asked for: under a CPU limit the filter takes up to 30 s to compile.
func (in *injection) resources() corev1.ResourceRequirements {
	r := corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: in.choices.cpu, corev1.ResourceMemory: in.choices.memory}}
	for name, limit := range map[corev1.ResourceName]resource.Quantity{corev1.ResourceCPU: in.choices.cpuLimit, corev1.ResourceMemory: in.choices.memoryLimit} {
		if limit.IsZero() {
			continue
		}
		if r.Limits == nil {
			r.Limits = corev1.ResourceList{}
		}
		if r.Limits[name] = limit; limit.Cmp(r.Requests[name]) < 0 {
			r.Requests[name] = limit
		}
	}
	return r
}

// variable keeps the value as text, where kubelet would expand $(NAME).
func variable(name, value string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, Value: strings.ReplaceAll(value, "$", "$$")}
}

func field(name, path string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
}
