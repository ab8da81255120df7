package catalog

import (
	"slices"
	"testing"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"

	"github.com/lameduck-mesh/lameduck/envoy"
	"github.com/lameduck-mesh/lameduck/internal/routing"
	"github.com/lameduck-mesh/lameduck/sidecar/internal/link"
)

func give(t *testing.T, c *Catalog, name string, removed ...string) {
	t.Helper()
	cluster := envoy.ServiceCluster(routing.Service{Name: name})
	resource := &discoveryv3.Resource{Name: name, Version: "v1", Resource: envoy.Pack(cluster)}
	err := c.take(&discoveryv3.DeltaDiscoveryResponse{
		TypeUrl:          clusterType,
		Resources:        []*discoveryv3.Resource{resource},
		RemovedResources: removed,
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestACatalogsSnapshotsNeverChange(t *testing.T) {
	c := New(link.New(link.Options{}))
	give(t, c, "web")
	before := c.Contents()
	give(t, c, "api", "web")
	after := c.Contents()
	if len(before.Services) != 1 || before.Services["web"].Name != "web" {
		t.Errorf("the earlier one has become %v", before.Services)
	}
	if len(after.Services) != 1 || after.Services["api"].Name != "api" || after.Revision <= before.Revision {
		t.Errorf("the later one is %+v", after)
	}
}

func TestWithNoReplicaALookupAnswersAtOnceAndIsAskedOnTheNextStream(t *testing.T) {
	c := New(link.New(link.Options{}), routing.PortTableName)
	give(t, c, "web")
	_, hasWeb := c.Lookup(t.Context(), "web")
	if _, hasAPI := c.Lookup(t.Context(), "api"); !hasWeb || hasAPI {
		t.Error("want only the cluster that is held")
	}
	first := c.nextSubscription(map[string]*lookup{})
	names := slices.Sorted(slices.Values(first.GetResourceNamesSubscribe()))
	if !slices.Equal(names, []string{"api", "web"}) || first.GetInitialResourceVersions()["web"] != "v1" {
		t.Errorf("the first request is %v", first)
	}
	later := c.nextSubscription(map[string]*lookup{"web": c.lookups["web"]})
	if !slices.Equal(later.GetResourceNamesSubscribe(), []string{"api"}) || later.GetInitialResourceVersions() != nil {
		t.Errorf("a later request is %v", later)
	}
}

func TestLookupsAreBounded(t *testing.T) {
	c := New(link.New(link.Options{}), routing.PortTableName)
	for n := range maxLookups + 10 {
		c.Lookup(t.Context(), string(rune(n)))
	}
	if got := len(c.nextSubscription(map[string]*lookup{}).GetResourceNamesSubscribe()); got != maxLookups {
		t.Errorf("it asks for %d names", got)
	}
}

func TestNamesThatAreNoServiceMakeRoomForNewOnes(t *testing.T) {
	c := New(link.New(link.Options{}), routing.PortTableName)
	give(t, c, "web")
	c.Lookup(t.Context(), "web")
	for n := range maxLookups - 1 {
		c.Lookup(t.Context(), string(rune(n)))
	}
	for _, l := range c.lookups {
		l.answered = true
	}
	asked := map[string]*lookup{}
	c.nextSubscription(asked)
	c.Lookup(t.Context(), "api")
	next := c.nextSubscription(asked)
	if len(next.GetResourceNamesUnsubscribe()) != maxLookups-1 || asked["web"] == nil || asked["api"] == nil {
		t.Errorf("it follows %d names", len(asked))
	}
}
