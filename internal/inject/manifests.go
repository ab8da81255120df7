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
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

type object = map[string]any

// Manifests injects every workload in a stream of YAML or JSON. Other documents pass as they are.
// A Namespace earlier in the stream gives its defaults.
func Manifests(input io.Reader, config Config) (output []byte, warnings []string, err error) {
	// PowerShell's redirection writes UTF-16, and editors add a BOM.
	reader := utilyaml.NewYAMLReader(bufio.NewReader(transform.NewReader(input, unicode.BOMOverride(transform.Nop))))
	m := &manifests{config: config, namespaces: map[string]*corev1.Namespace{}}
	var documents [][]byte
	for n := 1; ; n++ {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			document, err = m.document(document)
		}
		if err != nil {
			return nil, nil, fmt.Errorf("document %d: %w", n, err)
		}
		documents = append(documents, document)
	}
	if m.workloads == 0 {
		m.warnings = append(m.warnings, "there is no Pod or workload in the input")
	}
	return bytes.Join(documents, []byte("---\n")), m.warnings, nil
}

type manifests struct {
	config     Config
	namespaces map[string]*corev1.Namespace
	warnings   []string
	workloads  int
	changed    bool
}

func (m *manifests) document(text []byte) ([]byte, error) {
	asJSON, err := yaml.YAMLToJSON(text)
	if err != nil {
		return nil, err
	}
	var o object
	if err := utiljson.Unmarshal(asJSON, &o); err != nil {
		return nil, errors.New("want a Kubernetes object, with apiVersion and kind")
	}
	m.changed = false
	if err := m.object(o); err != nil || !m.changed {
		return text, err
	}
	return yaml.Marshal(o)
}

func (m *manifests) object(o object) error {
	u := unstructured.Unstructured{Object: o}
	var path []string
	switch u.GroupVersionKind().GroupKind().String() {
	case "Namespace":
		namespace := &corev1.Namespace{}
		namespace.Labels, namespace.Annotations = u.GetLabels(), u.GetAnnotations()
		m.namespaces[u.GetName()] = namespace
		return nil
	case "Pod":
	case "Deployment.apps", "ReplicaSet.apps", "StatefulSet.apps", "DaemonSet.apps", "Job.batch", "ReplicationController":
		path = []string{"spec", "template"}
	case "CronJob.batch":
		path = []string{"spec", "jobTemplate", "spec", "template"}
	default:
		items, _ := o["items"].([]any)
		for _, item := range items {
			if inner, ok := item.(object); ok {
				if err := m.object(inner); err != nil {
					return err
				}
			}
		}
		return nil
	}
	m.workloads++
	name := u.GetKind() + " " + u.GetName()
	field, _, _ := unstructured.NestedFieldNoCopy(o, path...)
	template, _ := field.(object)
	if _, ok := template["spec"].(object); !ok {
		return fmt.Errorf("%s has no %s", name, strings.Join(append(path, "spec"), "."))
	}
	warnings, err := m.template(template, m.namespaces[u.GetNamespace()])
	for _, warning := range warnings {
		m.warnings = append(m.warnings, name+": "+warning)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// template changes a pod, or a pod template, in place.
func (m *manifests) template(template object, namespace *corev1.Namespace) ([]string, error) {
	if namespace == nil {
		namespace = &corev1.Namespace{}
	}
	if template["metadata"] == nil {
		template["metadata"] = object{}
	}
	text, err := json.Marshal(template)
	if err != nil {
		return nil, err
	}
	var pod corev1.Pod
	if err := json.Unmarshal(text, &pod); err != nil {
		return nil, fmt.Errorf("%w (the values of labels and annotations must be quoted text)", err)
	}
	result, err := Pod(&pod, namespace, m.config)
	if err != nil || len(result.Patch) == 0 {
		return result.Warnings, err
	}
	if text, err = apply(result.Patch, text); err != nil {
		return nil, err
	}
	clear(template)
	m.changed = true
	return result.Warnings, utiljson.Unmarshal(text, &template)
}

func apply(operations []Operation, document []byte) ([]byte, error) {
	text, err := json.Marshal(operations)
	if err != nil {
		return nil, err
	}
	patch, err := jsonpatch.DecodePatch(text)
	if err != nil {
		return nil, err
	}
	return patch.Apply(document)
}
