package inject

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/internal/settings"
)

const (
	annotationPrefix              = settings.AnnotationPrefix
	autoMode         podspec.Mode = "auto"
)

// choices are a pod's annotations: the sidecar's settings, and those that only the injector reads.
type choices struct {
	settings.Settings
	// variables pass the settings that were annotated on to the sidecar.
	variables []corev1.EnvVar

	mode                              podspec.Mode
	protocols                         map[uint16]routing.Protocol
	skipInbound, skipOutbound, exempt []uint16
	shareProcesses                    bool
	tlsSecret                         string
	cpu, memory                       resource.Quantity
	cpuLimit, memoryLimit             resource.Quantity
}

func (c *choices) ownTable() settings.Table {
	return settings.Table{
		{Name: "mode", Default: "auto", Help: "How traffic reaches the sidecar: transparent, inbound-only or explicit. With auto it is transparent, or explicit where Pod Security forbids that.", Set: settings.Choice(&c.mode, autoMode, podspec.Transparent, podspec.InboundOnly, podspec.Explicit)},
		{Name: "port-protocols", Help: "The protocols of the pod's ports, such as 8080=http,6379=tcp. It overrides their names and their Services.", Set: c.setProtocols},
		{Name: "skip-inbound-ports", Help: "The pod's ports whose traffic goes straight to the app, with commas between.", Set: ports(&c.skipInbound)},
		{Name: "skip-outbound-ports", Help: "Service ports that the pod calls without the sidecar, with commas between.", Set: ports(&c.skipOutbound)},
		{Name: "tls-exempt-ports", Help: "The pod's ports that take anyone under strict, for headless Services, scrapes and other traffic that the mesh does not carry.", Set: ports(&c.exempt)},
		{Name: "share-process-namespace", Default: "false", Help: "With true the app is not PID 1, so SIGTERM ends it even without a handler.", Set: settings.Bool(&c.shareProcesses)},
		{Name: "tls-secret", Help: "In explicit mode, a kubernetes.io/tls Secret with which the sidecar's ports serve TLS.", Set: c.setSecret},
		{Name: "cpu-request", Default: "50m", Help: "The sidecar's CPU request.", Set: quantity(&c.cpu, "100m")},
		{Name: "memory-request", Default: "auto", Help: "Its memory request. With auto it is 112Mi, or 48Mi with the filter off.", Set: settings.OrAuto(&c.memory, quantity(&c.memory, "128Mi"))},
		{Name: "cpu-limit", Help: "Its CPU limit, for namespaces whose quota demands one. A low one makes the filter slow to load.", Set: quantity(&c.cpuLimit, "1")},
		{Name: "memory-limit", Help: "Its memory limit. The filter needs 128Mi to load, and each upload up to 17 MiB more.", Set: quantity(&c.memoryLimit, "512Mi")},
	}
}

// Annotations declares those that only the injector reads, for the reference.
func Annotations() settings.Table { return new(choices).ownTable() }

func readChoices(pod *corev1.Pod, namespace *corev1.Namespace) (*choices, error) {
	c := &choices{}
	shared := c.Table()
	table := slices.Concat(shared, c.ownTable())
	table.Reset()
	for _, key := range slices.Sorted(maps.Keys(pod.Annotations)) {
		if strings.HasPrefix(key, annotationPrefix) && !slices.ContainsFunc(table, func(s settings.Setting) bool { return s.Annotation() == key }) {
			return nil, unknownAnnotation(key, table)
		}
	}
	for i, setting := range table {
		text, ok := pod.Annotations[setting.Annotation()]
		where := "the pod"
		if !ok {
			text, ok = namespace.Annotations[setting.Annotation()]
			where = "its namespace"
		}
		if !ok {
			continue
		}
		if err := setting.Set(text); err != nil {
			return nil, fmt.Errorf("the annotation %s: %q on %s: %w", setting.Annotation(), text, where, err)
		}
		if i < len(shared) {
			// An empty variable means the default, and a lone comma an empty list.
			c.variables = append(c.variables, variable(setting.Variable(), cmp.Or(text, ",")))
		}
	}
	if c.memory.IsZero() {
		c.memory = resource.MustParse(map[bool]string{true: "112Mi", false: "48Mi"}[c.Filter])
	}
	return c, nil
}

func unknownAnnotation(key string, table settings.Table) error {
	if key == podspec.InjectLabel {
		return fmt.Errorf("%s is a label, not an annotation; move it to metadata.labels", key)
	}
	if key == routing.TLSAnnotation {
		return fmt.Errorf("the annotation %s belongs on the namespace", key)
	}
	names := make([]string, len(table))
	for i, setting := range table {
		names[i] = setting.Name
	}
	return fmt.Errorf("the annotation %q is unknown; after %s use one of: %s", key, annotationPrefix, strings.Join(names, ", "))
}

func (c *choices) setProtocols(text string) error {
	c.protocols = map[uint16]routing.Protocol{}
	for _, item := range settings.Items(text) {
		number, word, _ := strings.Cut(item, "=")
		port, err := settings.Port(number)
		protocol := routing.ProtocolOf("", strings.TrimSpace(word))
		if err != nil || protocol == routing.Sniff {
			return errors.New("want a list such as 8080=http,6379=tcp")
		}
		c.protocols[port] = protocol
	}
	return nil
}

func (c *choices) setSecret(text string) error {
	if c.tlsSecret = text; len(validation.IsDNS1123Subdomain(text)) > 0 {
		return errors.New("want the name of a Secret, such as web-tls")
	}
	return nil
}

func ports(into *[]uint16) func(string) error {
	return func(text string) error {
		for _, item := range settings.Items(text) {
			port, err := settings.Port(item)
			if err != nil {
				return errors.New("want a list of ports, such as 5432,9090")
			}
			*into = append(*into, port)
		}
		return nil
	}
}

func quantity(into *resource.Quantity, example string) func(string) error {
	return func(text string) (err error) {
		if *into, err = resource.ParseQuantity(strings.TrimSpace(text)); err != nil || into.Sign() <= 0 {
			return fmt.Errorf("want a quantity, such as %s", example)
		}
		return nil
	}
}
