package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const fetchTimeout = 15 * time.Second

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// send makes one request, on a connection of its own.
func send(ctx context.Context, dial dialFunc, method, target string, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+target, nil)
	if err != nil {
		return nil, err
	}
	request.Header = header
	transport := &http.Transport{DialContext: dial, DisableKeepAlives: true}
	return transport.RoundTrip(request)
}

// dialPod connects to a pod's port by a port-forward, whatever the address.
func (c *cluster) dialPod(pod *corev1.Pod, port int) dialFunc {
	return func(ctx context.Context, _, _ string) (net.Conn, error) { return c.portForward(ctx, pod, port) }
}

// fetch reads JSON over HTTP from one of lameduck's programs. With a nil dial it connects directly.
func fetch(ctx context.Context, dial dialFunc, address, path string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	response, err := send(ctx, dial, http.MethodGet, address+path, http.Header{})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %d", path, response.StatusCode)
	}
	if json.NewDecoder(response.Body).Decode(into) != nil {
		return fmt.Errorf("%s is not lameduck's", path)
	}
	return nil
}

// fetchFromPod reads JSON from a pod by a port-forward. If that fails, as for a user who lacks the right, it tries
// the API server's proxy. If both fail it returns the port-forward's error.
func (c *cluster) fetchFromPod(ctx context.Context, pod *corev1.Pod, port int, path string, into any) error {
	forwardErr := fetch(ctx, c.dialPod(pod, port), "localhost", path, into)
	if forwardErr == nil {
		return nil
	}
	pods := c.client.CoreV1().Pods(pod.Namespace)
	path, query, _ := strings.Cut(path, "?")
	values, _ := url.ParseQuery(query) // we wrote it
	parameters := map[string]string{}
	for name := range values {
		parameters[name] = values.Get(name)
	}
	body, err := pods.ProxyGet("http", pod.Name, strconv.Itoa(port), path, parameters).DoRaw(ctx)
	if err != nil {
		return forwardErr
	}
	return json.Unmarshal(body, into)
}
