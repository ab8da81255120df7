package e2e_test

import (
	"crypto/tls"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/load"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

func trusting(ca *Certificate, ip string) *tls.Config {
	return &tls.Config{RootCAs: ca.Pool(), ServerName: ip, MinVersion: tls.VersionTLS12}
}

func TestAPodServesTLSAndItsHookDoesNot(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	ca := NewCA(t, nil)
	pod := m.NewPod()
	first := ca.Issue(t, pod.IP, time.Hour)
	second := NewCA(t, ca).Issue(t, pod.IP, time.Hour)
	pod.StartApp()
	pod.StartSidecar(quickly("--tls-cert", first.CertFile, "--tls-key", first.KeyFile, "--hook-token", "s3cr3t")...)
	secure := WithTLS(nil, trusting(ca, pod.IP))
	traffic := m.Ledger.Load(load.Options{
		URL: "http://" + pod.Address, Clients: 4, Dial: secure, Pause: 10 * time.Millisecond,
	})
	serves := func(want *Certificate) bool {
		conn := Must(secure(t.Context(), "tcp", pod.Address))(t).(*tls.Conn)
		defer conn.Close()
		return conn.ConnectionState().PeerCertificates[0].Equal(want.Leaf)
	}

	Check(t, os.WriteFile(first.CertFile, second.ChainPEM[:len(second.ChainPEM)-100], 0o600))
	pod.AwaitLog(first.CertFile + " is not PEM, or is only half written")
	Check(t, os.WriteFile(first.CertFile, second.ChainPEM, 0o600))
	pod.AwaitLog(first.KeyFile + " are not a certificate and its key")
	if !serves(first) {
		t.Error("the last good pair no longer serves")
	}
	Check(t, os.WriteFile(first.KeyFile, second.KeyPEM, 0o600))
	Await(t, "the new certificate", func() bool { return serves(second) })
	traffic.WantNoLoss()

	if (Call{URL: pod.HookAddress + "/status", Dial: secure}).Do(t.Context()).Err == nil || Get(t, pod.Address).OK() {
		t.Error("want TLS on the traffic port alone")
	}
	request := pod.Hold(Call{URL: pod.Address + "/hold", Dial: secure, HTTP2: true})
	hook := Call{
		URL: pod.HookAddress + podspec.HookPath, Header: map[string]string{podspec.TokenHeader: "s3cr3t"},
	}.Start(t)
	pod.AwaitHeld("requests", 1)
	pod.Free()
	WantOK(t, request)
	WantOK(t, hook)
	shown := pod.Log() + Get(t, pod.HookAddress+"/status").Body + Get(t, pod.HookAddress+"/metrics").Body
	if strings.Contains(shown, "s3cr3t") ||
		strings.Contains(shown, strings.Split(string(second.KeyPEM), "\n")[1]) {
		t.Error("a token or a key is shown")
	}
}

// With no mesh, a client of a dead app gets no answer, and so tries another address.
func TestADeadAppBehindTLSGivesNoAnswerUntilItIsBack(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	ca := NewCA(t, nil)
	certificate := ca.Issue(t, "127.0.0.1", time.Hour)
	pod := m.Pod("--filter", "off", "--tls-cert", certificate.CertFile, "--tls-key", certificate.KeyFile)
	call := Call{URL: pod.Address, Dial: WithTLS(nil, trusting(ca, "127.0.0.1"))}
	call.Want(t)

	pod.App.Kill()
	Await(t, "new connections to be closed", func() bool { return call.Do(t.Context()).Err != nil })
	pod.StartApp()
	Await(t, "an answer", func() bool { return call.Do(t.Context()).OK() })
}

func TestTheGatewayServesTLS(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	ca := NewCA(t, nil)
	lightPods(m, 1)
	certificate := ca.Issue(t, "127.0.0.1", time.Hour)
	call := m.Gateway("--tls-cert", certificate.CertFile, "--tls-key", certificate.KeyFile).Call("/seen")
	call.Dial = WithTLS(nil, trusting(ca, "127.0.0.1"))
	if seen := call.Want(t).Body; !strings.Contains(seen, `"X-Forwarded-Proto":["https"]`) {
		t.Errorf("the app saw %s", seen)
	}
}

func TestAGatewayGivesNoAnswerUntilItKnowsItsHosts(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	m.List(m.PlainPod())
	m.Replicas[0].Kill()
	ca := NewCA(t, nil)
	certificate := ca.Issue(t, "127.0.0.1", time.Hour)
	var calls []Call
	for _, flags := range [][]string{nil, {"--tls-cert", certificate.CertFile, "--tls-key", certificate.KeyFile}} {
		call := Call{URL: NewIP() + ":18080", Host: "web"}
		if flags != nil {
			call.Dial = WithTLS(nil, trusting(ca, "127.0.0.1"))
		}
		flags = append([]string{"gateway", "--listen", call.URL, "--controlplane", m.Replicas[0].Address}, flags...)
		// It dials the control plane only once its Envoy listens.
		Run(t, "the gateway", Built(t, "lameduck-sidecar"), flags...).AwaitLog("cannot be reached")
		if answer := call.Do(t.Context()); answer.Err == nil {
			t.Errorf("want the connection closed; got %d %q", answer.Status, answer.Body)
		}
		calls = append(calls, call)
	}
	m.Replicas[0].Start()
	for _, call := range calls {
		Await(t, "an answer", func() bool {
			answer := call.Do(t.Context())
			if answer.Err == nil && !answer.OK() {
				t.Fatalf("got %d %q", answer.Status, answer.Body)
			}
			return answer.OK()
		})
	}
}

func TestAControlPlaneWithCertificatesFromFiles(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	ca := NewCA(t, nil)
	ip := NewIP()
	server := ca.Issue(t, ip, time.Hour)
	address := ip + ":15010"
	Run(t, "the control plane", Built(t, "test/lameduck-controlplane"), "--listen", address, "--services", m.File,
		"--tls-cert", server.CertFile, "--tls-key", server.KeyFile, "--tls-ca", ca.CertFile).AwaitLog("serving")
	as := func(c *Certificate) []string {
		return quickly("--controlplane", address, "--controlplane-ca", ca.CertFile,
			"--controlplane-cert", c.CertFile, "--controlplane-key", c.KeyFile)
	}
	for name, flags := range map[string][]string{
		"no TLS":     quickly("--controlplane", address),
		"another CA": as(NewCA(t, nil).Issue(t, "127.0.0.1", time.Hour)),
		"expired":    as(ca.Issue(t, "127.0.0.1", -time.Minute)),
	} {
		pod := m.Pod(flags...)
		pod.AwaitLog("cannot be reached")
		if pod.Status().Replicas != 0 {
			t.Errorf("%s: it was let in", name)
		}
	}
	pod := m.Pod(as(ca.Issue(t, "127.0.0.1", time.Hour))...)
	pod.AwaitStatus("the control plane", func(s statusapi.Status) bool { return s.Replicas == 1 })
}

// A change to a cluster alone leaves Envoy waiting for endpoints that it already has.
func TestAChangeToAServiceKeepsItsEndpoints(t *testing.T) {
	t.Parallel()
	m := NewMesh(t)
	pod := lightPods(m, 1)[0]
	gateway := m.Gateway()
	traffic := gateway.Load(8, false)
	m.Replicas[0].Kill()
	file := append(servicesFile(pod.Address), "    sidecars: false\n  - name: api\n    endpoints: []\n"...)
	Check(t, os.WriteFile(m.File, file, 0o600))
	m.Replicas[0].Start()
	Await(t, "the new Service", func() bool {
		return Call{URL: gateway.Address, Host: "api"}.Do(t.Context()).Status == 503
	})
	for range 20 {
		traffic.Flow()
	}
	traffic.WantNoLoss()
}
