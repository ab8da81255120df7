//go:build network

package network_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// netPod is a network namespace that is wired like a pod's, with the test as its node and its kubelet.
// There is no control plane, so its calls go by the ClusterIP.
type netPod struct {
	*Network
	t             testing.TB
	ip, clusterIP string
	link          string
	sidecar       *Process
}

var netPods atomic.Int32

// newNetPod makes a pod, and a ClusterIP that leads to it on every port.
func newNetPod(t testing.TB) *netPod {
	t.Helper()
	n := netPods.Add(1)
	subnet := fmt.Sprintf("10.%d.%d.", 1+n/250, n%250)
	p := &netPod{
		t:         t,
		ip:        subnet + "2",
		clusterIP: fmt.Sprintf("10.96.%d.%d", n/250, n%250),
		link:      fmt.Sprint("pod", n),
	}
	command := exec.CommandContext(t.Context(), "sleep", "infinity")
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	pid := Start(t, "a pod's sandbox", command).Command.Process.Pid
	p.Network = NetworkOf(t, pid)
	Check(t, shell(fmt.Sprintf(`ip link add %[1]s type veth peer name eth0 netns %[2]d
		ip address add %[3]s1/24 dev %[1]s
		ip link set %[1]s up
		echo 1 >/proc/sys/net/ipv4/ip_forward
		nft 'add table ip %[1]s { chain in { type nat hook prerouting priority -100
			ip daddr %[4]s dnat to %[5]s; }; }'`,
		p.link, pid, subnet, p.clusterIP, p.ip)))
	p.Output("sh", "-ec", fmt.Sprintf(`ip link set lo up
		ip link set eth0 up
		ip address add %s/24 dev eth0
		ip route add 10.0.0.0/8 via %s1`, p.ip, subnet))
	return p
}

// mesh gives the pod capture and a sidecar.
func (p *netPod) mesh(ports []podspec.Port, flags ...string) *netPod {
	t := p.t
	t.Helper()
	spec := podspec.Pod{
		Mode:       podspec.Transparent,
		Mesh:       &podspec.Mesh{ServiceCIDRs: []netip.Prefix{netip.MustParsePrefix("10.96.0.0/16")}},
		Ports:      ports,
		Containers: []podspec.Container{{Name: "app"}},
	}
	sidecar := func(args ...string) *exec.Cmd {
		asProxy := []string{"--setgid", strconv.Itoa(podspec.ProxyID), Built(t, "test/lameduck-sidecar")}
		command := p.Command(append(asProxy, args...)...)
		command.Env = append(os.Environ(),
			"LAMEDUCK_ENVOY="+Built(t, "envoy"),
			"LAMEDUCK_WASM="+Built(t, "lameduck.wasm"),
			podspec.PodVariable+"="+string(Must(json.Marshal(spec))(t)),
			podspec.PodIPsVariable+"="+p.ip,
			podspec.PodUIDVariable+"="+p.link,
		)
		return command
	}
	if capture := Start(t, "capture", sidecar("capture")); capture.Wait() != 0 || capture.Log() != "" {
		t.Fatal("capture failed, or warned")
	}
	p.sidecar = Start(t, p.link+"'s sidecar", sidecar(append([]string{"--filter", "off"}, flags...)...))
	p.hook().AwaitReady()
	return p
}

func (p *netPod) hook() *Sidecar { return SidecarAt(p.t, fmt.Sprint(p.ip, ":", podspec.HookPort)) }

// end stops the sidecar as kubelet does after the app, and then takes the pod's network away.
func (p *netPod) end() {
	p.t.Helper()
	if p.sidecar != nil {
		p.sidecar.Signal(syscall.SIGTERM)
		p.sidecar.Wait()
	}
	Check(p.t, shell("ip link delete "+p.link))
}
