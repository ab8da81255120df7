package kube

import (
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	k8stesting "k8s.io/client-go/testing"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/mesh"
	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/tests/harness"
)

const staleAfter = 15 * time.Second

// faults are the ways in which the fake API server fails for EndpointSlices.
type faults struct {
	// listError fails both whole lists and the reads of the current version.
	listError  error
	watchError error
	// stalled watches stay open and send nothing.
	stalled bool
	// laggingBookmarks never carry a version beyond the watch's last event.
	laggingBookmarks bool
	// noBookmarks is how a real API server lags: it leaves out a bookmark that is older than the watch's start.
	noBookmarks bool
}

// cluster is a Source on a fake API server. It adds what client-go's fake lacks: resourceVersions, and watches that
// resume, send bookmarks and end. It also takes the Source's updates and Events.
type cluster struct {
	t      *testing.T
	client *fake.Clientset
	source *Source
	// mesh, if set, also gets the updates.
	mesh Mesh
	// written is notified when history has grown.
	written change.Signal

	mu     sync.Mutex
	faults faults
	// history has every write. The resourceVersion of the first is 1.
	history    []write
	wholeLists int
	closes     int
	services   map[string]mesh.Service
	updates    int
	warnings   []string
}

type write struct {
	resource string
	event    watch.Event
}

type object interface {
	runtime.Object
	metav1.Object
}

func newCluster(t *testing.T, objects ...object) *cluster {
	c := &cluster{t: t, client: fake.NewSimpleClientset(), services: map[string]mesh.Service{}}
	c.client.PrependReactor("list", "*", c.list)
	c.client.PrependWatchReactor("*", c.watch)
	c.writeElsewhere()
	for _, o := range objects {
		c.put(o)
	}
	return c
}

func (c *cluster) start() *cluster {
	c.source = New(Options{
		Client:           c.client,
		CloseConnections: func() { c.locked(func() { c.closes++ }) },
		Mesh:             c,
		Events:           c,
		Namespace:        "system",
		Self:             "10.9.0.1:8080",
		StaleAfter:       staleAfter,
		TLS:              routing.TLSOff,
		Log:              slog.New(slog.DiscardHandler),
	})
	go c.source.Run(c.t.Context())
	synctest.Wait()
	return c
}

func (c *cluster) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

func (c *cluster) fail(f faults) { c.locked(func() { c.faults = f }) }

func (c *cluster) faultsOf(resource string) faults {
	if resource != "endpointslices" {
		return faults{}
	}
	return c.faults
}

func resourceOf(t *testing.T, o object) schema.GroupVersionResource {
	kinds, _, err := scheme.Scheme.ObjectKinds(o)
	harness.Check(t, err)
	resource, _ := meta.UnsafeGuessKindToResource(kinds[0])
	return resource
}

// put creates or replaces an object, and waits for the Source to do all that it will.
func (c *cluster) put(o object) {
	resource := resourceOf(c.t, o)
	c.locked(func() {
		o.SetResourceVersion(strconv.Itoa(len(c.history) + 1))
		if c.client.Tracker().Update(resource, o, o.GetNamespace()) != nil {
			harness.Check(c.t, c.client.Tracker().Create(resource, o, o.GetNamespace()))
		}
		event := watch.Event{Type: watch.Modified, Object: o.DeepCopyObject()}
		c.history = append(c.history, write{resource.Resource, event})
	})
	c.written.Notify()
	synctest.Wait()
}

func (c *cluster) delete(o object) {
	resource := resourceOf(c.t, o)
	c.locked(func() {
		o.SetResourceVersion(strconv.Itoa(len(c.history) + 1))
		harness.Check(c.t, c.client.Tracker().Delete(resource, o.GetNamespace(), o.GetName()))
		event := watch.Event{Type: watch.Deleted, Object: o.DeepCopyObject()}
		c.history = append(c.history, write{resource.Resource, event})
	})
	c.written.Notify()
	synctest.Wait()
}

// writeElsewhere advances the resourceVersion, as a Lease's renewal does.
func (c *cluster) writeElsewhere() {
	c.locked(func() { c.history = append(c.history, write{resource: "leases"}) })
}

// pass lets time go by in a cluster where something is written each second.
func (c *cluster) pass(d time.Duration) {
	for range d / time.Second {
		c.writeElsewhere()
		time.Sleep(time.Second)
	}
	synctest.Wait()
}

func (c *cluster) list(action k8stesting.Action) (bool, runtime.Object, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	request := action.(k8stesting.ListActionImpl)
	if request.ListOptions.ResourceVersion != "" {
		c.t.Errorf("a list is not consistent: %+v", request.ListOptions)
	}
	if request.Resource.Resource == "endpointslices" && request.ListOptions.FieldSelector == "" {
		c.wholeLists++
	}
	if err := c.faultsOf(request.Resource.Resource).listError; err != nil {
		return true, nil, err
	}
	list, err := c.client.Tracker().List(request.Resource, request.Kind, request.Namespace)
	if err == nil {
		list.(metav1.ListInterface).SetResourceVersion(strconv.Itoa(len(c.history)))
	}
	return true, list, err
}

func (c *cluster) watch(action k8stesting.Action) (bool, watch.Interface, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	request := action.(k8stesting.WatchActionImpl)
	if err := c.faultsOf(request.Resource.Resource).watchError; err != nil {
		return true, nil, err
	}
	events := make(chan watch.Event, 100)
	watcher := watch.NewProxyWatcher(events)
	go c.serveWatch(request, events, watcher.StopChan())
	return true, watcher, nil
}

func (c *cluster) serveWatch(request k8stesting.WatchActionImpl, events chan<- watch.Event, stop <-chan struct{}) {
	resource := request.Resource.Resource
	sent := int(parseVersion(request.ListOptions.ResourceVersion))
	timeout := time.After(time.Duration(*request.ListOptions.TimeoutSeconds) * time.Second)
	for ending := false; ; {
		written := c.written.Next()
		var f faults
		var history []write
		c.locked(func() {
			f = c.faultsOf(resource)
			history = c.history
		})
		if f.stalled {
			return
		}
		for _, w := range history[sent:] {
			if w.resource == resource {
				events <- *w.event.DeepCopy()
			}
		}
		sent = len(history)
		if ending {
			bookmark := &metav1.PartialObjectMetadata{}
			bookmark.ResourceVersion = strconv.Itoa(sent)
			if f.laggingBookmarks {
				bookmark.ResourceVersion = request.ListOptions.ResourceVersion
			}
			if !f.noBookmarks {
				events <- watch.Event{Type: watch.Bookmark, Object: bookmark}
			}
			close(events)
			return
		}
		select {
		case <-written:
		case <-timeout:
			ending = true
		case <-stop:
			return
		}
	}
}

func (c *cluster) Update(changed []mesh.Service, removed []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.updates++
	if c.mesh != nil {
		c.mesh.Update(changed, removed)
	}
	for _, name := range removed {
		delete(c.services, name)
	}
	for _, service := range changed {
		c.services[service.Name] = service
	}
}

func (c *cluster) Warn(about corev1.ObjectReference, reason, _, _ string) {
	warning := fmt.Sprintf("%s %s %s/%s", reason, about.Kind, about.Namespace, about.Name)
	c.locked(func() { c.warnings = append(c.warnings, warning) })
}

func (c *cluster) meshService(name string) (service mesh.Service) {
	c.locked(func() { service = c.services[name] })
	return service
}

func (c *cluster) lists() (count int) {
	c.locked(func() { count = c.wholeLists })
	return count
}

// wantPods checks the pods of shop/web. One with a sidecar has a plus after its name.
func (c *cluster) wantPods(want string) {
	c.t.Helper()
	var pods []string
	for _, e := range c.meshService("shop/web:80").Endpoints {
		name := strings.TrimPrefix(string(e.Pod), "shop/")
		if e.Name != "" {
			name += "+"
		}
		pods = append(pods, name)
	}
	slices.Sort(pods)
	if got := strings.Join(pods, " "); got != want {
		c.t.Fatalf("shop/web has the pods %q, want %q", got, want)
	}
}

func newService(namespace, name string) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, CreationTimestamp: metav1.Now()},
		Spec: corev1.ServiceSpec{
			IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
			ClusterIPs: []string{"10.96.0.7"},
			Ports:      []corev1.ServicePort{{Name: "http", Port: 80, Protocol: corev1.ProtocolTCP}},
		},
	}
}

// newSlice is a slice of shop/web that lists pods by UID.
func newSlice(name string, uids ...types.UID) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Namespace: "shop", Name: name},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(8080))}},
	}
	slice.Labels = map[string]string{discoveryv1.LabelServiceName: "web"}
	for _, uid := range uids {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses: []string{fmt.Sprint("10.0.0.", uid[0])},
			TargetRef: &corev1.ObjectReference{UID: uid},
		})
	}
	return slice
}

// newPod is a pod with a sidecar.
func newPod(name string, uid types.UID) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: uid}}
	pod.Labels = map[string]string{podspec.SidecarLabel: "1"}
	pod.Status.PodIPs = []corev1.PodIP{{IP: fmt.Sprint("10.0.0.", uid[0])}}
	pod.Spec.InitContainers = []corev1.Container{{
		Name: podspec.SidecarContainer,
		Env:  []corev1.EnvVar{{Name: podspec.PodVariable, Value: `{"mode": "transparent"}`}},
	}}
	return pod
}
