package xds

import (
	"slices"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	cachev3 "github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
)

// subscription is one stream's interest in one kind of resource. The cache's lock guards it.
type subscription struct {
	stream *stream
	kind   string
	held   map[string]*holding
	dirty  map[string]bool
	// owed is true until the first response, which a client of clusters waits for even if it is empty.
	owed bool
	// watch is set while the server will take one response. So a client that
	// stops reading gets no more, and costs only its dirty names.
	watch   chan cachev3.DeltaResponse
	request *cachev3.DeltaRequest
}

// holding is what a caller has of one resource.
type holding struct {
	// sent is the version that it will have if it takes all that is on its way.
	sent string
	// acked is the last revision that it is known to have.
	acked      uint64
	unanswered int
	rejected   bool
}

// since reports whether the caller is known to hold the resource as of revision, or later.
func (h *holding) since(revision uint64, current *entry) bool {
	return h.acked >= revision || h.unanswered == 0 && !h.rejected && h.sent == current.resource.GetVersion()
}

// delivery is one resource in a response that awaits its answer.
type delivery struct {
	held     *holding
	revision uint64
}

func (sub *subscription) take(request *cachev3.DeltaRequest, first bool) {
	c := sub.stream.cache
	names := request.GetResourceNamesSubscribe()
	if sub.kind == resource.ClusterType && (slices.Contains(names, "*") || first && len(names) == 0) {
		c.wildcards[sub], sub.owed = true, true
		for name, version := range request.GetInitialResourceVersions() {
			sub.held[name], sub.dirty[name] = &holding{sent: version}, true
		}
		for k, e := range c.entries {
			if e.hasHosts {
				sub.dirty[k.name] = true
			}
		}
		return
	}
	for _, name := range names {
		e := c.entry(key{sub.kind, name})
		e.subscribers[sub], sub.dirty[name] = true, true
		version, reconnected := request.GetInitialResourceVersions()[name]
		switch {
		case sub.held[name] != nil:
			sub.held[name].sent = unknown // asking again means that it wants it again
		case !reconnected:
			// It holds nothing, and will never be sent anything older than this.
			sub.held[name] = &holding{sent: unknown, acked: e.revision}
		case version == e.resource.GetVersion():
			sub.held[name] = &holding{sent: version, acked: e.revision}
		default:
			sub.held[name] = &holding{sent: version}
		}
	}
	for _, name := range request.GetResourceNamesUnsubscribe() {
		sub.drop(name)
	}
}

// unknown is the version of a resource about which a client has been told nothing.
const unknown = "?"

func (sub *subscription) drop(name string) {
	c, k := sub.stream.cache, key{sub.kind, name}
	delete(sub.held, name)
	delete(sub.dirty, name)
	if e := c.entries[k]; e != nil {
		delete(e.subscribers, sub)
		c.prune(k)
	}
}

func (sub *subscription) markDirty(name string) {
	sub.dirty[name] = true
	sub.flush()
}

// flush answers the watch with all that has changed, if there is a watch and anything has.
func (sub *subscription) flush() {
	if sub.watch == nil {
		return
	}
	c := sub.stream.cache
	response := &discoveryv3.DeltaDiscoveryResponse{TypeUrl: sub.kind}
	var deliveries []delivery
	for name := range sub.dirty {
		e := c.entries[key{sub.kind, name}]
		if e == nil || c.wildcards[sub] && !e.hasHosts {
			e = &entry{}
		}
		if sub.held[name] == nil {
			sub.held[name] = &holding{}
		}
		held := sub.held[name]
		if held.sent == e.resource.GetVersion() {
			continue
		}
		if e.resource != nil {
			response.Resources = append(response.Resources, e.resource)
		} else if response.RemovedResources = append(response.RemovedResources, name); c.wildcards[sub] {
			delete(sub.held, name)
		}
		held.sent = e.resource.GetVersion()
		held.unanswered++
		deliveries = append(deliveries, delivery{held, e.revision})
	}
	clear(sub.dirty)
	if len(deliveries) == 0 && !sub.owed {
		return
	}
	sub.stream.unsent[response] = deliveries
	// The server's channel has room for one response of each kind.
	sub.watch <- &cachev3.DeltaPassthroughResponse{DeltaRequest: sub.request, DeltaDiscoveryResponse: response, NextVersionMap: map[string]string{}}
	sub.watch, sub.request, sub.owed = nil, nil, false
}
