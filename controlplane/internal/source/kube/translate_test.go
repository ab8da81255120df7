package kube

import (
	"fmt"
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestPortsSlicesAndFamilies(t *testing.T) {
	service := parse[corev1.Service](t, `
metadata: {namespace: shop, name: web, annotations: {lameduck.dev/hosts: "Web.example.com, not a host"}}
spec:
  type: NodePort
  ipFamilies: [IPv4, IPv6]
  clusterIPs: [10.96.0.7, "fd00::7"]
  ports:
    - {name: cache, appProtocol: redis, port: 6379, protocol: TCP}
    - {name: http-web, port: 80, protocol: TCP}
    - {name: dns, port: 53, protocol: UDP}`)
	slices := []*discoveryv1.EndpointSlice{
		parse[discoveryv1.EndpointSlice](t, `
addressType: IPv4
ports: [{name: http-web, port: 8080}, {name: cache, port: 6379}]
endpoints:
  - {addresses: [10.0.0.1], targetRef: {uid: old}, conditions: {ready: false, serving: true, terminating: true}}`),
		parse[discoveryv1.EndpointSlice](t, `
addressType: IPv4
ports: [{name: http-web, port: 9090}]
endpoints: [{addresses: [10.0.0.2]}]`),
		parse[discoveryv1.EndpointSlice](t, `
addressType: IPv6
ports: [{name: http-web, port: 9090}]
endpoints: [{addresses: ["fd00::2"], conditions: {ready: false}}]`),
	}
	got := ""
	pods := map[types.UID]*podInfo{"old": {
		spec: podspec.Pod{SkipInbound: []uint16{6379}},
		ips:  []netip.Addr{netip.MustParseAddr("10.0.0.1")},
	}}
	for _, s := range translate(service, slices, pods, routing.TLSOff, claimedHosts(service)) {
		got += fmt.Sprintln(s.Name, s.Protocol, s.ClusterIPs, s.Hosts, "exposed:", s.Exposed)
		for _, e := range s.Endpoints {
			got += fmt.Sprintf("  %v %q serving:%t terminating:%t\n", e.Address, e.Name, e.Serving, e.Terminating)
		}
	}
	const want = `shop/web:6379 tcp [10.96.0.7:6379] [] exposed: true
  10.0.0.1:6379 "" serving:true terminating:true
shop/web:6379/IPv6 tcp [[fd00::7]:6379] [] exposed: true
shop/web:80 http [10.96.0.7:80] [web.example.com] exposed: true
  10.0.0.1:8080 "old" serving:true terminating:true
  10.0.0.2:9090 "" serving:true terminating:false
shop/web:80/IPv6 http [[fd00::7]:80] [] exposed: true
  [fd00::2]:9090 "" serving:false terminating:false
`
	if got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestWhatOnlyKubeProxyCanHonourIsLeftToIt(t *testing.T) {
	type kind struct{ headless, byKubeProxy bool }
	for spec, want := range map[string]kind{
		"clusterIPs: [10.96.0.7]":                                   {},
		"clusterIPs: [None]":                                        {headless: true},
		"clusterIPs: [None], sessionAffinity: ClientIP":             {headless: true},
		"clusterIPs: [10.96.0.7], sessionAffinity: ClientIP":        {byKubeProxy: true},
		"clusterIPs: [10.96.0.7], internalTrafficPolicy: Local":     {byKubeProxy: true},
		"clusterIPs: [10.96.0.7], trafficDistribution: PreferClose": {byKubeProxy: true},
	} {
		service := parse[corev1.Service](t, "spec: {ipFamilies: [IPv4], ports: [{port: 80, protocol: TCP}], "+spec+"}")
		port := translate(service, nil, nil, routing.TLSOff, nil)[0]
		if got := (kind{port.Headless, port.ByKubeProxy}); got != want {
			t.Errorf("%s: got %+v, want %+v", spec, got, want)
		}
	}
}
