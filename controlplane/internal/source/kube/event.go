package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lameduck-mesh/lameduck/internal/exitreport"
)

// Record writes a drain's Event at the release, and completes it when the app has exited.
// An app that lingers gets another.
func (p *pod) Record(_ context.Context, exit exitreport.Exit) {
	about := corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: p.namespace, Name: p.name, UID: p.uid}
	occasion := fmt.Sprint(p.uid, exit.Hook.UnixNano())
	kind, reason := corev1.EventTypeNormal, exitreport.ReasonDrained
	if exit.CutOff() {
		kind, reason = corev1.EventTypeWarning, exitreport.ReasonCutOff
	}
	event := newEvent(about, kind, reason, exit.Summary(), occasion)
	if text, err := json.Marshal(exit); err == nil && len(text) < 8<<10 {
		event.Annotations = map[string]string{exitreport.Annotation: string(text)}
	}
	p.cluster.write(event, exit.AppExit != nil)
	if len(exit.Lingering) > 0 {
		p.cluster.Event(about, corev1.EventTypeWarning, exitreport.ReasonSIGTERMIgnored, exitreport.LingeringAdvice(exit.Lingering), occasion)
	}
}

// Event writes one in the background. Replicas that see the same occasion give it the same name, so it is written once.
func (c *Cluster) Event(about corev1.ObjectReference, kind, reason, message, occasion string) {
	c.write(newEvent(about, kind, reason, message, occasion), false)
}

func newEvent(about corev1.ObjectReference, kind, reason, message, occasion string) *corev1.Event {
	hash := fnv.New64a()
	fmt.Fprint(hash, reason, occasion)
	now := metav1.Now()
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: about.Namespace, Name: fmt.Sprintf("%s.%x", strings.TrimRight(about.Name[:min(len(about.Name), 200)], "-."), hash.Sum64()),
		},
		InvolvedObject: about, Type: kind, Reason: reason, Message: strings.ToValidUTF8(message[:min(len(message), 1000)], ""),
		Source: corev1.EventSource{Component: "lameduck"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
}

// write replaces an earlier text only with the final one, so the order of the replicas does not matter.
func (c *Cluster) write(event *corev1.Event, final bool) {
	about, events := event.Namespace+"/"+event.InvolvedObject.Name, c.Client.CoreV1().Events(event.Namespace)
	write := func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		_, err := events.Create(ctx, event, metav1.CreateOptions{})
		if final && apierrors.IsAlreadyExists(err) {
			patch, _ := json.Marshal(map[string]any{"message": event.Message, "metadata": map[string]any{"annotations": event.Annotations}})
			_, err = events.Patch(ctx, event.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		}
		if err != nil && !apierrors.IsAlreadyExists(err) && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			c.Log.Warn("writing an Event", "about", about, "cause", err)
		}
	}
	select {
	case c.events <- write:
	default:
		c.Log.Warn("too many Events are waiting; dropping one", "about", about, "message", event.Message)
	}
}
