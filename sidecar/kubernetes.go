package sidecar

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/chart"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/capture"
)

// runCapture is the init container.
func runCapture(ctx context.Context, log *slog.Logger) error {
	var o options
	if err := o.readPod(os.Getenv); err != nil {
		return err
	} else if o.pod == nil {
		return errors.New("capture runs only in an injected pod")
	}
	var ranges []netip.Prefix
	if o.pod.Mode == podspec.Transparent {
		mesh := o.pod.Mesh
		if mesh == nil {
			var err error
			if mesh, err = readMesh(ctx, o.pod.System); err != nil {
				log.Warn("the ranges of ClusterIPs are unknown, so this pod's own calls go without the sidecar", "cause", err)
			}
		}
		for _, prefix := range mesh.ServiceCIDRs {
			// Envoy listens only in the families that the pod has.
			if slices.ContainsFunc(o.podIPs, func(ip netip.Addr) bool { return ip.Is4() == prefix.Addr().Is4() }) {
				ranges = append(ranges, prefix)
			}
		}
	}
	return capture.Apply(*o.pod, ranges)
}

// readMesh asks the API server for the mesh's ConfigMap. It is one GET, which is not worth client-go's memory.
// The result is never nil.
func readMesh(ctx context.Context, system string) (*podspec.Mesh, error) {
	mesh := &podspec.Mesh{}
	token, tokenErr := os.ReadFile(podspec.APICredentialsDir + "/token")
	authority, authorityErr := os.ReadFile(podspec.APICredentialsDir + "/ca.crt")
	if err := errors.Join(tokenErr, authorityErr); err != nil {
		return mesh, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	server := net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+server+"/api/v1/namespaces/"+system+"/configmaps/"+chart.MeshConfigMap, nil)
	if err != nil {
		return mesh, err
	}
	request.Header.Set("Authorization", "Bearer "+string(token))
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return mesh, err
	}
	defer response.Body.Close()
	var config struct {
		Data map[string]string `json:"data"`
	}
	if response.StatusCode != http.StatusOK || json.NewDecoder(response.Body).Decode(&config) != nil {
		return mesh, fmt.Errorf("reading the ConfigMap %s/%s: %s; is lameduck installed?", system, chart.MeshConfigMap, response.Status)
	}
	return mesh, json.Unmarshal([]byte(config.Data[chart.MeshKey]), mesh)
}
