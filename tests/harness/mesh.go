package harness

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/load"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
)

// Mesh is a services file, with the control planes, gateways and pods that a test starts around it.
type Mesh struct {
	t      testing.TB
	Ledger Ledger
	File   string
	// Replicas are given to each pod and gateway that is started.
	Replicas []*Replica
	// NextCgroup, if set, is the folder of the cgroup in which the next program starts.
	NextCgroup string
	services   map[string][]string
	pods       int
}

// NewMesh starts one control plane, with a Service "web" that has no endpoints.
func NewMesh(t testing.TB, flags ...string) *Mesh {
	t.Helper()
	m := &Mesh{
		t: t, Ledger: NewLedger(t), File: filepath.Join(t.TempDir(), "services.yaml"), services: map[string][]string{},
	}
	m.ListAs("web")
	m.AddReplica(flags...)
	return m
}

// program is a command for one of our programs: built with the race detector, unless its speed or memory matters.
func (m *Mesh) program(name string, args ...string) *exec.Cmd {
	cgroup := m.NextCgroup
	m.NextCgroup = ""
	if _, timed := m.t.(*testing.B); !timed && cgroup == "" {
		name = "test/" + name
	}
	args = append([]string{Built(m.t, name)}, args...)
	if cgroup != "" {
		args = append([]string{"sh", "-ec", `echo $$ >"$0/cgroup.procs"; exec "$@"`, cgroup}, args...)
	}
	command := exec.Command(args[0], args[1:]...) //nolint:noctx // the test's cleanup ends it
	command.Env = append(os.Environ(),
		"LAMEDUCK_ENVOY="+Built(m.t, "envoy"), "LAMEDUCK_WASM="+Built(m.t, "lameduck.wasm"))
	return command
}

// Replica is a control plane.
type Replica struct {
	*Process
	mesh           *Mesh
	flags          []string
	Address, Admin string
}

// AddReplica starts another control plane on the same file.
func (m *Mesh) AddReplica(flags ...string) *Replica {
	m.t.Helper()
	ip := NewIP()
	r := &Replica{mesh: m, flags: flags, Address: ip + ":15010", Admin: ip + ":15011"}
	m.Replicas = append(m.Replicas, r)
	r.Start()
	return r
}

// Start starts the replica, or starts it again, and waits until it serves. More flags stay for later starts.
func (r *Replica) Start(more ...string) {
	r.flags = append(r.flags, more...)
	t := r.mesh.t
	t.Helper()
	args := append([]string{"--listen", r.Address, "--admin", r.Admin, "--services", r.mesh.File}, r.flags...)
	r.Process = Start(t, "the control plane", r.mesh.program("lameduck-controlplane", args...))
	Await(t, "the control plane", func() bool { return Get(t, r.Admin+"/ready").OK() })
}

// Status is the replica's /status.
func (r *Replica) Status() statusapi.ReplicaStatus {
	return GetJSON[statusapi.ReplicaStatus](r.mesh.t, r.Admin+"/status")
}

// Endpoints are a Service's listed addresses, in order: all of them, or only those that are routed.
func (r *Replica) Endpoints(service string, routedOnly bool) (addresses []string) {
	for _, s := range r.Status().Services {
		for _, e := range s.Endpoints {
			if s.Name == service && (e.Routed || !routedOnly) {
				addresses = append(addresses, e.Address.String())
			}
		}
	}
	slices.Sort(addresses)
	return addresses
}

// List makes these pods the endpoints of "web".
func (m *Mesh) List(pods ...*Pod) {
	m.t.Helper()
	addresses := make([]string, len(pods))
	for i, p := range pods {
		addresses[i] = p.Address
	}
	m.ListAs("web", addresses...)
}

// ListWithAnother lists the pod and one more, which does not run, so that the pod is not its Service's last.
func (m *Mesh) ListWithAnother(pod *Pod) {
	m.t.Helper()
	m.List(pod, m.NewPod())
}

// Prepare sets a Service's endpoints for the next ListAs to write.
func (m *Mesh) Prepare(service string, addresses ...string) {
	m.services[service] = slices.Sorted(slices.Values(addresses))
}

// ListAs sets a Service's endpoints, and waits until the replicas and their callers have them.
func (m *Mesh) ListAs(service string, addresses ...string) {
	m.t.Helper()
	m.Prepare(service, addresses...)
	text := "services:\n"
	for _, name := range slices.Sorted(maps.Keys(m.services)) {
		text += fmt.Sprintf("  - name: %s\n    endpoints: [%s]\n", name, strings.Join(m.services[name], ", "))
	}
	Check(m.t, os.WriteFile(m.File, []byte(text), 0o600))
	for _, r := range m.Replicas {
		Await(m.t, "the services file to take effect", func() bool {
			if r.Ended() {
				return true
			}
			return slices.Equal(r.Endpoints(service, false), m.services[service]) && len(r.Status().Behind) == 0
		})
	}
}

// withControlPlanes adds every replica, unless the flags name their own. An empty one means none.
func (m *Mesh) withControlPlanes(flags []string) []string {
	if slices.Contains(flags, "--controlplane") {
		return flags
	}
	var all []string
	for _, r := range m.Replicas {
		all = append(all, "--controlplane", r.Address)
	}
	return append(all, flags...)
}

// Gateway is a sidecar in gateway mode, through which tests call Services.
type Gateway struct {
	Sidecar
	mesh *Mesh
}

// Gateway starts a gateway, and waits until it is ready.
func (m *Mesh) Gateway(flags ...string) *Gateway {
	m.t.Helper()
	ip := NewIP()
	g := &Gateway{Sidecar{t: m.t, Address: ip + ":18080", HookAddress: ip + ":18022"}, m}
	args := append([]string{"gateway", "--listen", g.Address, "--hook", g.HookAddress}, m.withControlPlanes(flags)...)
	g.start("the gateway", m.program("lameduck-sidecar", args...))
	return g
}

// Call is a request for "web".
func (g *Gateway) Call(path string) Call { return Call{URL: g.Address + path, Host: "web"} }

// Load sends numbered POSTs to "web", each of which takes the app 20 ms.
func (g *Gateway) Load(clients int, http2 bool) *Traffic {
	g.t.Helper()
	return g.mesh.Ledger.Load(load.Options{
		URL:     "http://" + g.Address + "/?sleep=20ms",
		Host:    "web",
		Name:    NewIP() + "-",
		Clients: clients,
		HTTP2:   http2,
		Pause:   20 * time.Millisecond,
	})
}

// AwaitPod waits until the gateway's Envoy has the pod. A gateway is ready just before that, and its calls may then
// need a second attempt.
func (g *Gateway) AwaitPod(pod *Pod) {
	g.t.Helper()
	g.AwaitEndpoint(pod.Address)
}

// AwaitEndpoint is AwaitPod for any address.
func (g *Gateway) AwaitEndpoint(address string) {
	g.t.Helper()
	Await(g.t, "the gateway to have "+address, func() bool {
		return strings.Contains(g.askEnvoy("/clusters"), "::"+address+"::")
	})
}

// AddPeerOf lists a new pod beside the only one, which is then no last pod. It returns the new pod.
func (m *Mesh) AddPeerOf(pod *Pod) *Pod {
	peer := m.Pod("--filter", "off")
	m.List(pod, peer)
	pod.AwaitStatus("its peer", func(status statusapi.Status) bool { return status.Peers == 1 })
	return peer
}
