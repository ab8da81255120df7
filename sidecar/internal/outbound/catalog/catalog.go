// Package catalog keeps what the control plane says of the Services that a pod calls: their clusters, and the tables of
// their ports.
package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"sync"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/link"
)

const (
	clusterType = "type.googleapis.com/envoy.config.cluster.v3.Cluster"
	// maxLookups bounds what a port scan can make the control plane keep.
	// Further Services are called by their ClusterIP.
	maxLookups = 4096
)

type request = discoveryv3.DeltaDiscoveryRequest

// Catalog follows the clusters of the Services that this pod calls, and keeps them while no replica answers.
type Catalog struct {
	link *link.Link
	// tables names the port tables to subscribe to. A gateway has none, and subscribes to all Services that have hosts.
	tables []string
	// Changed is notified when Contents may have changed.
	Changed change.Signal

	mu       sync.Mutex
	contents Contents
	// versions and tableVersions hold the xDS version of each cluster and of each port table.
	versions, tableVersions map[string]string
	// lookups holds the subscribed Services, by name.
	lookups map[string]*lookup
}

// lookup is the subscription to one Service. A name that is dropped and looked up again gets a new lookup.
type lookup struct {
	answered bool
}

// Contents is a snapshot of a catalog, not to be changed.
type Contents struct {
	// Revision is zero until the control plane has first answered.
	Revision int
	Services map[string]envoy.Service
	// Ports and PodPorts are the port tables for ClusterIPs and for pods' addresses. Each is nil until it has arrived.
	// TablesRevision counts their changes.
	Ports, PodPorts routing.PortTable
	TablesRevision  int
}

// IsStrict reports whether a destination takes only TLS, as far as the tables say.
func (c Contents) IsStrict(destination netip.AddrPort) bool {
	_, strict := cmp.Or(c.PodPorts.At(destination), c.Ports.At(destination)).Split()
	return strict
}

// New returns a catalog that does nothing until Run.
func New(replicas *link.Link, tables ...string) *Catalog {
	return &Catalog{
		link:          replicas,
		tables:        tables,
		tableVersions: map[string]string{},
		versions:      map[string]string{},
		lookups:       map[string]*lookup{},
	}
}

// Contents is a snapshot.
func (c *Catalog) Contents() Contents {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.contents
}

// Lookup subscribes to a Service, and returns it if it exists. It waits for the answer only if a replica is connected.
func (c *Catalog) Lookup(ctx context.Context, name string) (envoy.Service, bool) {
	c.mu.Lock()
	if c.lookups[name] == nil && len(c.lookups) >= maxLookups {
		// An ingress controller looks up pods, which come and go. Free space by dropping the names that were not found.
		maps.DeleteFunc(c.lookups, func(name string, l *lookup) bool {
			return l.answered && c.contents.Services[name].Cluster == nil
		})
	}
	if c.lookups[name] == nil && len(c.lookups) < maxLookups {
		c.lookups[name] = &lookup{}
		c.Changed.Notify()
	}
	c.mu.Unlock()
	if len(c.link.View().Updates) > 0 {
		c.Changed.Until(ctx, func() bool {
			c.mu.Lock()
			defer c.mu.Unlock()
			return c.lookups[name] == nil || c.lookups[name].answered
		})
	}
	service, exists := c.Contents().Services[name]
	return service, exists
}

// Run follows the control plane until ctx ends.
func (c *Catalog) Run(ctx context.Context) {
	for {
		err := c.runStream(ctx)
		if !change.Sleep(ctx, 50*time.Millisecond, nil) {
			return
		}
		c.link.Log.Debug("following Services", "cause", err)
	}
}

// runStream takes clusters from one replica, until the stream breaks.
func (c *Catalog) runStream(ctx context.Context) error {
	var subscribing sync.WaitGroup
	defer subscribing.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	conn := c.link.AnyReplica(ctx)
	if conn == nil {
		return ctx.Err()
	}
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).DeltaAggregatedResources(ctx)
	if err != nil {
		return err
	}
	var sending sync.Mutex
	send := func(r *request) {
		sending.Lock()
		defer sending.Unlock()
		_ = stream.Send(r) // Recv gives the cause
	}
	subscribing.Go(func() { c.subscribe(ctx, send) })
	for {
		response, err := stream.Recv()
		if err != nil {
			return err
		}
		if err := c.take(response); err != nil {
			c.link.Log.Error("the last good Services keep serving", "cause", err)
		}
		send(&request{TypeUrl: response.GetTypeUrl(), ResponseNonce: response.GetNonce()})
	}
}

// subscribe sends the stream's subscriptions, each once, until ctx ends. The first request of each type lists the
// versions that the catalog already has.
func (c *Catalog) subscribe(ctx context.Context, send func(*request)) {
	if len(c.tables) > 0 {
		c.mu.Lock()
		held := maps.Clone(c.tableVersions)
		c.mu.Unlock()
		send(&request{TypeUrl: routing.PortTableType, ResourceNamesSubscribe: c.tables, InitialResourceVersions: held})
	}
	asked := map[string]*lookup{}
	var next *request
	hasChanges := func() bool {
		next = c.nextSubscription(asked)
		return len(next.GetResourceNamesSubscribe())+len(next.GetResourceNamesUnsubscribe()) > 0
	}
	for c.Changed.Until(ctx, hasChanges) {
		send(next)
	}
}

// nextSubscription returns the request that brings a stream's subscriptions up to date. It updates asked, which holds
// the names that the stream subscribes to.
func (c *Catalog) nextSubscription(asked map[string]*lookup) *request {
	c.mu.Lock()
	defer c.mu.Unlock()
	next := &request{TypeUrl: clusterType}
	if len(asked) == 0 {
		next.InitialResourceVersions = maps.Clone(c.versions)
	}
	wanted := c.lookups
	if len(c.tables) == 0 {
		wanted = map[string]*lookup{"*": nil}
	}
	for name, l := range wanted {
		if last, ok := asked[name]; !ok || last != l {
			next.ResourceNamesSubscribe = append(next.ResourceNamesSubscribe, name)
			asked[name] = l
		}
	}
	for name := range asked {
		if _, ok := wanted[name]; !ok {
			next.ResourceNamesUnsubscribe = append(next.ResourceNamesUnsubscribe, name)
			delete(asked, name)
		}
	}
	return next
}

func (c *Catalog) take(response *discoveryv3.DeltaDiscoveryResponse) error {
	defer c.Changed.Notify()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.contents.Revision++
	if response.GetTypeUrl() == routing.PortTableType {
		return c.takePorts(response)
	}
	services := map[string]envoy.Service{}
	maps.Copy(services, c.contents.Services)
	c.contents.Services = services
	for _, name := range response.GetRemovedResources() {
		delete(services, name)
		delete(c.versions, name)
		c.noteAnswer(name)
	}
	// The control plane sends nothing twice, so one bad cluster must not cost the others.
	var failures []error
	for _, resource := range response.GetResources() {
		name := resource.GetName()
		c.noteAnswer(name)
		service, err := readService(resource)
		if err != nil {
			failures = append(failures, err)
			continue
		}
		services[name] = service
		c.versions[name] = resource.GetVersion()
	}
	return errors.Join(failures...)
}

func readService(resource *discoveryv3.Resource) (envoy.Service, error) {
	cluster := &clusterv3.Cluster{}
	if err := resource.GetResource().UnmarshalTo(cluster); err != nil {
		return envoy.Service{}, fmt.Errorf("reading cluster %q: %w", resource.GetName(), err)
	}
	return envoy.ReadService(cluster)
}

func (c *Catalog) noteAnswer(name string) {
	if l := c.lookups[name]; l != nil {
		l.answered = true
	}
}

func (c *Catalog) takePorts(response *discoveryv3.DeltaDiscoveryResponse) error {
	for _, resource := range response.GetResources() {
		var text wrapperspb.StringValue
		var table routing.PortTable
		err := resource.GetResource().UnmarshalTo(&text)
		if err == nil {
			err = json.Unmarshal([]byte(text.GetValue()), &table)
		}
		if err != nil {
			return fmt.Errorf("reading the port table: %w", err)
		}
		c.tableVersions[resource.GetName()] = resource.GetVersion()
		c.contents.TablesRevision++
		if resource.GetName() == routing.PodTableName {
			c.contents.PodPorts = table
		} else {
			c.contents.Ports = table
		}
	}
	return nil
}
