package inject

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Webhook injects the pods that the API server sends it. The chart's selectors choose which.
type Webhook struct {
	Config    func() Config
	Namespace func(ctx context.Context, name string) (*corev1.Namespace, error)
	// Skipped hears of a pod that cannot take the sidecar, except in a dry run.
	Skipped func(about corev1.ObjectReference, message string)
}

func (h Webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	var pod corev1.Pod
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 8<<20)).Decode(&review); err != nil ||
		review.Request == nil || json.Unmarshal(review.Request.Object.Raw, &pod) != nil {
		http.Error(w, "want an AdmissionReview of a pod", http.StatusBadRequest)
		return
	}
	response, err := h.admit(r.Context(), review.Request, &pod)
	if err != nil {
		// Our own failure is not a refusal: the webhook's failurePolicy decides.
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response}) // the caller has hung up
}

func (h Webhook) admit(ctx context.Context, request *admissionv1.AdmissionRequest, pod *corev1.Pod) (*admissionv1.AdmissionResponse, error) {
	namespace, err := h.Namespace(ctx, request.Namespace)
	if err != nil {
		return nil, fmt.Errorf("reading the pod's namespace: %w", err)
	}
	result, refusal := Pod(pod, namespace, h.Config())
	response := &admissionv1.AdmissionResponse{UID: request.UID, Allowed: refusal == nil, Warnings: result.Warnings}
	if refusal != nil {
		response.Result = &metav1.Status{Code: http.StatusBadRequest, Message: refusal.Error()}
	}
	if result.Skipped != "" && !ptr.Deref(request.DryRun, false) {
		// The pod has no UID yet, and often no name, so its owner gets the Event.
		about := corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: request.Namespace, Name: cmp.Or(pod.Name, pod.GenerateName)}
		if owner := metav1.GetControllerOf(pod); owner != nil {
			about.APIVersion, about.Kind, about.Name, about.UID = owner.APIVersion, owner.Kind, owner.Name, owner.UID
		}
		h.Skipped(about, result.Skipped)
	}
	if len(result.Patch) > 0 {
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		response.Patch, err = json.Marshal(result.Patch)
	}
	return response, err
}
