package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
)

const fetchTimeout = 15 * time.Second

type dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// fetch reads JSON from one of lameduck's programs. Dial may be nil.
func fetch(ctx context.Context, dial dialer, address, path string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+path, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DialContext: dial, DisableKeepAlives: true}).RoundTrip(request)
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

// fetchFromPod goes by a port-forward, and for a user who may not, by the API server's proxy.
func (c *cluster) fetchFromPod(ctx context.Context, pod *corev1.Pod, port int, path string, into any) error {
	forward := func(ctx context.Context, _, _ string) (net.Conn, error) { return c.forward(ctx, pod, port) }
	err := fetch(ctx, forward, "localhost", path, into)
	if err == nil {
		return nil
	}
	body, proxyErr := c.client.CoreV1().Pods(pod.Namespace).ProxyGet("http", pod.Name, strconv.Itoa(port), path, nil).DoRaw(ctx)
	if proxyErr != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

// forward opens no local port, which other users of this machine could reach.
func (c *cluster) forward(ctx context.Context, pod *corev1.Pod, port int) (net.Conn, error) {
	url := c.client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("portforward").URL()
	transport, upgrader, err1 := spdy.RoundTripperFor(c.config)
	overWebSocket, err2 := portforward.NewSPDYOverWebsocketDialerForStreaming(url, c.config)
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	plain := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, url)
	session, _, err := portforward.NewFallbackDialerForStreaming(overWebSocket, plain, func(error) bool { return ctx.Err() == nil }).
		Dial(portforward.PortForwardProtocolV1Name)
	if err != nil {
		return nil, fmt.Errorf("forwarding port %d: %w", port, err)
	}
	var data httpstream.Stream
	for _, kind := range []string{corev1.StreamTypeError, corev1.StreamTypeData} {
		header := http.Header{}
		header.Set(corev1.StreamType, kind)
		header.Set(corev1.PortHeader, strconv.Itoa(port))
		header.Set(corev1.PortForwardRequestIDHeader, "0")
		if data, err = session.CreateStream(header); err != nil {
			session.Close()
			return nil, fmt.Errorf("forwarding port %d: %w", port, err)
		}
	}
	near, far := net.Pipe()
	go func() { _, _ = io.Copy(data, far); session.Close() }()
	go func() { _, _ = io.Copy(far, data); far.Close() }()
	return near, nil
}
