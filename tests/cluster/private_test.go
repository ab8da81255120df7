//go:build cluster

package cluster_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// apiRelay is a proxy to the real API server, and can hold back its answers without closing anything.
type apiRelay struct {
	url                        string
	stalledWatches, slowSlices atomic.Bool
	// refusedPods fails the reads of single pods, and counts them.
	refusedPods atomic.Bool
	refusals    atomic.Int64
	changed     change.Signal
	// wholeLists counts the lists that are not of a single name.
	wholeLists atomic.Int64
}

func newAPIRelay(t testing.TB) *apiRelay {
	t.Helper()
	r := &apiRelay{}
	proxy := httputil.NewSingleHostReverseProxy(Must(url.Parse(config.Host))(t))
	proxy.Transport = Must(rest.TransportFor(config))(t)
	proxy.FlushInterval = -1
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.ModifyResponse = func(response *http.Response) error {
		request := response.Request
		hold := func(flag *atomic.Bool) {
			r.changed.Until(request.Context(), func() bool { return !flag.Load() })
		}
		if query := request.URL.Query(); query.Has("watch") {
			response.Body = heldBody{response.Body, func() { hold(&r.stalledWatches) }}
		} else if strings.HasSuffix(request.URL.Path, "/endpointslices") && !query.Has("fieldSelector") {
			r.wholeLists.Add(1)
			hold(&r.slowSlices)
		} else if strings.Contains(request.URL.Path, "/pods/") && r.refusedPods.Load() {
			r.refusals.Add(1)
			return http.ErrAbortHandler
		}
		return nil
	}
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *apiRelay) set(flag *atomic.Bool, value bool) {
	flag.Store(value)
	r.changed.Notify()
}

type heldBody struct {
	io.ReadCloser
	hold func()
}

func (b heldBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	b.hold()
	return n, err
}

// private is a control plane that a test has to itself. It runs on the node, behind a relay.
type private struct {
	*Process
	t              testing.TB
	system         string
	relay          *apiRelay
	address, admin string
	args           []string
}

var privatePorts atomic.Int32

// newPrivateMesh returns a namespace whose pods connect only to the control plane that comes with it.
func newPrivateMesh(t testing.TB, flags []string, settings ...string) (*space, *private) {
	t.Helper()
	system := newLabelledSpace(t, nil)
	s := newLabelledSpace(t, nil)
	s.system = system.name
	s.defaults = settings
	port := 16000 + 2*privatePorts.Add(1)
	c := &private{
		t:       t,
		system:  system.name,
		relay:   newAPIRelay(t),
		address: fmt.Sprint(nodeIP, ":", port),
		admin:   fmt.Sprint("127.0.0.1:", port+1),
	}
	Must(command(fmt.Sprintf(`---
{apiVersion: v1, kind: Service, metadata: {name: lameduck-controlplane}, spec: {ports: [{name: tls, port: 15010}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4,
 endpoints: [{addresses: [%s]}], ports: [{name: tls, port: %d}],
 metadata: {name: node, labels: {kubernetes.io/service-name: lameduck-controlplane}}}`, nodeIP, port), "sh", "-c",
		`kubectl -n "$0" apply -f - && kubectl -n "$0" create role mesh --verb get --resource configmaps &&
		 kubectl -n "$0" create rolebinding mesh --role mesh --group system:serviceaccounts`, system.name))(t)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	Check(t, os.WriteFile(kubeconfig, fmt.Appendf(nil,
		"{current-context: c, contexts: [{name: c, context: {cluster: c}}], "+
			"clusters: [{name: c, cluster: {server: %q}}]}", c.relay.url), 0o600))
	c.args = append([]string{
		"--listen", c.address, "--admin", c.admin, "--kubeconfig", kubeconfig, "--namespace", system.name,
	}, flags...)
	c.start()
	c.awaitReady()
	return s, c
}

func (c *private) start() {
	c.t.Helper()
	//nolint:noctx // the test's cleanup ends it
	command := exec.Command(Built(c.t, "test/lameduck-controlplane"), c.args...)
	command.Env = append(os.Environ(), podspec.PodIPsVariable+"="+nodeIP)
	c.Process = Start(c.t, "the control plane", command)
}

func (c *private) awaitReady() {
	c.t.Helper()
	Await(c.t, "the control plane", func() bool { return Get(c.t, c.admin+"/ready").OK() })
}

func (c *private) status() statusapi.ReplicaStatus {
	return GetJSON[statusapi.ReplicaStatus](c.t, c.admin+"/status")
}

// routes reports whether the addresses are exactly those that the port 80 of the Service web is routed to.
func (c *private) routes(s *space, addresses ...string) bool {
	var routed []string
	for _, service := range c.status().Services {
		for _, e := range service.Endpoints {
			if service.Name == s.name+"/web:80" && e.Routed {
				routed = append(routed, e.Address.String())
			}
		}
	}
	slices.Sort(routed)
	return slices.Equal(routed, slices.Sorted(slices.Values(addresses)))
}
