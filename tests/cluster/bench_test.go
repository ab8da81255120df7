//go:build cluster

package cluster_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lameduck-mesh/lameduck/tests/bench/cost"
	"github.com/lameduck-mesh/lameduck/tests/bench/results"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

// until polls more finely than Await, and returns the seconds since began.
func until(b *testing.B, began time.Time, done func() bool) float64 {
	for ; !done(); time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > Patience {
			b.Fatal("waited too long")
		}
	}
	return time.Since(began).Seconds()
}

func BenchmarkDeletes(b *testing.B) {
	const rounds = 5
	sleeps := func(p *corev1.PodTemplateSpec) {
		app(p).Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 15}}}
	}
	contenders := []struct {
		name        string
		pod, client []edit

		space       *space
		from        Dialer
		address     string
		gone, ready []float64
		sent, lost  int
	}{
		{name: "no hook", pod: []edit{unmeshed}, client: []edit{unmeshed}},
		{name: "`preStop: sleep 15`", pod: []edit{unmeshed, sleeps}, client: []edit{unmeshed}},
		{name: "lameduck, outside callers", client: []edit{unmeshed}},
		{name: "lameduck, mesh callers"},
		{name: "lameduck, `callers: mesh`", pod: []edit{with("callers=mesh")}},
	}
	for i := range contenders {
		c := &contenders[i]
		c.space = newSpace(b)
		c.space.deploy("web", 3, c.pod...)
		c.address = c.space.expose("web").address
		c.from = c.space.run("client", c.client...).dialer()
		c.space.await("web", 3)
	}
	for round := range rounds {
		for i := range contenders {
			c := &contenders[i]
			s := c.space
			name := fmt.Sprint("new-", round)
			began := time.Now()
			object := s.podObject(name, c.pod...)
			Must(client.CoreV1().Pods(s.name).Create(b.Context(), object, metav1.CreateOptions{}))(b)
			c.ready = append(c.ready, until(b, began, func() bool { return isReady(s.list(name)[0]) }))
			s.await(name, 1)[0].delete(1)

			// Kubelet is slow to stop a pod that became ready moments ago.
			traffic := s.load(c.from, c.address)
			p := s.await("web", 3)[round%3]
			time.Sleep(4 * time.Second)
			began = time.Now()
			p.delete()
			c.gone = append(c.gone, until(b, began, p.gone))
			s.await("web", 3, p)
			c.lost += len(traffic.Finish())
			c.sent += traffic.Sent()
		}
	}
	table := results.Table{Head: []string{
		"contender", "delete to gone, s", "requests lost", "of", "creation to Ready, s",
	}}
	for _, c := range contenders {
		table.Add(c.name, results.Median(c.gone), results.One(float64(c.lost)),
			results.One(float64(c.sent)), results.Median(c.ready))
	}
	table.Save(b, "deletes")
}

// BenchmarkTransparent puts all the contenders in the networks of pods, and has them call a Service.
func BenchmarkTransparent(b *testing.B) {
	s := newSpace(b, "workers=1")
	// pair returns a caller, and a pod of a Service whose port leads to port.
	pair := func(name string, port int, edits ...edit) (caller, callee *pod, address string) {
		toPort := func(web *corev1.Service) { web.Spec.Ports[0].TargetPort = intstr.FromInt(port) }
		address = s.expose(name, toPort).address
		callee = s.run(name, append(edits, func(p *corev1.PodTemplateSpec) {
			app(p).Ports = append(app(p).Ports, corev1.ContainerPort{Name: "http-backend", ContainerPort: 9000})
		})...)
		Start(b, "the backend", callee.network().Command(Built(b, "test/standin"), "--listen", ":9000", "backend"))
		return s.run(name+"-caller", edits...), callee, address
	}
	var chains []cost.Chain
	for i, name := range []string{"two plain Envoys", "two more, the control"} {
		caller, callee, address := pair(fmt.Sprint("plain-", i), 9001, unmeshed)
		start := func(p *pod, listen, next string) int {
			command := p.network().Command(cost.PlainEnvoy(b, listen, next, "", "")...)
			return Start(b, "Envoy", command).Command.Process.Pid
		}
		pids := []int{start(callee, "0.0.0.0:9001", "127.0.0.1:9000"), start(caller, "127.0.0.1:9002", address)}
		chains = append(chains, cost.Chain{Name: name, Address: "127.0.0.1:9002", PIDs: pids, From: caller.network()})
	}
	for _, filter := range []string{"on", "off"} {
		caller, callee, address := pair("filter-"+filter, 9000, with("filter="+filter))
		chains = append(chains, cost.Chain{
			Name: "two sidecars, filter " + filter, Address: address, From: caller.network(),
			PIDs: []int{
				callee.pid("envoy"), callee.pid("lameduck-sidecar"),
				caller.pid("envoy"), caller.pid("lameduck-sidecar"),
			},
		})
	}
	for _, c := range chains {
		s.awaitAnswer(c.From.Dial, c.Address)
	}
	cpu := cost.PerRequest(b, chains)
	time.Sleep(15 * time.Second)
	table := results.Table{Head: []string{
		"contender", "CPU a request, µs", "over plain Envoy's", "memory in the called pod, MiB", "in the caller",
	}}
	for i, c := range chains {
		half := len(c.PIDs) / 2
		table.Add(c.Name, results.Median(cpu[i]), results.Ratio(cpu[i], cpu[0]),
			results.One(Memory(b, c.PIDs[:half]...)), results.One(Memory(b, c.PIDs[half:]...)))
	}
	table.Save(b, "transparent")
}

func BenchmarkManyServices(b *testing.B) {
	// Kubelet gives a pod variables for each Service in its own namespace.
	s := newSpace(b, "filter=off")
	elsewhere := newSpace(b)
	s.run("web")
	var called []string
	for n := range 10 {
		called = append(called, s.expose(fmt.Sprint("web-", n), func(web *corev1.Service) {
			web.Spec.Selector["app"] = "web"
		}).address)
	}
	table := results.Table{Head: []string{
		"Services in the cluster", "a pod that calls 10, with the filter off, MiB", "a control-plane replica, MiB",
	}}
	for _, total := range []int{10, 5000} {
		for n := 10; n < total; n++ {
			elsewhere.expose(fmt.Sprint("other-", n), func(other *corev1.Service) {
				other.Spec.Selector = nil
				other.Spec.Ports[0].Port = int32(80 + n%20)
			})
		}
		p := s.run(fmt.Sprint("caller-", total))
		for _, address := range called {
			traffic := s.load(p.dialer(), address)
			traffic.WantNoLoss()
		}
		time.Sleep(15 * time.Second)
		admin := replicaAdmin(b)
		table.Add(fmt.Sprint(total), results.One(Memory(b, p.pid("envoy"), p.pid("lameduck-sidecar"))),
			results.One(Metric(b, admin, "process_resident_memory_bytes")/(1<<20)))
	}
	table.Save(b, "services")
}
