package envoy

// This file carries an ingress controller's calls to the pods that it has picked.
//
// The control plane publishes each such address as a Service of its own, whose endpoints are the pod while it is
// routed, with its peers behind it. So the calls are looked up, marked, retried and acknowledged like any to a
// ClusterIP.

import (
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	metadatav3 "github.com/envoyproxy/go-control-plane/envoy/type/metadata/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/proto"
)

// insteadKey, in a look-up's answer, is the address to call in place of the one that was dialled.
const insteadKey = "instead"

// podClusters are few, since a controller may dial thousands of pods. No call to one waits, or has a fallback.
func (c Config) podClusters(s service) []*clusterv3.Cluster {
	var clusters []*clusterv3.Cluster
	for _, kind := range []trafficKind{ordinary, bulk} {
		cluster := proto.CloneOf(s.cluster)
		cluster.Name = kind.cluster(s.called)
		cluster.AltStatName = podsStats
		cluster.Metadata = nil
		// With all of them ejected, try them all the same.
		cluster.CommonLbConfig.HealthyPanicThreshold = &typev3.Percent{Value: 1}
		c.callWithTLS(cluster, s.Identities)
		options := c.httpToPods(s)
		options.OutlierDetection = c.ejectingHTTP().GetOutlierDetection()
		c.tuneForCalls(cluster, kind, options)
		replayable := c.compositeCluster(cluster.GetName()+replayableSuffix, []string{cluster.GetName(), replayName})
		clusters = append(clusters, cluster, replayable)
	}
	return clusters
}

// followLookup lets a look-up's answer choose the address to which an ORIGINAL_DST cluster connects.
func followLookup(cluster *clusterv3.Cluster) {
	key := &metadatav3.MetadataKey{Key: lookupMetadata, Path: []*metadatav3.MetadataKey_PathSegment{
		{Segment: &metadatav3.MetadataKey_PathSegment_Key{Key: insteadKey}},
	}}
	cluster.LbConfig = &clusterv3.Cluster_OriginalDstLbConfig_{
		OriginalDstLbConfig: &clusterv3.Cluster_OriginalDstLbConfig{MetadataKey: key},
	}
}
