//go:build network

package network_test

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// inject does to a network namespace what the injector and kubelet do to a pod.
func inject(t *testing.T, network *Network, ips string, pod podspec.Pod) {
	t.Helper()
	run := func(args ...string) *exec.Cmd {
		command := network.Command(args...)
		command.Env = append(os.Environ(), podspec.PodVariable+"="+string(Must(json.Marshal(pod))(t)),
			podspec.PodIPsVariable+"="+ips, "LAMEDUCK_FILTER=off")
		return command
	}
	if output, err := run(Built(t, "lameduck-sidecar"), "capture").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	sidecar := run("setpriv", "--regid", fmt.Sprint(podspec.ProxyID), "--clear-groups", "--pdeathsig", "KILL",
		Built(t, "lameduck-sidecar"))
	Start(t, "a sidecar", sidecar).AwaitLog("serving")
	ready := Call{URL: "127.0.0.1:8022/ready", Dial: network.Dial}
	Await(t, "/ready", func() bool { return ready.Do(t.Context()).OK() })
}

func TestCaptureInBothFamilies(t *testing.T) {
	t.Parallel()
	for name, families := range map[string][]int{"IPv6": {1}, "dual stack": {0, 1}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ledger := NewLedger(t)
			newNetwork := func(args ...string) (*Network, int) {
				command := exec.CommandContext(t.Context(), Built(t, "test/app"), args...)
				command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
				pid := Start(t, "an app", command).Command.Process.Pid
				return NetworkOf(t, pid), pid
			}
			client, _ := newNetwork()
			server, pid := newNetwork("--listen", ":8080,:8081", "--name", "server", "--ledger", ledger.Path)
			clientIPs := []string{"10.1.0.1", "fd01::1"}
			serverIPs := []string{"10.1.0.2", "fd01::2"}
			clusterIPs := []string{"10.96.0.7", "fd96::7"}
			client.Output("ip", "link", "add", "eth0", "type", "veth", "peer", "name", "eth0", "netns", fmt.Sprint(pid))
			const up = "ip link set lo up; ip link set eth0 up; " +
				"ip addr add $0/24 dev eth0; ip addr add $1/64 dev eth0 nodad;"
			server.Output("sh", "-ec", up, serverIPs[0], serverIPs[1])
			client.Output("sh", "-ec", up+"ip route add default via 10.1.0.2; ip -6 route add default via fd01::2",
				clientIPs[0], clientIPs[1])
			// In kube-proxy's place, and after capture.
			client.Output("nft", `add table inet services { chain out { type nat hook output priority -90
				ip daddr 10.96.0.7 dnat ip to 10.1.0.2; ip6 daddr fd96::7 dnat ip6 to fd01::2; }; }`)

			var mesh podspec.Mesh
			Check(t, json.Unmarshal([]byte(`{"serviceCIDRs": ["10.96.0.0/16", "fd96::/112"]}`), &mesh))
			pod := podspec.Pod{
				Mode: podspec.Transparent, Mesh: &mesh,
				Ports: append(webPort(), podspec.Port{App: 8081, Protocol: routing.Unknown, Probed: true}),
			}
			inject(t, client, strings.Join(clientIPs[families[0]:], ","), pod)
			inject(t, server, strings.Join(serverIPs[families[0]:], ","), pod)
			captureCalls(client, 8080, 8081)

			for _, family := range families {
				for _, ip := range []string{serverIPs[family], clusterIPs[family]} {
					for _, port := range []string{"8080", "8081"} {
						seen := Call{URL: net.JoinHostPort(ip, port) + "/seen", Dial: client.Dial}.Want(t).Body
						if !strings.Contains(seen, `"X-Forwarded-For":["`+clientIPs[family]+`"]`) {
							t.Errorf("%s port %s: the app saw %s", ip, port, seen)
						}
					}
				}
			}
			metrics := ScrapeWith(t, Call{URL: "127.0.0.1:8022/metrics", Dial: client.Dial}, "lameduck_fallbacks_total")
			if want := fmt.Sprintf("lameduck_fallbacks_total %d\n", 2*len(families)); !strings.Contains(metrics, want) {
				t.Errorf("want only the calls to ClusterIPs captured: %s", metrics)
			}
		})
	}
}
