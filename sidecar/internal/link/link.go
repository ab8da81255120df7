// Package link is a sidecar's connection to the control plane. It attends every
// replica, and takes Services and endpoints from any one. It imports only
// packages wire and change.
package link

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/lameduck-mesh/lameduck/internal/change"
	"github.com/lameduck-mesh/lameduck/internal/protocol"
)

// Options say whom to attend, and as whom.
type Options struct {
	// Seeds are the configured addresses. A name stands for every address that it has.
	Seeds  []string
	Report protocol.Report
	// Source, if valid, is the address to call from, by which a replica knows whose report it is.
	Source      netip.Addr
	Credentials []grpc.DialOption
	Log         *slog.Logger
}

// Link is the connection to all replicas.
type Link struct {
	Options
	// Changed follows View.
	Changed change.Signal

	mu       sync.Mutex
	leaving  *protocol.Leaving
	ports    *protocol.PortsReport
	ejected  []string
	replicas map[string]*replica
	// unresolved are the seeds whose replicas are unknown.
	unresolved []string
}

// New returns a link that does nothing until Run.
func New(o Options) *Link {
	return &Link{Options: o, replicas: map[string]*replica{}, unresolved: o.Seeds}
}

// Announce tells every replica that the pod is leaving, or with nil that it serves.
func (l *Link) Announce(leaving *protocol.Leaving) { l.edit(func() { l.leaving = leaving }) }

// Offer tells every replica how the pod's ports take mutual TLS.
func (l *Link) Offer(ports *protocol.PortsReport) { l.edit(func() { l.ports = ports }) }

// Ejected tells every replica which endpoints this caller has lately ejected.
func (l *Link) Ejected(endpoints []string) { l.edit(func() { l.ejected = endpoints }) }

// Sign waits for a replica, and has it sign the pod's public key.
func (l *Link) Sign(ctx context.Context, publicKey []byte) (chain string, err error) {
	conn := l.anyReplica(ctx)
	if conn == nil {
		return "", ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	response, err := protocol.Sign(ctx, conn, &protocol.SignRequest{PublicKey: publicKey})
	return response.Chain, err
}

func (l *Link) edit(edit func()) {
	l.mu.Lock()
	edit()
	l.mu.Unlock()
	l.Changed.Notify()
}

// Run attends the replicas until ctx ends.
func (l *Link) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	var seeds []string
	var unresolved []string
	var resolved time.Time
	for ctx.Err() == nil {
		next := l.Changed.Next()
		// Replicas that name each other are ahead of DNS and its caches.
		wanted, settled := l.named()
		maxAge := time.Second
		if settled {
			maxAge = 30 * time.Second
		}
		if len(wanted) > 0 {
			unresolved, resolved = nil, time.Time{}
		} else {
			if time.Since(resolved) >= maxAge {
				seeds, unresolved = resolve(ctx, l.Seeds)
				resolved = time.Now()
			}
			wanted = seeds
		}
		l.follow(ctx, &tasks, wanted, unresolved)
		change.Sleep(ctx, maxAge, next)
	}
}

// named returns the replicas that the connected ones name. Settled is true if
// all are connected and the pod is staying, when there is no hurry to look for more.
func (l *Link) named() (addresses []string, settled bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	settled = l.leaving == nil && len(l.unresolved) == 0
	for _, r := range l.replicas {
		if r.notice == nil {
			settled = false
		} else {
			addresses = append(addresses, r.notice.Replicas...)
		}
	}
	return addresses, settled
}

func (l *Link) follow(ctx context.Context, tasks *sync.WaitGroup, wanted, unresolved []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	changed := !slices.Equal(l.unresolved, unresolved)
	l.unresolved = unresolved
	reached := false
	for _, address := range wanted {
		if l.replicas[address] == nil {
			life, stop := context.WithCancel(ctx)
			r := &replica{address: address, stop: stop}
			l.replicas[address], changed = r, true
			tasks.Go(func() { l.attend(life, r) })
		}
		reached = reached || l.replicas[address].notice != nil
	}
	for address, r := range l.replicas {
		// A seed that led to the replicas stays until one of them answers.
		if !slices.Contains(wanted, address) && (reached || r.notice == nil) {
			r.stop()
			delete(l.replicas, address)
			changed = true
		}
	}
	if changed {
		l.Changed.Notify()
	}
}

func resolve(ctx context.Context, seeds []string) (addresses, unresolved []string) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for _, seed := range seeds {
		host, port, _ := net.SplitHostPort(seed)
		ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		if err != nil {
			unresolved = append(unresolved, seed)
		}
		// A replica with an address in each family is one replica.
		hasV4 := slices.ContainsFunc(ips, func(ip netip.Addr) bool { return ip.Unmap().Is4() })
		for _, ip := range ips {
			if ip = ip.Unmap(); ip.Is4() == hasV4 {
				addresses = append(addresses, net.JoinHostPort(ip.String(), port))
			}
		}
	}
	return addresses, unresolved
}

// View is what the replicas say of the pod, taken together.
type View struct {
	// Notices are from the replicas that can be reached, in a steady order.
	Notices     []protocol.Update
	Unreachable []string
	// Verdict is unrouted only if every replica says so.
	Verdict protocol.Verdict
}

// View is a snapshot.
func (l *Link) View() View {
	l.mu.Lock()
	defer l.mu.Unlock()
	v := View{Unreachable: slices.Clone(l.unresolved)}
	all := &v.Verdict
	all.Unrouted = len(l.replicas) > 0 && len(l.unresolved) == 0
	for _, address := range slices.Sorted(maps.Keys(l.replicas)) {
		notice := l.replicas[address].notice
		if notice == nil {
			v.Unreachable, all.Unrouted = append(v.Unreachable, address), false
			continue
		}
		v.Notices = append(v.Notices, *notice)
		one := notice.Verdict
		if one == nil || l.leaving == nil || one.Drain != l.leaving.Drain {
			all.Unrouted = false
			continue
		}
		all.Unrouted = all.Unrouted && one.Unrouted
		all.Behind = append(all.Behind, one.Behind...)
		all.Held, all.NotDeleted = all.Held || one.Held, all.NotDeleted || one.NotDeleted
		all.Exposed, all.Unsure = all.Exposed || one.Exposed, all.Unsure || one.Unsure
		if one.GraceSeconds != nil {
			all.GraceSeconds = one.GraceSeconds
		}
	}
	return v
}
