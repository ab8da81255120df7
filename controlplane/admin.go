package controlplane

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/mesh"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
	"github.com/lameduck-mesh/lameduck/internal/version"
)

func (r *replica) adminRoutes() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /live", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "live") })
	routes.Handle("GET /metrics", promhttp.HandlerFor(r.metrics.registry, promhttp.HandlerOpts{}))
	whenSynced := func(handle http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, request *http.Request) {
			if !r.synced.Load() {
				http.Error(w, "waiting for the first list of Services", http.StatusServiceUnavailable)
				return
			}
			handle(w, request)
		}
	}
	routes.HandleFunc("GET /ready", whenSynced(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ready") }))
	routes.HandleFunc("GET /status", whenSynced(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(r.status()) // the caller has hung up
	}))
	return routes
}

func (r *replica) status() statusapi.ReplicaStatus {
	status := statusapi.ReplicaStatus{Version: version.Number, Problem: r.platform.Problem(), WatchAge: r.platform.WatchAge()}
	roll := r.sidecars.call()
	status.Sidecars = roll.versions
	status.Callers, status.Behind = r.cache.Callers()
	for _, listing := range r.mesh.Listings() {
		service := statusapi.ServiceStatus{Name: listing.Name, Untouched: listing.Untouched}
		for _, e := range listing.Endpoints {
			state := statusapi.Serving
			if listing.Intent[e.Pod] != mesh.Staying || e.Terminating {
				state = statusapi.Draining
			} else if !e.Serving {
				state = statusapi.NotReady
			}
			service.Endpoints = append(service.Endpoints, statusapi.EndpointStatus{
				Address: e.Address, State: state, Routed: listing.Routed[e.Pod],
				Pod: e.PodName, Sidecar: roll.versionOf[e.Pod], EjectedBy: roll.ejectedBy[e.Address.String()],
			})
		}
		slices.SortFunc(service.Endpoints, func(a, b statusapi.EndpointStatus) int { return a.Address.Compare(b.Address) })
		status.Services = append(status.Services, service)
	}
	slices.SortFunc(status.Services, func(a, b statusapi.ServiceStatus) int { return cmp.Compare(a.Name, b.Name) })
	return status
}
