// Package settings declares each setting once. Its flag, environment variable, annotation, validation and line in
// docs/reference.md all come from that declaration.
package settings

import (
	"time"

	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

// Settings are what a pod's owner can choose. Table says what each one means.
type Settings struct {
	Policy         drain.Policy
	Rules          traffic.Rules
	ShortGrace     time.Duration
	DeadAfter      time.Duration
	CloseWait      time.Duration
	PodWait        time.Duration
	Filter         bool
	HandOff        bool
	TrustedProxies TrustedProxies
	// RequestMetrics is whether Envoy times each request.
	RequestMetrics bool
	AccessLog      bool
	// RetryMemory and DownloadWindow are in bytes. Zero means that they are derived from the memory limit.
	RetryMemory, DownloadWindow int64
	// Workers is the number of Envoy's worker threads. Zero means that it is derived from the sidecar's CPUs.
	Workers int
}

// Default returns the settings with every default.
func Default() Settings {
	var s Settings
	s.Table().Reset()
	return s
}

// Table returns the declarations of the settings, whose setters write to s.
func (s *Settings) Table() Table {
	return Table{
		{
			Name:    "quiet-period",
			Default: "30s",
			Help: "How long nothing must arrive before the release, " +
				"when the pod may have outside callers or anything is unknown.",
			Set: Duration(&s.Policy.QuietPeriod, 0),
		},
		{
			Name:    "guard",
			Default: "2s",
			Help: "The same wait for an unrouted pod that has had no outside caller, " +
				"and the least wait without the filter or with an untouched connection open.",
			Set: Duration(&s.Policy.Guard, 0),
		},
		{
			Name:    "settle",
			Default: "50ms",
			Help:    "The same wait for an unrouted pod that takes mesh callers only.",
			Set:     Duration(&s.Policy.Settle, 0),
		},
		{
			Name:    "min-drain",
			Default: "0s",
			Help: "The least time from the hook to the release, " +
				"for load balancers that go quiet and then send again.",
			Set: Duration(&s.Policy.MinDrain, 0),
		},
		{
			Name:    "short-grace",
			Default: "12s",
			Help:    "The longest grace period for a hook with no delete behind it.",
			Set:     Duration(&s.ShortGrace, time.Second),
		},
		{
			Name:    "stream-wait",
			Default: "30s",
			Help:    "How long, from the hook, streams and busy untouched connections hold the release.",
			Set:     Duration(&s.Policy.StreamWait, 0),
		},
		{
			Name:    "cleanup",
			Default: "auto",
			Help: "The end of the grace period that is kept for the app's SIGTERM. With auto an injected pod keeps " +
				"its original grace period. Any other, or one that is given less time, keeps a sixth, from 1s to 5s.",
			Set: OrAuto(&s.Policy.Cleanup, Duration(&s.Policy.Cleanup, time.Millisecond)),
		},
		{
			Name:    "dead-after",
			Default: "10s",
			Help: "How soon this pod's HTTP calls end when the pod that they reached goes silent. " +
				"An HTTP/1 upload or upgrade can take longer if data is unsent.",
			Set: Duration(&s.DeadAfter, 2*time.Second),
		},
		{
			Name:    "pod-wait",
			Default: "30s",
			Help: "How long this pod's HTTP calls wait for a Service whose last pod has gone, when another is on its " +
				"way. With 0s they fail at once.",
			Set: Duration(&s.PodWait, 0),
		},
		{
			Name:    "retry-memory",
			Default: "auto",
			Help: "The memory in which this pod's calls keep bodies of over 1 MiB for retries, all together. " +
				"With auto it is 64Mi, or an eighth of the sidecar's memory limit if that is less.",
			Set: OrAuto(&s.RetryMemory, Bytes(&s.RetryMemory, "1024Gi")),
		},
		{
			Name:    "download-window",
			Default: "auto",
			Help: "How much of each HTTP/2 call of this pod the sidecar buffers for a slow reader, in whole Mi from " +
				"1Mi to 64Mi. More is faster on a long link. With auto it is 2Mi, or 128Ki under a memory limit " +
				"of less than 512Mi.",
			Set: OrAuto(&s.DownloadWindow, Bytes(&s.DownloadWindow, "64Mi")),
		},
		{
			Name:    "close-wait",
			Default: "0s",
			Help: "How long a closing HTTP/1 connection waits for its client, which helps one that is still " +
				"uploading to read an early answer. A reader that stalls for longer is cut off. With 0s none is.",
			Set: Duration(&s.CloseWait, 0),
		},
		{
			Name:    "callers",
			Default: "any",
			Help:    "Who calls this pod: any, or mesh for mesh callers only.",
			Set:     Switch(&s.Policy.MeshOnly, "mesh", "any"),
		},
		{
			Name:    "trusted-proxies",
			Default: "auto",
			Help: "The clients whose X-Forwarded-For and like headers are believed: ranges with commas between, or " +
				"none. The item auto stands for the private ranges, the pod's own network and the major clouds' " +
				"load balancers. A gateway's default is none.",
			Set: s.TrustedProxies.set,
		},
		{
			Name:    "hand-off",
			Default: "on",
			Help: "Whether an outside request goes to another pod of the workload once this one is released, " +
				"or while its app refuses connections: on or off.",
			Set: Switch(&s.HandOff, "on", "off"),
		},
		{
			Name:    "filter",
			Default: "on",
			Help:    "Whether the wasm filter is loaded: on, or off to save its memory.",
			Set:     Switch(&s.Filter, "on", "off"),
		},
		{
			Name:    "request-metrics",
			Default: "on",
			Help:    "Whether /metrics has the rate, statuses and durations of requests and calls: on or off.",
			Set:     Switch(&s.RequestMetrics, "on", "off"),
		},
		{
			Name:    "access-log",
			Default: "off",
			Help:    "Whether each request and call gives a line of JSON on standard output: on or off.",
			Set:     Switch(&s.AccessLog, "on", "off"),
		},
		{
			Name:    "probe-agents",
			Default: "kube-probe/,ELB-HealthChecker/,GoogleHC/,Load Balancer Agent,Edge Health Probe,Envoy/HC",
			Help: "The User-Agents of health checks, as prefixes with commas between. " +
				"They hold no drain, but all except kubelet's show that the pod has outside callers.",
			Set: List(&s.Rules.ProbeAgents, "", "kube-probe/,my-checker"),
		},
		{
			Name:    "scrape-agents",
			Default: "Prometheus/,vm_promscrape,vmagent,Alloy/,GrafanaAgent/,Datadog Agent/,otelcol",
			Help: "The User-Agents of scrapers, likewise. " +
				"Their GETs and HEADs hold no drain, and do not count as an outside caller's.",
			Set: List(&s.Rules.ScrapeAgents, "", "Prometheus/,my-scraper"),
		},
		{
			Name: "stream-paths",
			Help: "Paths whose requests never end and so count as streams, as prefixes with commas between.",
			Set:  List(&s.Rules.StreamPaths, "/", "/watch,/poll"),
		},
		{
			Name:    "workers",
			Default: "auto",
			Help: "Envoy's worker threads. " +
				"With auto it follows the sidecar's CPU request in Kubernetes, and is at most 2 elsewhere.",
			Set: OrAuto(&s.Workers, Number(&s.Workers, 1, 256)),
		},
	}
}
