package sidecar

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/certs"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/settings"
)

const usage = "  lameduck-sidecar --app ADDR [--listen :8012] [--hook :8022] [--controlplane ADDR]... " +
	"[SETTINGS] [-- COMMAND...]\n" +
	"  lameduck-sidecar gateway --listen ADDR --controlplane ADDR... [--hook ADDR] [SETTINGS]"

// options are all that a sidecar or a gateway is told at its start.
type options struct {
	settings.Settings
	gateway bool

	app, listen, hook netip.AddrPort
	controlPlanes     []string
	services          []string
	grace             time.Duration
	hookToken         string
	tlsCert, tlsKey   string
	linkFiles         certs.Files
	envoy, wasm       string
	command           []string

	// In Kubernetes the injector sets these.
	pod    *podspec.Pod
	podIPs []netip.Addr
	podUID string
	cpus   int

	// memoryLimit is the memory limit of the sidecar's cgroup at its start, in bytes. It is zero if there is none.
	memoryLimit int64
}

func (o *options) table() settings.Table {
	loopback := netip.MustParseAddr("127.0.0.1")
	all := everyAddress()
	table := settings.Table{
		{
			Name:    "listen",
			Default: ":8012",
			Help:    "Where Envoy takes traffic.",
			Set:     settings.Address(&o.listen, all),
		},
		{
			Name:    "hook",
			Default: ":8022",
			Help:    "Where the hook, /ready, /status and /metrics are served, always as plain HTTP.",
			Set:     settings.Address(&o.hook, all),
		},
		{
			Name: "controlplane",
			Help: "A control-plane replica, or a name for several. Give it once for each.",
			Set:  settings.HostPorts(&o.controlPlanes),
		},
		{
			Name: "controlplane-ca",
			Help: "Outside Kubernetes, the CA of a control plane that serves TLS. The three files are " +
				"read for each connection.",
			Set: settings.Text(&o.linkFiles.CA),
		},
		{
			Name: "controlplane-cert",
			Help: "The PEM certificate to show it.",
			Set:  settings.Text(&o.linkFiles.Cert),
		},
		{
			Name: "controlplane-key",
			Help: "Its key.",
			Set:  settings.Text(&o.linkFiles.Key),
		},
		{
			Name:    "grace-period",
			Default: "60s",
			Help:    "The time from the hook to the kill.",
			Set:     settings.Duration(&o.grace, 0),
		},
		{
			Name: "hook-token",
			Help: "What X-Lameduck-Token must hold to start a drain. Without it, only this host can start one.",
			Set:  settings.Text(&o.hookToken),
		},
		{
			Name: "tls-cert",
			Help: "A PEM certificate chain, with which --listen serves TLS. It is read again when it " +
				"changes.",
			Set: settings.Text(&o.tlsCert),
		},
		{
			Name: "tls-key",
			Help: "The PEM key for --tls-cert.",
			Set:  settings.Text(&o.tlsKey),
		},
		{
			Name: "envoy",
			Help: "The Envoy program. By default it is looked for beside this one, then on PATH.",
			Set:  settings.Text(&o.envoy),
		},
		{
			Name: "wasm",
			Help: "The filter's file. By default lameduck.wasm is looked for in the same way.",
			Set:  settings.Text(&o.wasm),
		},
	}
	if !o.gateway {
		table = append(settings.Table{
			{
				Name: "app",
				Help: "Where the app listens.",
				Set:  settings.Address(&o.app, loopback),
			},
			{
				Name: "service",
				Help: "The Services that this pod is of, with commas between. By default the control plane " +
					"says.",
				Set: settings.List(&o.services, "", "web,web-admin"),
			},
		}, table...)
	}
	table = append(table, o.Table()...)
	// A gateway may share a host with sidecars, so it has no default ports. It needs no gate, and so no filter. It is
	// the first proxy that clients reach, so it trusts no other.
	gatewayDefaults := map[string]string{"listen": "", "hook": "", "filter": "off", "trusted-proxies": "none"}
	for i := range table {
		if value, ok := gatewayDefaults[table[i].Name]; ok && o.gateway {
			table[i].Default = value
		}
	}
	return table
}

// Flags declares the sidecar's flags, for the reference.
func Flags() settings.Table { return new(options).table() }

// everyAddress is the unspecified address that covers all of this host's address families.
func everyAddress() netip.Addr {
	probe, err := net.ListenUDP("udp6", &net.UDPAddr{IP: net.IPv6unspecified})
	if err != nil {
		return netip.IPv4Unspecified()
	}
	probe.Close()
	return netip.IPv6Unspecified()
}

func parseOptions(args []string, getenv func(string) string) (*options, error) {
	o := &options{}
	if len(args) > 0 && args[0] == "gateway" {
		o.gateway = true
		args = args[1:]
	}
	var err error
	o.command, err = o.table().Parse("Usage:\n"+usage, args, getenv)
	if err != nil {
		return nil, err
	}
	if err := o.readPod(getenv); err != nil {
		return nil, err
	}
	return o, o.check()
}

// readPod reads the variables that the injector sets. Outside Kubernetes there are none.
func (o *options) readPod(getenv func(string) string) error {
	text := getenv(podspec.PodVariable)
	if text == "" {
		return nil
	}
	if err := json.Unmarshal([]byte(text), &o.pod); err != nil {
		return fmt.Errorf("reading %s, which the injector writes: %w", podspec.PodVariable, err)
	}
	for _, item := range settings.Items(getenv(podspec.PodIPsVariable)) {
		ip, err := netip.ParseAddr(item)
		if err != nil {
			return fmt.Errorf("reading %s: %w", podspec.PodIPsVariable, err)
		}
		o.podIPs = append(o.podIPs, ip)
	}
	if len(o.podIPs) == 0 {
		return fmt.Errorf("%s must hold the pod's addresses", podspec.PodIPsVariable)
	}
	o.Filter = o.Filter && o.pod.Mode != podspec.Ingress // it would have nothing to count
	o.podUID = getenv(podspec.PodUIDVariable)
	_ = settings.Number(&o.cpus, 1, 256)(getenv(podspec.CPUsVariable)) // with no CPU request there is one worker
	return nil
}

func (o *options) check() error {
	switch {
	case o.gateway && !o.listen.IsValid():
		return errors.New("a gateway needs --listen, such as --listen :8080")
	case o.gateway && len(o.controlPlanes) == 0:
		return errors.New("a gateway needs --controlplane, such as --controlplane 127.0.0.1:15010")
	case o.gateway && len(o.command) > 0:
		return errors.New("a gateway runs no COMMAND")
	case !o.gateway && o.pod == nil && !o.app.IsValid():
		return errors.New("--app is needed: where the app listens, such as --app 127.0.0.1:8080")
	case overlap(o.listen, o.app):
		return errors.New("--listen and --app are the same address, so Envoy would call itself; " +
			"use, say, --listen :8012 --app 127.0.0.1:8080")
	case overlap(o.listen, o.hook) || overlap(o.hook, o.listen) || overlap(o.hook, o.app):
		return errors.New("--hook needs an address of its own, such as --hook :8022")
	case (o.tlsCert == "") != (o.tlsKey == ""):
		return errors.New("--tls-cert and --tls-key go together, such as --tls-cert tls.crt --tls-key tls.key")
	case o.linkFiles.Partial():
		return errors.New("--controlplane-ca, --controlplane-cert and --controlplane-key go together")
	case o.pod == nil && o.Policy.Cleanup > 0 && o.Policy.Cleanup >= o.grace:
		return fmt.Errorf("--cleanup %v leaves no time to drain; make it shorter than --grace-period, which is %v",
			o.Policy.Cleanup, o.grace)
	}
	return nil
}

// overlap reports whether a listener at a would also get the connections to b.
func overlap(a, b netip.AddrPort) bool {
	if !a.IsValid() || a.Port() != b.Port() {
		return false
	}
	return a.Addr() == b.Addr() || a.Addr().IsUnspecified() && (b.Addr().IsLoopback() || b.Addr().IsUnspecified())
}

func (o *options) workers() int {
	switch {
	case o.Workers > 0:
		return o.Workers
	case o.pod != nil:
		return max(o.cpus, 1)
	}
	return min(runtime.GOMAXPROCS(0), 2)
}

func (o *options) retryMemory() int64 {
	if o.RetryMemory > 0 {
		return o.RetryMemory
	}
	return o.shareOfLimit(8, 64<<20)
}

// smallBodyMemory bounds the sum of the bodies for which Envoy keeps at most envoy.SmallBody. It comes on top of
// retryMemory, and is well below the amount at which the sidecar resets streams or refuses requests.
func (o *options) smallBodyMemory() int64 { return o.shareOfLimit(4, 128<<20) }

// shareOfLimit returns the sidecar's memory limit divided by divisor, but no more than most. With no limit it is most.
func (o *options) shareOfLimit(divisor, most int64) int64 {
	if o.memoryLimit > 0 {
		return min(o.memoryLimit/divisor, most)
	}
	return most
}

// name is how people and the control plane refer to this sidecar.
func (o *options) name() string {
	host, _ := os.Hostname()
	if o.gateway {
		return fmt.Sprintf("gateway %s on %s", o.listen, host)
	}
	return fmt.Sprintf("sidecar %s on %s", o.listen, host)
}

// source returns the address to dial the control plane from. Outside Kubernetes, a replica identifies the pod by it.
func (o *options) source() netip.Addr {
	if o.pod != nil || o.listen.Addr().IsUnspecified() {
		return netip.Addr{}
	}
	return o.listen.Addr()
}

// addresses returns the addresses under which a services file may list this pod.
func (o *options) addresses() []string {
	if o.pod != nil {
		return nil
	}
	if !o.listen.Addr().IsUnspecified() {
		return []string{o.listen.String()}
	}
	var addresses []string
	own, _ := net.InterfaceAddrs() // if this fails, the pod is never unrouted, which is safe
	for _, address := range own {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			addresses = append(addresses, netip.AddrPortFrom(prefix.Addr(), o.listen.Port()).String())
		}
	}
	return addresses
}
