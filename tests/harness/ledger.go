package harness

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/load"
)

// Ledger is the file in which a test's apps write what they see.
type Ledger struct {
	t    testing.TB
	Path string
}

// Event is one line of a ledger.
type Event struct {
	At                time.Time
	Pod, Kind, Detail string
}

// NewLedger makes a ledger that any user's app can write to.
func NewLedger(t testing.TB) Ledger {
	path := filepath.Join(t.TempDir(), "ledger")
	Check(t, os.WriteFile(path, nil, 0o600))
	Check(t, os.Chmod(path, 0o666)) //nolint:gosec // see above
	return Ledger{t, path}
}

// Events returns the events of one kind, from one pod or, with "", from all.
func (l Ledger) Events(pod, kind string) []Event {
	var events []Event
	for line := range strings.Lines(string(Must(os.ReadFile(l.Path))(l.t))) {
		text, whole := strings.CutSuffix(line, "\n")
		if f := strings.SplitN(text, " ", 4); whole && len(f) == 4 && f[2] == kind && (pod == "" || f[1] == pod) {
			nanos, _ := strconv.ParseInt(f[0], 10, 64)
			events = append(events, Event{time.Unix(0, nanos), f[1], f[2], f[3]})
		}
	}
	return events
}

// Await waits for the nth event of a kind, and returns it.
func (l Ledger) Await(pod, kind string, nth int) Event {
	l.t.Helper()
	Await(l.t, kind+" from "+pod, func() bool { return len(l.Events(pod, kind)) >= nth })
	return l.Events(pod, kind)[nth-1]
}

// Deliveries returns the pods that got a request, once for each time.
func (l Ledger) Deliveries(number string) (pods []string) {
	for _, e := range l.Events("", "got") {
		if e.Detail == number {
			pods = append(pods, e.Pod)
		}
	}
	return pods
}

// Load starts numbered POSTs, and returns once some have been answered.
func (l Ledger) Load(o load.Options) *Traffic {
	l.t.Helper()
	traffic := &Traffic{load.Start(l.t.Context(), o), l, o.Clients}
	l.t.Cleanup(func() { traffic.Stop() })
	traffic.Flow()
	return traffic
}

// Traffic is a load whose apps write to a ledger.
type Traffic struct {
	*load.Load
	ledger  Ledger
	clients int
}

// Flow waits until several more requests for each client have been answered.
func (tr *Traffic) Flow() {
	tr.ledger.t.Helper()
	want := tr.Answered() + 5*tr.clients
	Await(tr.ledger.t, "traffic to flow", func() bool { return tr.Answered() >= want })
}

// Finish stops the load, fails the test if a request was delivered twice, and returns the losses.
func (tr *Traffic) Finish() []load.Loss {
	tr.ledger.t.Helper()
	tr.Flow()
	lost := tr.Stop()
	var delivered []string
	for _, e := range tr.ledger.Events("", "got") {
		delivered = append(delivered, e.Detail)
	}
	if twice := load.Repeated(delivered); len(twice) > 0 {
		tr.ledger.t.Errorf("%d requests were delivered twice, such as %s", len(twice), twice[0])
	}
	if len(delivered) < tr.Answered() {
		tr.ledger.t.Errorf("%d requests were answered, but the apps saw only %d", tr.Answered(), len(delivered))
	}
	return lost
}

// WantNoLoss finishes, and fails the test if a request was lost.
func (tr *Traffic) WantNoLoss() {
	tr.ledger.t.Helper()
	if lost := tr.Finish(); len(lost) > 0 {
		tr.ledger.t.Errorf("%d of %d requests were lost, such as %+v", len(lost), tr.Sent(), lost[0])
	}
}

// WantLoss is for controls: it fails the test unless a request was lost.
func (tr *Traffic) WantLoss() {
	tr.ledger.t.Helper()
	if lost := tr.Finish(); len(lost) == 0 {
		tr.ledger.t.Errorf("the control lost none of %d requests, so the test shows nothing", tr.Sent())
	}
}
