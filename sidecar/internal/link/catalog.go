package link

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/routing"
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
	link *Link
	// everything is for a gateway, which follows all Services that have hosts and needs no port table.
	everything bool
	// Changed is notified when Contents may have changed.
	Changed change.Signal

	mu       sync.Mutex
	contents Contents
	versions map[string]string
	// answered has a key for each name that was asked for, which is true once a replica has answered.
	answered map[string]bool
}

// Contents is a snapshot of a catalog, not to be changed.
type Contents struct {
	// Revision is zero until the control plane has first answered.
	Revision int
	Clusters map[string]*clusterv3.Cluster
	Ports    routing.PortTable
}

// NewCatalog returns one that does nothing until Run.
func NewCatalog(link *Link, everything bool) *Catalog {
	return &Catalog{
		link:       link,
		everything: everything,
		versions:   map[string]string{},
		answered:   map[string]bool{},
	}
}

// Contents is a snapshot.
func (c *Catalog) Contents() Contents {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.contents
}

// Lookup follows a Service from now on, and returns its cluster, or nil.
// It waits only if a replica is there to answer.
func (c *Catalog) Lookup(ctx context.Context, name string) *clusterv3.Cluster {
	c.mu.Lock()
	if _, asked := c.answered[name]; !asked && len(c.answered) < maxLookups {
		c.answered[name] = false
		c.Changed.Notify()
	}
	c.mu.Unlock()
	if len(c.link.View().Updates) > 0 {
		c.Changed.Until(ctx, func() bool {
			c.mu.Lock()
			defer c.mu.Unlock()
			answered, asked := c.answered[name]
			return answered || !asked
		})
	}
	return c.Contents().Clusters[name]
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
	conn := c.link.anyReplica(ctx)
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

// subscribe asks for each name once on a stream, and in its first request says what is held already.
func (c *Catalog) subscribe(ctx context.Context, send func(*request)) {
	if !c.everything {
		send(&request{TypeUrl: routing.PortTableType, ResourceNamesSubscribe: []string{routing.PortTableName}})
	}
	asked := map[string]bool{}
	var next *request
	hasNewNames := func() bool {
		next = c.nextSubscription(asked)
		return len(next.GetResourceNamesSubscribe()) > 0
	}
	for c.Changed.Until(ctx, hasNewNames) {
		for _, name := range next.GetResourceNamesSubscribe() {
			asked[name] = true
		}
		send(next)
	}
}

// nextSubscription is a request for the names that a stream has not asked for yet.
func (c *Catalog) nextSubscription(asked map[string]bool) *request {
	c.mu.Lock()
	defer c.mu.Unlock()
	next := &request{TypeUrl: clusterType}
	if len(asked) == 0 {
		next.InitialResourceVersions = maps.Clone(c.versions)
	}
	names := []string{"*"}
	if !c.everything {
		names = slices.Collect(maps.Keys(c.answered))
	}
	next.ResourceNamesSubscribe = slices.DeleteFunc(names, func(name string) bool { return asked[name] })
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
	clusters := map[string]*clusterv3.Cluster{}
	maps.Copy(clusters, c.contents.Clusters)
	c.contents.Clusters = clusters
	for _, name := range response.GetRemovedResources() {
		delete(clusters, name)
		delete(c.versions, name)
		c.answered[name] = true
	}
	for _, resource := range response.GetResources() {
		name := resource.GetName()
		cluster := &clusterv3.Cluster{}
		c.answered[name] = true
		if err := resource.GetResource().UnmarshalTo(cluster); err != nil {
			return fmt.Errorf("reading cluster %q: %w", name, err)
		}
		clusters[name] = cluster
		c.versions[name] = resource.GetVersion()
	}
	return nil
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
		c.contents.Ports = table
	}
	return nil
}
