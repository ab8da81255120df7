package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/load"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
)

// mesh is a control plane, a gateway and some pods, on loopback.
type mesh struct {
	dir, envoy string
	meshed     bool
	screen     *screen

	controlPlane, admin, gateway string
	processes                    []*process
	listed                       []string
	podCount, addressCount       int
}

type pod struct {
	*process
	name, app, endpoint, hook string
}

func (m *mesh) ledger() string   { return filepath.Join(m.dir, "ledger") }
func (m *mesh) services() string { return filepath.Join(m.dir, "services.yaml") }

func (m *mesh) start(ctx context.Context) ([]*pod, error) {
	m.controlPlane, m.admin, m.gateway = m.newAddress(), m.newAddress(), m.newAddress()
	var pods []*pod
	for range podCount {
		p, err := m.startPod()
		if err != nil {
			return nil, err
		}
		pods, m.listed = append(pods, p), append(m.listed, p.endpoint)
	}
	if err := m.writeServices(); err != nil {
		return nil, err
	}
	if _, err := m.run("lameduck-controlplane", "--listen", m.controlPlane, "--admin", m.admin, "--services", m.services()); err != nil {
		return nil, err
	}
	hook := m.newAddress()
	if _, err := m.run("lameduck-sidecar", "gateway", "--listen", m.gateway, "--hook", hook, "--controlplane", m.controlPlane); err != nil {
		return nil, err
	}
	for _, p := range pods {
		if err := m.awaitPod(ctx, p); err != nil {
			return nil, err
		}
	}
	return pods, m.await(ctx, "the gateway", func() bool { return get(ctx, hook+"/ready", nil) })
}

func (m *mesh) startPod() (*pod, error) {
	m.podCount++
	p := &pod{name: "web-" + strconv.Itoa(m.podCount), app: m.newAddress()}
	m.screen.set(p.name, "starting")
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	command := []string{self, AppCommand, p.app, m.ledger()}
	if p.endpoint = p.app; m.meshed {
		p.endpoint, p.hook = m.newAddress(), m.newAddress()
		command = append([]string{
			"lameduck-sidecar", "--app", p.app, "--listen", p.endpoint, "--hook", p.hook,
			"--controlplane", m.controlPlane, "--callers", "mesh", "--",
		}, command...)
	}
	p.process, err = m.run(command[0], command[1:]...)
	return p, err
}

func (m *mesh) awaitPod(ctx context.Context, p *pod) error {
	err := m.await(ctx, p.name, func() bool {
		var status statusapi.Status
		if m.meshed && get(ctx, p.hook+"/status", &status) && status.Filter == "loading" {
			m.screen.set(p.name, "loading the filter")
			return false
		}
		return (!m.meshed || status.Filter != "") && get(ctx, p.app, nil)
	})
	if err == nil {
		m.screen.set(p.name, "serving")
	}
	return err
}

// replace does what a rolling update does: it lists a new pod, then stops an old one and delists it.
func (m *mesh) replace(ctx context.Context, old *pod) (drain string, err error) {
	next, err := m.startPod()
	if err != nil {
		return "", err
	}
	if err := m.awaitPod(ctx, next); err != nil {
		return "", err
	}
	if err := m.list(ctx, append(m.listed, next.endpoint)); err != nil {
		return "", err
	}
	if m.meshed {
		m.screen.set(old.name, "draining")
	}
	old.signal(syscall.SIGTERM)
	if err := m.await(ctx, old.name+" to exit", old.ended); err != nil {
		return "", err
	}
	state := "gone"
	if found := regexp.MustCompile(`msg=released seconds=(\S+) reason=(\S+)`).FindStringSubmatch(old.output()); found != nil {
		drain = fmt.Sprintf("%s s (%s)", found[1], found[2])
		state += ", drained in " + drain
	}
	m.screen.set(old.name, state)
	return drain, m.list(ctx, slices.DeleteFunc(m.listed, func(endpoint string) bool { return endpoint == old.endpoint }))
}

func (m *mesh) list(ctx context.Context, endpoints []string) error {
	m.listed = endpoints
	if err := m.writeServices(); err != nil {
		return err
	}
	return m.await(ctx, "the control plane", func() bool {
		var status statusapi.ReplicaStatus
		return get(ctx, m.admin+"/status", &status) && len(status.Services) == 1 && len(status.Services[0].Endpoints) == len(endpoints)
	})
}

func (m *mesh) writeServices() error {
	text := fmt.Sprintf("services:\n  - name: web\n    sidecars: %t\n    endpoints:\n", m.meshed)
	for _, endpoint := range m.listed {
		text += "      - " + endpoint + "\n"
	}
	return os.WriteFile(m.services(), []byte(text), 0o600)
}

// newAddress is on a loopback address that this process's id makes ours.
func (m *mesh) newAddress() string {
	m.addressCount++
	pid, port := os.Getpid(), 20000+m.addressCount
	if m.meshed {
		port += 100
	}
	return fmt.Sprintf("127.%d.%d.%d:%d", 128+pid>>16&63, pid>>8&255, pid&255, port)
}

func get(ctx context.Context, target string, into any) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+target, nil)
	if err != nil {
		return false
	}
	request.Close = true
	response, err := load.Transport(false).RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK && (into == nil || json.NewDecoder(response.Body).Decode(into) == nil)
}
