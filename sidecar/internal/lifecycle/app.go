package lifecycle

import (
	"context"
	"syscall"
)

// App is all that differs between the kinds of pod: injected, with a command, without one, and a gateway.
// The sidecar chooses one at its start, from package app.
type App interface {
	Traits() Traits
	// Start starts the app if that is the sidecar's job. The channel then gets its exit status; otherwise it is nil.
	Start() (<-chan int, error)
	// Signal passes a signal on, if the app is the sidecar's child.
	Signal(syscall.Signal)
	// Sockets lists those on which the app listens.
	Sockets() Sockets
	// Accepts dials the app. It is for one whose sockets cannot be seen.
	Accepts(ctx context.Context) bool
}

// Traits are what Step needs to know of an App.
type Traits struct {
	// Child is true when the sidecar runs the app. It then sends the SIGTERM, and sees the exit.
	Child bool
	// ByKubelet is true for an injected pod. Kubelet stops the sidecar only
	// after the app, and kills both when a deleted pod's grace period ends.
	ByKubelet bool
	// Absent is true for a gateway, which has no app.
	Absent bool
}

// ExitIsSeen is true when the sidecar learns of the app's exit.
// Otherwise the app counts as ended once it stops listening, which may be much sooner.
func (t Traits) ExitIsSeen() bool { return t.Child || t.ByKubelet }

// Sockets are those on which the app listens.
type Sockets struct {
	// Known is false when the kernel would not say.
	Known bool
	// Inodes identify them. An app in another network namespace has none.
	Inodes []uint32
	// Containers names those that listen on one of their declared ports.
	Containers []string
}
