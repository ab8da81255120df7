package inject

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// object is a Kubernetes object, or a part of one, as untyped JSON.
type object = map[string]any

// Manifests injects every workload in a stream of YAML or JSON documents, and copies the other documents unchanged.
// A Namespace in the stream gives its defaults to the workloads that follow it.
func Manifests(input io.Reader, config Config) (output []byte, warnings []string, err error) {
	// PowerShell's redirection writes UTF-16, and some editors add a byte order mark.
	asUTF8 := transform.NewReader(input, unicode.BOMOverride(transform.Nop))
	reader := utilyaml.NewYAMLReader(bufio.NewReader(asUTF8))
	m := &manifestInjector{config: config, namespaces: map[string]*corev1.Namespace{}}
	var documents [][]byte
	for number := 1; ; number++ {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			document, err = m.injectDocument(document)
		}
		if err != nil {
			return nil, nil, fmt.Errorf("document %d: %w", number, err)
		}
		documents = append(documents, document)
	}
	if m.workloadsSeen == 0 {
		m.warnings = append(m.warnings, "there is no Pod or workload in the input")
	}
	return bytes.Join(documents, []byte("---\n")), m.warnings, nil
}

// manifestInjector is the state of one call of Manifests.
type manifestInjector struct {
	config           Config
	namespaces       map[string]*corev1.Namespace
	warnings         []string
	workloadsSeen    int
	workloadsChanged int
}

// injectDocument returns the document with its workloads injected. If none changed it returns the same text, so that
// comments and layout survive.
func (m *manifestInjector) injectDocument(text []byte) ([]byte, error) {
	asJSON, err := yaml.YAMLToJSON(text)
	if err != nil {
		return nil, err
	}
	var o object
	if err := utiljson.Unmarshal(asJSON, &o); err != nil {
		return nil, errors.New("want a Kubernetes object, with apiVersion and kind")
	}
	changedBefore := m.workloadsChanged
	if err := m.injectObject(o); err != nil {
		return nil, err
	}
	if m.workloadsChanged == changedBefore {
		return text, nil
	}
	return yaml.Marshal(o)
}

// injectObject changes a workload, or the workloads in a List, in place. It remembers a Namespace.
func (m *manifestInjector) injectObject(o object) error {
	u := &unstructured.Unstructured{Object: o}
	switch u.GroupVersionKind().GroupKind().String() {
	case "Namespace":
		meta := metav1.ObjectMeta{Labels: u.GetLabels(), Annotations: u.GetAnnotations()}
		m.namespaces[u.GetName()] = &corev1.Namespace{ObjectMeta: meta}
		return nil
	case "Pod":
		return m.injectWorkload(u)
	case "Deployment.apps", "ReplicaSet.apps", "StatefulSet.apps", "DaemonSet.apps", "Job.batch",
		"ReplicationController":
		return m.injectWorkload(u, "spec", "template")
	case "CronJob.batch":
		return m.injectWorkload(u, "spec", "jobTemplate", "spec", "template")
	}
	items, _ := o["items"].([]any)
	for _, item := range items {
		inner, ok := item.(object)
		if !ok {
			continue
		}
		if err := m.injectObject(inner); err != nil {
			return err
		}
	}
	return nil
}

// injectWorkload changes the pod template that is at templatePath in a workload.
func (m *manifestInjector) injectWorkload(workload *unstructured.Unstructured, templatePath ...string) error {
	m.workloadsSeen++
	name := workload.GetKind() + " " + workload.GetName()
	field, _, _ := unstructured.NestedFieldNoCopy(workload.Object, templatePath...)
	template, _ := field.(object)
	if _, ok := template["spec"].(object); !ok {
		return fmt.Errorf("%s has no %s", name, strings.Join(append(templatePath, "spec"), "."))
	}
	namespace := m.namespaces[workload.GetNamespace()]
	if namespace == nil {
		namespace = &corev1.Namespace{}
	}
	result, err := injectTemplate(template, namespace, m.config)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	for _, warning := range result.Warnings {
		m.warnings = append(m.warnings, name+": "+warning)
	}
	if len(result.Patch) > 0 {
		m.workloadsChanged++
	}
	return nil
}

// injectTemplate changes a pod or a pod template in place.
func injectTemplate(template object, namespace *corev1.Namespace, config Config) (Result, error) {
	if template["metadata"] == nil {
		template["metadata"] = object{} // the patch adds a label under it
	}
	text, err := json.Marshal(template)
	if err != nil {
		return Result{}, err
	}
	var pod corev1.Pod
	if err := json.Unmarshal(text, &pod); err != nil {
		return Result{}, fmt.Errorf("%w (the values of labels and annotations must be quoted text)", err)
	}
	result, err := Pod(&pod, namespace, config)
	if err != nil || len(result.Patch) == 0 {
		return result, err
	}
	patched, err := applyPatch(result.Patch, text)
	if err != nil {
		return Result{}, err
	}
	clear(template)
	return result, utiljson.Unmarshal(patched, &template)
}
