package file

import (
	"testing"

	"github.com/lameduck-mesh/lameduck/envoy"
)

// A file that is accepted must give Services that Envoy takes.
func FuzzServicesFile(f *testing.F) {
	f.Add("services:\n  - name: web\n    hosts: [a.example, '*.b.example']\n    endpoints: [127.0.0.1:8012]\n")
	f.Add("\ufeffservices:\r\n- &a {name: web, sidecars: false, endpoints: ['[::1]:80']}\r\n- *a\r\n")
	f.Add(`{"services": [{"name": "web", "replay": "off", "slow-start": "3s", "endpoints": []}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		services, err := Parse([]byte(text))
		if err != nil {
			return
		}
		names := map[string]bool{}
		for _, service := range services {
			cluster := envoy.ServiceCluster(service.Service)
			envoy.Pack(cluster)
			if err := cluster.Validate(); err != nil || names[service.Name] {
				t.Errorf("the Service %q is invalid, or there twice: %v", service.Name, err)
			}
			names[service.Name] = true
		}
	})
}
