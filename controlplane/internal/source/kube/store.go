package kube

import (
	"cmp"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/mesh"
	"github.com/lameduck-mesh/lameduck/internal/chart"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/settings"
)

type objectKey = types.NamespacedName

// store keeps the little of each object that the rules need, and passes each Service that changes to the mesh.
type store struct {
	mesh         *mesh.Mesh
	controlPlane objectKey
	self         string
	defaultMode  routing.TLSMode
	log          *slog.Logger

	mu sync.Mutex
	// opened is false until every kind has been listed.
	opened   bool
	dirty    map[objectKey]bool
	services map[objectKey]*corev1.Service
	// slices are by Service, then by name.
	slices   map[objectKey]map[string]*discoveryv1.EndpointSlice
	sliceOf  map[objectKey]objectKey
	pods     map[types.UID]*podFacts
	podNamed map[objectKey]types.UID
	// listedIn counts, for each pod, its endpoints in each Service.
	listedIn  map[types.UID]map[objectKey]int
	published map[objectKey][]string
	replicas  []string
	// modes holds the namespaces that set their own.
	modes    map[string]routing.TLSMode
	watchers map[types.UID]map[*func()]bool
}

// podFacts exist only for pods that have a sidecar.
type podFacts struct {
	spec     podspec.Pod
	identity string
	restarts int32
	deleting bool
	// gone pods are kept while a slice lists them, so that the order of the two deletions does not matter.
	gone bool
}

func newStore(into *mesh.Mesh, o Options) *store {
	return &store{
		mesh: into, controlPlane: objectKey{Namespace: o.Namespace, Name: chart.ControlPlaneService}, self: o.Self,
		defaultMode: o.TLS, modes: map[string]routing.TLSMode{}, log: o.Log,
		dirty: map[objectKey]bool{}, services: map[objectKey]*corev1.Service{},
		slices: map[objectKey]map[string]*discoveryv1.EndpointSlice{}, sliceOf: map[objectKey]objectKey{},
		pods: map[types.UID]*podFacts{}, podNamed: map[objectKey]types.UID{}, listedIn: map[types.UID]map[objectKey]int{},
		published: map[objectKey][]string{}, watchers: map[types.UID]map[*func()]bool{},
	}
}

// feed connects a follower to the function that takes its objects, or nil for one that has gone.
func feed[T any, P interface {
	*T
	metav1.Object
}](f *follower, s *store, set func(objectKey, P)) {
	versions := map[objectKey]string{}
	take := func(object runtime.Object, deleted bool) (key objectKey, changed bool) {
		typed, ok := object.(P)
		if !ok {
			return key, false
		}
		key = objectKey{Namespace: typed.GetNamespace(), Name: typed.GetName()}
		if changed = deleted || versions[key] != typed.GetResourceVersion(); deleted {
			delete(versions, key)
			set(key, nil)
		} else if changed {
			versions[key] = typed.GetResourceVersion()
			set(key, typed)
		}
		return key, changed
	}
	f.apply = func(object runtime.Object, deleted bool) { s.change(func() { take(object, deleted) }) }
	f.replace = func(objects []runtime.Object) (differs bool) {
		s.change(func() {
			gone := maps.Clone(versions)
			for _, object := range objects {
				key, changed := take(object, false)
				differs = differs || changed
				delete(gone, key)
			}
			for key := range gone {
				delete(versions, key)
				set(key, nil)
				differs = true
			}
		})
		return differs
	}
}

func (s *store) open() { s.change(func() { s.opened = true }) }

func (s *store) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if edit(); !s.opened || len(s.dirty) == 0 {
		return
	}
	var changed []mesh.Service
	var removed []string
	for key := range s.dirty {
		ports := translate(s.services[key], slices.Collect(maps.Values(s.slices[key])), s.mode(key.Namespace), s.pods)
		var names []string
		for _, port := range ports {
			names = append(names, port.Name)
		}
		changed = append(changed, ports...)
		removed = append(removed, slices.DeleteFunc(s.published[key], func(old string) bool { return slices.Contains(names, old) })...)
		if s.published[key] = names; len(names) == 0 {
			delete(s.published, key)
		}
		if key == s.controlPlane {
			s.setReplicas(ports)
		}
	}
	s.dirty = map[objectKey]bool{}
	s.mesh.Update(changed, removed)
}

// setReplicas always lists this replica, which may have callers before it is ready and after it is not.
func (s *store) setReplicas(ports []mesh.Service) {
	self, err := netip.ParseAddrPort(s.self)
	if err != nil {
		return
	}
	replicas := []string{s.self}
	for _, port := range ports {
		for _, e := range port.Endpoints {
			if e.Serving && !e.Terminating && e.Address.Port() == self.Port() && e.Address.Addr().Is4() == self.Addr().Is4() {
				replicas = append(replicas, e.Address.String())
			}
		}
	}
	slices.Sort(replicas)
	if replicas = slices.Compact(replicas); !slices.Equal(replicas, s.replicas) {
		s.replicas = replicas
		for uid := range s.watchers {
			s.wake(uid)
		}
	}
}

func (s *store) setService(key objectKey, service *corev1.Service) {
	if s.dirty[key] = true; service == nil {
		delete(s.services, key)
		return
	}
	service.ManagedFields, service.Labels = nil, nil
	delete(service.Annotations, corev1.LastAppliedConfigAnnotation)
	s.services[key] = service
}

func (s *store) setSlice(key objectKey, slice *discoveryv1.EndpointSlice) {
	oldOwner := s.sliceOf[key]
	old := s.slices[oldOwner][key.Name]
	delete(s.sliceOf, key)
	if delete(s.slices[oldOwner], key.Name); len(s.slices[oldOwner]) == 0 {
		delete(s.slices, oldOwner)
	}
	if slice != nil {
		owner := objectKey{Namespace: key.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
		if s.slices[owner] == nil {
			s.slices[owner] = map[string]*discoveryv1.EndpointSlice{}
		}
		slice.ObjectMeta = metav1.ObjectMeta{}
		s.slices[owner][key.Name], s.sliceOf[key] = slice, owner
		s.countListings(owner, slice, 1)
	}
	if old != nil {
		s.countListings(oldOwner, old, -1)
	}
}

func (s *store) countListings(service objectKey, slice *discoveryv1.EndpointSlice, by int) {
	s.dirty[service] = true
	for _, e := range slice.Endpoints {
		if e.TargetRef == nil {
			continue
		}
		uid := e.TargetRef.UID
		if s.listedIn[uid] == nil {
			s.listedIn[uid] = map[objectKey]int{}
		}
		if s.listedIn[uid][service] += by; s.listedIn[uid][service] == 0 {
			delete(s.listedIn[uid], service)
			s.forgetIfUnused(uid)
		}
	}
}

func (s *store) forgetIfUnused(uid types.UID) {
	if len(s.listedIn[uid]) > 0 {
		return
	}
	if delete(s.listedIn, uid); s.pods[uid] != nil && s.pods[uid].gone {
		delete(s.pods, uid)
	}
}

func (s *store) setPod(key objectKey, pod *corev1.Pod) {
	// A StatefulSet's pod has its predecessor's name.
	if old, ok := s.podNamed[key]; ok && (pod == nil || pod.UID != old) {
		s.pods[old].gone, s.pods[old].deleting = true, true
		delete(s.podNamed, key)
		s.wake(old)
		s.forgetIfUnused(old)
	}
	facts := factsOf(pod)
	if facts == nil {
		return
	}
	if s.pods[pod.UID] == nil {
		for service := range s.listedIn[pod.UID] {
			s.dirty[service] = true
		}
	}
	s.pods[pod.UID], s.podNamed[key] = facts, pod.UID
	s.wake(pod.UID)
}

// setNamespace keeps the last good mode if the annotation is bad, so that a slip never turns TLS off.
func (s *store) setNamespace(key objectKey, namespace *corev1.Namespace) {
	before := s.mode(key.Name)
	if namespace == nil || namespace.Annotations[routing.TLSAnnotation] == "" {
		delete(s.modes, key.Name)
	} else {
		mode := before
		if err := settings.Choice(&mode, routing.TLSModes()...)(namespace.Annotations[routing.TLSAnnotation]); err != nil {
			s.log.Error("a namespace keeps its last TLS mode", "namespace", key.Name, "annotation", routing.TLSAnnotation, "cause", err)
		}
		s.modes[key.Name] = mode
	}
	if s.mode(key.Name) == before {
		return
	}
	for service := range s.services {
		if service.Namespace == key.Name {
			s.dirty[service] = true
		}
	}
	for pod, uid := range s.podNamed {
		if pod.Namespace == key.Name {
			s.wake(uid)
		}
	}
}

func (s *store) mode(namespace string) routing.TLSMode {
	return cmp.Or(s.modes[namespace], s.defaultMode)
}

func (s *store) wake(uid types.UID) {
	for wake := range s.watchers[uid] {
		(*wake)()
	}
}

// watch calls wake when a pod's facts may have changed, until the returned function is called.
func (s *store) watch(uid types.UID, wake func()) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watchers[uid] == nil {
		s.watchers[uid] = map[*func()]bool{}
	}
	s.watchers[uid][&wake] = true
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if delete(s.watchers[uid], &wake); len(s.watchers[uid]) == 0 {
			delete(s.watchers, uid)
		}
	}
}

func (s *store) facts(namespace string, uid types.UID) mesh.Facts {
	s.mu.Lock()
	defer s.mu.Unlock()
	facts := mesh.Facts{Replicas: s.replicas, Unsure: true, TLS: s.mode(namespace)}
	if pod := s.pods[uid]; pod != nil {
		facts.Unsure, facts.Restarts, facts.Deleting = false, pod.restarts, pod.deleting
	}
	return facts
}

func (s *store) wakeAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for uid := range s.watchers {
		s.wake(uid)
	}
}
