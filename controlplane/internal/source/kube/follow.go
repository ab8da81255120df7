package kube

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/pager"

	"github.com/lameduck-mesh/lameduck/internal/change"
)

var errStale = errors.New("the watch is stale")

// resource is the part of a typed client that a follower needs.
type resource[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// follower lists and watches one kind of object. An informer would trust its
// watch for as long as that stays open; this one makes it prove that it is current.
//
// The proof is cheap: a consistent read of an object that does not exist gives
// the store's present version, and the watch must then reach that version. It
// does so even when nothing changes, because each short watch ends with a bookmark.
type follower struct {
	name     string
	selector string
	list     func(context.Context, metav1.ListOptions) (runtime.Object, error)
	// readOne is list in a single namespace, where selecting by name reads a single key.
	readOne func(context.Context, metav1.ListOptions) (runtime.Object, error)
	watch   func(context.Context, metav1.ListOptions) (watch.Interface, error)
	// replace takes a whole list, and reports whether it differs from what the watch had given.
	replace func([]runtime.Object) bool
	apply   func(object runtime.Object, deleted bool)

	staleAfter time.Duration
	// hangUp closes every connection to the API server, in case they are what has stalled.
	hangUp func()
	log    *slog.Logger

	reached   atomic.Uint64
	advanced  change.Signal
	bookmarks atomic.Int64
	// provenAt is the last time, in Unix nanoseconds, up to which nothing can have been missed.
	provenAt atomic.Int64
	// spoke is true once the watch has been heard from since the last list.
	spoke, stale atomic.Bool
	relists      atomic.Int64
}

func follow[List runtime.Object](name, selector string, everywhere, inOneNamespace resource[List]) *follower {
	lister := func(client resource[List]) func(context.Context, metav1.ListOptions) (runtime.Object, error) {
		return func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return client.List(ctx, o) }
	}
	return &follower{name: name, selector: selector, watch: everywhere.Watch, list: lister(everywhere), readOne: lister(inOneNamespace)}
}

// run calls synced after the first list. A failed list or watch changes nothing that it has given.
func (f *follower) run(ctx context.Context, synced func()) {
	patience, wasAlive := f.staleAfter, false
	for pause := time.Duration(0); change.Sleep(ctx, pause, nil); {
		missed, err := f.listAll(ctx)
		if err == nil {
			synced()
			// An API server whose bookmarks lag for no reason must not be asked for whole lists all day.
			if patience = min(2*patience, 16*f.staleAfter); missed || !wasAlive {
				patience = f.staleAfter
			}
			before := f.bookmarks.Load()
			err = f.watchWhileFresh(ctx, patience)
			pause, wasAlive = 0, errors.Is(err, errStale) && f.bookmarks.Load() > before+1
		}
		if ctx.Err() != nil {
			return
		}
		pause = min(2*pause+500*time.Millisecond, f.staleAfter)
		f.stale.Store(true)
		f.relists.Add(1)
		f.log.Warn("listing again; the last good state keeps serving", "resource", f.name, "cause", err)
		if errors.Is(err, context.DeadlineExceeded) {
			f.hangUp()
		}
	}
}

func (f *follower) listAll(ctx context.Context) (missed bool, err error) {
	began := time.Now()
	list, _, err := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		return f.list(ctx, o)
	}).List(ctx, metav1.ListOptions{LabelSelector: f.selector})
	if err != nil {
		return false, fmt.Errorf("listing: %w", err)
	}
	objects, err := meta.ExtractListWithAlloc(list)
	if err != nil {
		return false, err
	}
	missed = f.replace(objects)
	f.reached.Store(versionOf(list))
	f.spoke.Store(false)
	f.provenAt.Store(began.UnixNano())
	return missed, nil
}

func (f *follower) watchWhileFresh(ctx context.Context, patience time.Duration) error {
	ctx, fail := context.WithCancelCause(ctx)
	checked := make(chan struct{})
	go func() { fail(f.keepProving(ctx, patience)); close(checked) }()
	for change.Sleep(ctx, 10*time.Millisecond, nil) {
		if err := f.watchOnce(ctx); err != nil {
			fail(err)
		}
	}
	<-checked
	fail(nil)
	return context.Cause(ctx)
}

func (f *follower) keepProving(ctx context.Context, patience time.Duration) error {
	for {
		asked := time.Now()
		proving, cancel := context.WithTimeout(ctx, patience)
		none, err := f.readOne(proving, metav1.ListOptions{FieldSelector: "metadata.name=lameduck-freshness-check"})
		reached := err == nil && f.advanced.Until(proving, func() bool { return f.reached.Load() >= versionOf(none) })
		cancel()
		if err != nil {
			return fmt.Errorf("reading the present version: %w", err)
		} else if !reached {
			return errStale
		}
		f.provenAt.Store(asked.UnixNano())
		// Just after a list, the proof holds with no word from the watch, which may still be stalled.
		if f.spoke.Load() {
			f.stale.Store(false)
		}
		if !change.Sleep(ctx, time.Until(asked.Add(f.staleAfter/3)), nil) {
			return ctx.Err()
		}
	}
}

func (f *follower) watchOnce(ctx context.Context) error {
	// The API server sends a bookmark 2 s before a watch's end.
	seconds := max(int64(f.staleAfter.Seconds()/3), 4)
	ctx, cancel := context.WithTimeout(ctx, time.Duration(seconds)*time.Second+f.staleAfter/2)
	defer cancel()
	watcher, err := f.watch(ctx, metav1.ListOptions{
		LabelSelector: f.selector, ResourceVersion: strconv.FormatUint(f.reached.Load(), 10), AllowWatchBookmarks: true, TimeoutSeconds: &seconds,
	})
	if err != nil {
		return fmt.Errorf("watching: %w", err)
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		switch {
		case ctx.Err() != nil:
			continue
		case event.Type == watch.Error:
			return fmt.Errorf("watching: %w", apierrors.FromObject(event.Object))
		case event.Type == watch.Bookmark:
			f.bookmarks.Add(1)
		default:
			f.apply(event.Object, event.Type == watch.Deleted)
		}
		f.spoke.Store(true)
		f.reached.Store(max(f.reached.Load(), versionOf(event.Object)))
		f.advanced.Notify()
	}
	if ctx.Err() != nil {
		return fmt.Errorf("the watch did not end when it should have: %w", errStale)
	}
	f.spoke.Store(true)
	return nil
}

func versionOf(object runtime.Object) uint64 {
	text, _ := meta.NewAccessor().ResourceVersion(object)
	version, _ := strconv.ParseUint(text, 10, 64)
	return version
}
