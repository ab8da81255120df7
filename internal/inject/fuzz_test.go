package inject_test

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-mesh/lameduck/internal/inject"
	"github.com/lameduck-mesh/lameduck/internal/settings"
)

// What inject writes, it must be able to read again.
func FuzzManifests(f *testing.F) {
	example, err := os.ReadFile("testdata/input.yaml")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(example)
	f.Add([]byte(`{"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "a", "image": "a"}]}}`))
	f.Add([]byte("apiVersion: v1\nkind: List\nitems:\n- &p\n  apiVersion: v1\n  kind: Pod\n  spec: {}\n- *p\n"))
	f.Fuzz(func(t *testing.T, input []byte) {
		config := inject.Config{Image: "lameduck", System: "lameduck-system"}
		output, _, err := inject.Manifests(bytes.NewReader(input), config)
		if err != nil {
			return
		}
		if _, _, err := inject.Manifests(bytes.NewReader(output), config); err != nil {
			t.Errorf("its own output is refused: %v\n%s", err, output)
		}
	})
}

// An annotation that is accepted must give a patch that can be sent.
func FuzzAnnotations(f *testing.F) {
	table := slices.Concat(new(settings.Settings).Table(), inject.Annotations())
	for i, setting := range table {
		f.Add(uint(i), setting.Default)
		f.Add(uint(i), "8080=http, 6379=tcp")
	}
	f.Fuzz(func(t *testing.T, index uint, value string) {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app"}}}}
		pod.Annotations = map[string]string{table[index%uint(len(table))].Annotation(): value}
		result, err := inject.Pod(pod, &corev1.Namespace{}, inject.Config{Image: "lameduck"})
		if err != nil {
			return
		}
		if _, err := json.Marshal(result.Patch); err != nil || len(result.Patch) == 0 && result.Skipped == "" {
			t.Errorf("%v gives the patch %v: %v", pod.Annotations, result.Patch, err)
		}
	})
}
