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
	// maxLookups bounds what a port scan can make the control plane keep. Further Services go by their ClusterIP.
	maxLookups = 4096
)

// Catalog follows the clusters of the Services that this pod calls, and keeps them while no replica answers.
type Catalog struct {
	link *Link
	// everything is for a gateway, which follows all Services that have hosts and needs no port table.
	everything bool
	// Changed follows Contents.
	Changed change.Signal

	mu       sync.Mutex
	contents Contents
	versions map[string]string
	// answered holds each name that was asked for.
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
	return &Catalog{link: link, everything: everything, versions: map[string]string{}, answered: map[string]bool{}}
}

// Contents is a snapshot.
func (c *Catalog) Contents() Contents {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.contents
}

// Lookup follows a Service from now on, and returns its cluster, or nil. It waits only if a replica is there to answer.
func (c *Catalog) Lookup(ctx context.Context, name string) *clusterv3.Cluster {
	c.mu.Lock()
	if _, asked := c.answered[name]; !asked && len(c.answered) < maxLookups {
		c.answered[name] = false
		c.Changed.Notify()
	}
	c.mu.Unlock()
	if len(c.link.View().Notices) > 0 {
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
	for change.Sleep(ctx, 0, nil) {
		if err := c.follow(ctx); ctx.Err() == nil {
			c.link.Log.Debug("following Services", "cause", err)
			change.Sleep(ctx, 50*time.Millisecond, nil)
		}
	}
}

func (c *Catalog) follow(ctx context.Context) error {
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
	send := func(request *discoveryv3.DeltaDiscoveryRequest) {
		sending.Lock()
		defer sending.Unlock()
		_ = stream.Send(request) // Recv gives the cause
	}
	go c.subscribe(ctx, send)
	for {
		response, err := stream.Recv()
		if err != nil {
			return err
		}
		if err := c.take(response); err != nil {
			c.link.Log.Error("the last good Services keep serving", "cause", err)
		}
		send(&discoveryv3.DeltaDiscoveryRequest{TypeUrl: response.GetTypeUrl(), ResponseNonce: response.GetNonce()})
	}
}

// subscribe asks for each name once on a stream, and in its first request says what is held already.
func (c *Catalog) subscribe(ctx context.Context, send func(*discoveryv3.DeltaDiscoveryRequest)) {
	if !c.everything {
		send(&discoveryv3.DeltaDiscoveryRequest{TypeUrl: routing.PortTableType, ResourceNamesSubscribe: []string{routing.PortTableName}})
	}
	asked := map[string]bool{}
	var request *discoveryv3.DeltaDiscoveryRequest
	for c.Changed.Until(ctx, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		request = &discoveryv3.DeltaDiscoveryRequest{TypeUrl: clusterType}
		if len(asked) == 0 {
			request.InitialResourceVersions = maps.Clone(c.versions)
		}
		names := []string{"*"}
		if !c.everything {
			names = slices.Collect(maps.Keys(c.answered))
		}
		request.ResourceNamesSubscribe = slices.DeleteFunc(names, func(name string) bool { return asked[name] })
		return len(request.GetResourceNamesSubscribe()) > 0
	}) {
		for _, name := range request.GetResourceNamesSubscribe() {
			asked[name] = true
		}
		send(request)
	}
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
		name, cluster := resource.GetName(), &clusterv3.Cluster{}
		c.answered[name] = true
		if err := resource.GetResource().UnmarshalTo(cluster); err != nil {
			return fmt.Errorf("reading cluster %q: %w", name, err)
		}
		clusters[name], c.versions[name] = cluster, resource.GetVersion()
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
