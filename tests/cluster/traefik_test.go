//go:build cluster

package cluster_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// traefik is a real Ingress controller. It routes the Host that is a namespace's name to that namespace's web.
type traefik struct {
	*space
	service service
	pods    []*pod
	// routes is a folder that its file provider watches.
	routes string
}

// startTraefik runs it in a namespace of its own. It follows the Ingresses of all.
func startTraefik(t *testing.T, replicas int32, edits ...edit) *traefik {
	t.Helper()
	s := newSpace(t)
	tr := &traefik{space: s, service: s.expose("traefik"), routes: t.TempDir()}
	const resources = "services,secrets,nodes,endpointslices.discovery.k8s.io,ingresses,ingressclasses"
	s.kubectl("create", "clusterrole", s.name, "--verb", "get,list,watch", "--resource", resources)
	s.kubectl("create", "clusterrolebinding", s.name, "--clusterrole", s.name, "--serviceaccount", s.name+":default")
	s.deploy("traefik", replicas, append([]edit{tr.asController}, edits...)...)
	tr.pods = s.await("traefik", int(replicas))
	return tr
}

func (tr *traefik) asController(p *corev1.PodTemplateSpec) {
	app(p).Image = "traefik:test"
	app(p).Args = []string{
		"--entrypoints.web.address=:8080",
		"--ping.entrypoint=web",
		"--providers.kubernetesingress",
		"--providers.file.directory=/routes",
		"--global.checknewversion=false",
		"--global.sendanonymoususage=false",
	}
	app(p).ReadinessProbe.HTTPGet.Path = "/ping"
	app(p).VolumeMounts = []corev1.VolumeMount{{Name: "routes", MountPath: "/routes"}}
	p.Spec.Volumes = []corev1.Volume{{
		Name:         "routes",
		VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: tr.routes}},
	}}
}

// dial connects to the controller, whatever the address. So a URL's host is only its Host.
func (tr *traefik) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, tr.service.address)
}

func (tr *traefik) addRoutes(text string) {
	Check(tr.t, os.WriteFile(filepath.Join(tr.routes, "routes.yaml"), []byte(text), 0o600))
}

// route makes an Ingress that leads a Host to a Service.
func (s *space) route(host, service string) {
	s.t.Helper()
	var ingress any
	Check(s.t, yaml.Unmarshal([]byte(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: `+service+`},
 spec: {rules: [{host: `+host+`, http: {paths: [
   {path: /, pathType: Prefix, backend: {service: {name: `+service+`, port: {number: 80}}}}]}}]}}`), &ingress))
	s.apply(ingress)
}
