// Package xds serves the mesh over delta ADS, with go-control-plane's server and
// a cache of its own, and records which caller holds which endpoints. It imports
// packages envoy, wire and change, and knows no source.
package xds

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"log/slog"
	"slices"
	"sync"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/routing"
)

// Cache holds each resource once, encoded, and for each stream only the names
// that it is behind on. So a change costs as much as it has subscribers.
type Cache struct {
	log *slog.Logger
	// patience is how long a caller may leave a response unanswered before it is dropped.
	patience time.Duration
	// Acknowledged is notified when a caller may have caught up, or has gone.
	Acknowledged change.Signal

	mu       sync.Mutex
	revision uint64
	entries  map[key]*entry
	// wildcards subscribe to the cluster of every Service that has hosts.
	wildcards map[*subscription]bool
	// aliases are the ClusterIPs under which a Service's cluster is also found.
	aliases map[string][]string
	streams map[*stream]bool
}

type key struct{ kind, name string }

// entry is kept while it is published or subscribed to.
type entry struct {
	// owner is the Service that published it, or empty.
	owner       string
	resource    *discoveryv3.Resource
	revision    uint64
	hasHosts    bool
	subscribers map[*subscription]bool
}

// NewCache returns an empty one.
func NewCache(patience time.Duration, log *slog.Logger) *Cache {
	return &Cache{
		log: log, patience: patience, entries: map[key]*entry{},
		wildcards: map[*subscription]bool{}, aliases: map[string][]string{}, streams: map[*stream]bool{},
	}
}

// Publish sets a Service's endpoints and its cluster.
func (c *Cache) Publish(service routing.Service, endpoints []routing.Endpoint) uint64 {
	cluster, assignment := envoy.ServiceCluster(service), envoy.Endpoints(service.Name, endpoints)
	c.mu.Lock()
	defer c.mu.Unlock()
	// One bad resource would make Envoy reject all that is sent with it.
	for _, err := range []error{cluster.Validate(), assignment.Validate()} {
		if err != nil {
			c.log.Error("a Service is not valid for Envoy; its last good state keeps serving", "service", service.Name, "cause", err)
			return c.revision + 1
		}
	}
	revision := c.set(key{resource.EndpointType, service.Name}, service.Name, assignment, false)
	c.set(key{resource.ClusterType, service.Name}, service.Name, cluster, len(service.Hosts) > 0)
	var aliases []string
	for _, address := range service.ClusterIPs {
		aliases = append(aliases, address.String())
		c.set(key{resource.ClusterType, address.String()}, service.Name, cluster, false)
	}
	c.setAliases(service.Name, aliases)
	return revision
}

// Withdraw removes a Service.
func (c *Cache) Withdraw(name string) uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setAliases(name, nil)
	c.set(key{resource.ClusterType, name}, "", nil, false)
	return c.set(key{resource.EndpointType, name}, "", nil, false)
}

// PublishPorts sets the port table.
func (c *Cache) PublishPorts(table routing.PortTable) {
	text, _ := json.Marshal(table) //nolint:errchkjson // plain values only
	c.mu.Lock()
	defer c.mu.Unlock()
	c.set(key{routing.PortTableType, routing.PortTableName}, routing.PortTableName, wrapperspb.String(string(text)), false)
}

func (c *Cache) setAliases(service string, aliases []string) {
	for _, old := range c.aliases[service] {
		// Another Service may have been given the ClusterIP already.
		if k := (key{resource.ClusterType, old}); !slices.Contains(aliases, old) && c.entry(k).owner == service {
			c.set(k, "", nil, false)
		}
	}
	if c.aliases[service] = aliases; len(aliases) == 0 {
		delete(c.aliases, service)
	}
}

func (c *Cache) entry(k key) *entry {
	if c.entries[k] == nil {
		c.revision++
		c.entries[k] = &entry{resource: encode(k, nil), revision: c.revision, subscribers: map[*subscription]bool{}}
	}
	return c.entries[k]
}

func (c *Cache) set(k key, owner string, message proto.Message, hasHosts bool) uint64 {
	e, next := c.entry(k), encode(k, message)
	defer c.prune(k)
	if e.owner = owner; next.GetVersion() == e.resource.GetVersion() {
		return e.revision
	}
	c.revision++
	wasListed := e.hasHosts
	e.resource, e.revision, e.hasHosts = next, c.revision, hasHosts
	for sub := range e.subscribers {
		sub.markDirty(k.name)
	}
	if wasListed || hasHosts {
		for sub := range c.wildcards {
			sub.markDirty(k.name)
		}
	}
	return e.revision
}

func (c *Cache) prune(k key) {
	if e := c.entries[k]; e != nil && e.owner == "" && len(e.subscribers) == 0 {
		delete(c.entries, k)
	}
}

// encode versions a resource by its content, so that replicas agree. It is nil for one that does not exist.
func encode(k key, message proto.Message) *discoveryv3.Resource {
	if message == nil && k.kind != resource.EndpointType {
		return nil
	}
	if message == nil {
		// Envoy keeps endpoints that are removed, and waits for those that never come.
		message = envoy.Endpoints(k.name, nil)
	}
	packed := envoy.Pack(message)
	sum := sha256.Sum256(packed.GetValue())
	return &discoveryv3.Resource{Name: k.name, Version: hex.EncodeToString(sum[:12]), Resource: packed}
}

// Behind names up to most of the callers that may hold a Service's endpoints from before the given revision.
func (c *Cache) Behind(revisions map[string]uint64, most int) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var names []string
	for service, revision := range revisions {
		e := c.entries[key{resource.EndpointType, service}]
		if e == nil {
			continue
		}
		for sub := range e.subscribers {
			if !sub.held[service].since(revision, e) && !slices.Contains(names, sub.stream.name) {
				if names = append(names, sub.stream.name); len(names) == most {
					return names
				}
			}
		}
	}
	return names
}

// Callers counts the connected Envoys, and names those that are behind on any endpoints.
func (c *Cache) Callers() (connected int, behind []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for s := range c.streams {
		sub := s.subscriptions[resource.EndpointType]
		if sub == nil {
			continue
		}
		connected++
		for name, held := range sub.held {
			if e := c.entries[key{sub.kind, name}]; e != nil && !held.since(e.revision, e) {
				behind = append(behind, s.name)
				break
			}
		}
	}
	slices.Sort(behind)
	return connected, behind
}
