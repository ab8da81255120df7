//go:build cluster

package cluster_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"github.com/lameduck-mesh/lameduck/internal/load"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// space is a test's own namespace.
type space struct {
	t      testing.TB
	name   string
	ledger Ledger
	// system, if set, is a control plane of the test's own, for which pods are injected with `lameduck inject`.
	system string
	// defaults stand in for its annotations, which `lameduck inject` cannot see.
	defaults []string
}

// edit changes a pod before it is created.
type edit = func(*corev1.PodTemplateSpec)

// newSpace makes a namespace that has opted in. Settings are its defaults, as name=value.
func newSpace(t testing.TB, settings ...string) *space {
	t.Helper()
	return newLabelledSpace(t, map[string]string{podspec.InjectLabel: podspec.InjectEnabled}, settings...)
}

func newLabelledSpace(t testing.TB, labels map[string]string, settings ...string) *space {
	t.Helper()
	s := &space{t: t, name: "t-" + strings.ToLower(rand.Text()[:6]), ledger: NewLedger(t)}
	Must(client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: s.name, Labels: labels, Annotations: annotations(settings),
	}}, metav1.CreateOptions{}))(t)
	t.Cleanup(s.remove)
	Await(t, "the default account", func() bool {
		_, err := client.CoreV1().ServiceAccounts(s.name).Get(t.Context(), "default", metav1.GetOptions{})
		return err == nil
	})
	return s
}

func (s *space) remove() {
	ctx := context.Background()
	if s.t.Failed() {
		output, _ := command("", "sh", "-c", `kubectl -n "$0" get pods,endpointslices -o wide
			kubectl -n "$0" get events | grep -v Normal | tail -n 15
			kubectl -n "$0" logs -l app --all-containers --prefix --tail 12 --ignore-errors
			kubectl -n lameduck-system logs -l app.kubernetes.io/component=controlplane --tail 5`, s.name)
		s.t.Log(output)
	}
	// The pods go at once, to leave the node to the other tests.
	_ = client.CoreV1().Namespaces().Delete(ctx, s.name, metav1.DeleteOptions{})
	atOnce := metav1.DeleteOptions{GracePeriodSeconds: new(int64(1))}
	_ = client.CoreV1().Pods(s.name).DeleteCollection(ctx, atOnce, metav1.ListOptions{})
}

func annotations(settings []string) map[string]string {
	all := map[string]string{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		all["lameduck.dev/"+name] = value
	}
	return all
}

func with(settings ...string) edit {
	return func(p *corev1.PodTemplateSpec) { maps.Copy(p.Annotations, annotations(settings)) }
}

// light turns the filter off, for pods whose drain is not under test. That saves the CPU of compiling it.
func light(p *corev1.PodTemplateSpec) { with("filter=off")(p) }

func unmeshed(p *corev1.PodTemplateSpec) { p.Labels[podspec.InjectLabel] = podspec.InjectDisabled }

func flags(args ...string) edit {
	return func(p *corev1.PodTemplateSpec) { app(p).Args = append(app(p).Args, args...) }
}

func app(p *corev1.PodTemplateSpec) *corev1.Container { return &p.Spec.Containers[0] }

func httpGet(path string) *corev1.HTTPGetAction {
	return &corev1.HTTPGetAction{Path: path, Port: intstr.FromString("http")}
}

// container runs the test app, under the pod's name.
func (s *space) container(name string, args ...string) corev1.Container {
	return corev1.Container{
		Name:            name,
		Image:           "app:test",
		ImagePullPolicy: corev1.PullNever,
		Args:            append([]string{"--ledger", "/ledger"}, args...),
		VolumeMounts:    []corev1.VolumeMount{{Name: "ledger", MountPath: "/ledger"}},
		Env: []corev1.EnvVar{
			{
				Name:      "POD_NAME",
				ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}},
			},
			{
				Name:      "POD_IP",
				ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}},
			},
			{
				Name:      "POD_UID",
				ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.uid"}},
			},
		},
	}
}

func (s *space) template(name string, edits ...edit) corev1.PodTemplateSpec {
	main := s.container("app", "--listen", ":8080")
	main.Ports = []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}}
	main.ReadinessProbe = &corev1.Probe{
		ProbeHandler: corev1.ProbeHandler{HTTPGet: httpGet("/health")}, PeriodSeconds: 1, TimeoutSeconds: 10,
	}
	p := corev1.PodTemplateSpec{
		// The node has too few CPUs for the usual request.
		ObjectMeta: metav1.ObjectMeta{
			Labels:      map[string]string{"app": name},
			Annotations: annotations(append([]string{"cpu-request=10m"}, s.defaults...)),
		},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{main},
			Volumes: []corev1.Volume{{
				Name:         "ledger",
				VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: s.ledger.Path}},
			}},
		},
	}
	for _, change := range edits {
		change(&p)
	}
	return p
}

// deploy creates a Deployment, or rolls it to a new template.
func (s *space) deploy(name string, replicas int32, edits ...edit) {
	s.t.Helper()
	template := s.template(name, edits...)
	template.Annotations["rollout"] = rand.Text()
	s.apply(&appsv1.Deployment{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas,
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}},
			Template: template,
		},
	})
}

func (s *space) podObject(name string, edits ...edit) *corev1.Pod {
	template := s.template(name, edits...)
	template.Name = name
	return &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: template.ObjectMeta, Spec: template.Spec,
	}
}

// run creates a bare pod, and waits for it.
func (s *space) run(name string, edits ...edit) *pod {
	s.t.Helper()
	s.apply(s.podObject(name, edits...))
	return s.await(name, 1)[0]
}

func (s *space) apply(object any) {
	s.t.Helper()
	Must(s.tryApply(object))(s.t)
}

func (s *space) tryApply(object any, args ...string) (string, error) {
	s.t.Helper()
	text := string(Must(yaml.Marshal(object))(s.t))
	if s.system != "" && strings.Contains(text, "containers:") {
		text = Must(command(text, Built(s.t, "lameduck"), "inject", "--system-namespace", s.system, "-"))(s.t)
	}
	return command(text, "kubectl", append([]string{
		"-n", s.name, "apply", "--server-side", "--force-conflicts", "-f", "-",
	}, args...)...)
}

func (s *space) kubectl(args ...string) string {
	s.t.Helper()
	return kubectl(s.t, append([]string{"-n", s.name}, args...)...)
}

type service struct {
	*corev1.Service
	// address is the ClusterIP and first port.
	address string
}

// expose creates a Service for the pods of that name.
func (s *space) expose(name string, edits ...func(*corev1.Service)) service {
	s.t.Helper()
	object := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.ServiceSpec{
		Selector: map[string]string{"app": name},
		Ports:    []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromString("http")}},
	}}
	for _, change := range edits {
		change(object)
	}
	object = Must(client.CoreV1().Services(s.name).Create(s.t.Context(), object, metav1.CreateOptions{}))(s.t)
	return service{object, fmt.Sprintf("%s:%d", object.Spec.ClusterIP, object.Spec.Ports[0].Port)}
}

func (s *space) list(name string) []corev1.Pod {
	s.t.Helper()
	options := metav1.ListOptions{LabelSelector: "app=" + name}
	return Must(client.CoreV1().Pods(s.name).List(s.t.Context(), options))(s.t).Items
}

func isReady(p corev1.Pod) bool {
	return p.DeletionTimestamp == nil && slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// await waits until there are exactly count pods, all ready and none among old, and until their filters have loaded.
func (s *space) await(name string, count int, old ...*pod) []*pod {
	s.t.Helper()
	var found []corev1.Pod
	AwaitFor(s.t, 2*Patience, fmt.Sprint(count, " ready pods of ", name), func() bool {
		found = s.list(name)
		return len(found) == count && !slices.ContainsFunc(found, func(p corev1.Pod) bool {
			return !isReady(p) || slices.ContainsFunc(old, func(o *pod) bool { return o.UID == p.UID })
		})
	})
	pods := make([]*pod, count)
	for i := range found {
		pods[i] = s.wrap(&found[i])
		if pods[i].meshed() {
			pods[i].sidecar.AwaitSettled()
		}
	}
	return pods
}

// awaitAnswer waits until a call to the address succeeds, since kube-proxy may lag behind readiness.
func (s *space) awaitAnswer(from Dialer, address string) {
	s.t.Helper()
	Await(s.t, "an answer from "+address, func() bool { return try(s.t, from, address).OK() })
}

func try(t testing.TB, from Dialer, url string) Answer {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	return Call{URL: url, Dial: from}.Do(ctx)
}

// load sends numbered POSTs from a pod, or with nil from the node.
func (s *space) load(from Dialer, address string) *Traffic {
	s.t.Helper()
	s.awaitAnswer(from, address)
	return s.ledger.Load(load.Options{
		URL:     "http://" + address + "/?sleep=100ms",
		Name:    rand.Text()[:4] + "-",
		Clients: 8,
		Dial:    from,
		Pause:   10 * time.Millisecond,
	})
}

// wantNoMarkSeen checks that no request has ever brought the mark to one of the apps.
func (s *space) wantNoMarkSeen() {
	s.t.Helper()
	if marked := s.ledger.Events("", "marked"); len(marked) > 0 {
		s.t.Errorf("apps saw the mark %d times, first %+v", len(marked), marked[0])
	}
}

// awaitEvent returns the message of an Event.
func (s *space) awaitEvent(about, reason string) (message string) {
	s.t.Helper()
	Await(s.t, "the Event "+reason, func() bool {
		message = s.event(about, reason)
		return message != ""
	})
	return message
}

func (s *space) event(about, reason string) string {
	s.t.Helper()
	events := Must(client.CoreV1().Events(s.name).List(s.t.Context(), metav1.ListOptions{
		FieldSelector: "involvedObject.name=" + about + ",reason=" + reason,
	}))(s.t).Items
	if len(events) == 0 {
		return ""
	}
	return slices.MaxFunc(events, func(a, b corev1.Event) int {
		return a.LastTimestamp.Compare(b.LastTimestamp.Time)
	}).Message
}
