package controlplane

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestFlagsThatDoNotGoTogether(t *testing.T) {
	const (
		onHosts   = "--listen 127.0.0.1:1 --services s.yaml "
		inCluster = "--listen :1 --kubeconfig k "
	)
	for args, want := range map[string]string{
		"--services s.yaml":                               "--listen is needed",
		"--listen :1":                                     "outside a cluster",
		"--listen :1 --services s.yaml":                   "can be reached from other hosts",
		onHosts + "extra":                                 "unexpected argument",
		onHosts + "--kubeconfig k":                        "not both",
		onHosts + "--tls-cert c":                          "go together",
		onHosts + "--tls strict":                          "--tls needs Kubernetes",
		onHosts + "--webhook :2 --image i":                "--webhook needs",
		inCluster + "--webhook :2":                        "--webhook needs",
		inCluster + "--tls-cert c --tls-key k --tls-ca a": "go together",
	} {
		_, err := parseOptions(strings.Fields(args), func(string) string { return "" })
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", args, err, want)
		}
	}
}

func TestFlagsThatAreAccepted(t *testing.T) {
	inCluster := func(name string) string { return map[string]string{"KUBERNETES_SERVICE_HOST": "10.96.0.1"}[name] }
	for _, args := range []string{
		"--listen :1",
		"--listen :1 --webhook :2 --image i --tls strict",
		"--listen :1 --services s.yaml --insecure",
		"--listen :1 --services s.yaml --tls-cert c --tls-key k --tls-ca a",
	} {
		o, err := parseOptions(strings.Fields(args), inCluster)
		if err != nil {
			t.Errorf("%s: %v", args, err)
		} else if o.ackTimeout != time.Minute || o.staleAfter != 15*time.Second || o.certificateLife != 24*time.Hour {
			t.Errorf("%s: the defaults are %+v", args, o)
		}
	}
}
