package check

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/lameduck-mesh/lameduck/internal/certs"
	"github.com/lameduck-mesh/lameduck/internal/chart"
	"github.com/lameduck-mesh/lameduck/internal/inject"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
)

const applyAgain = "Apply deploy/lameduck.yaml, or upgrade the chart, again."

// version is false if the cluster cannot be reached.
func (c *checker) version() bool {
	t := c.about("version", "Kubernetes")
	info, err := c.client.Discovery().ServerVersion()
	if err != nil {
		t.add(Error, "See that `kubectl version` works with the same --context.", "%v", err)
		return false
	}
	switch have, err := version.ParseGeneric(info.GitVersion); {
	case t.unread(err):
	case have.LessThan(version.MajorMinor(1, 29)):
		t.add(Error, "Upgrade to 1.29 or later.", "%s has no native sidecars", info.GitVersion)
	case have.LessThan(version.MajorMinor(1, 33)):
		t.add(Warning, "Set the chart's serviceCIDRs.", "%s does not publish its range of ClusterIPs", info.GitVersion)
	default:
		t.add(OK, "", "%s", info.GitVersion)
	}
	return true
}

func (c *checker) install(ctx context.Context) {
	t := c.about("install", "control plane")
	deployment, err := c.client.AppsV1().Deployments(c.system).Get(ctx, chart.ControlPlaneService, metav1.GetOptions{})
	webhook, webhookErr := c.client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(ctx, chart.WebhookConfiguration, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		if webhookErr == nil {
			t.add(Error, "Give --system-namespace if it is elsewhere. Otherwise install it, or delete the webhook.", "there is a webhook, but no control plane in %s", c.system)
			return
		}
		t.add(OK, "", "not installed in %s, so this is a check before the install", c.system)
		c.mayInstall(ctx)
		return
	}
	if t.unread(err) {
		return
	}
	c.Installed = true
	logs := "Read `kubectl -n " + c.system + " logs deployment/" + chart.ControlPlaneService + "`."
	switch ready := deployment.Status.ReadyReplicas; ready {
	case 0:
		t.add(Error, logs, "no replica is ready")
	case 1:
		t.add(Warning, "Run two, with the chart's controlPlane.replicas.", "only one replica is ready")
	default:
		t.add(OK, "", "%d replicas are ready", ready)
	}
	c.rbac(ctx, deployment.Spec.Template.Spec.ServiceAccountName)
	roots := c.certificates(ctx, logs)

	switch t = c.about("webhook", "webhook"); {
	case apierrors.IsNotFound(webhookErr):
		t.add(Error, applyAgain, "it is missing, so new pods get no sidecar")
	case t.unread(webhookErr):
	case roots != "" && slices.ContainsFunc(webhook.Webhooks, func(w admissionv1.MutatingWebhook) bool { return string(w.ClientConfig.CABundle) != roots }):
		t.add(Error, "Have your deployment tool leave caBundle alone: the control plane sets it.", "its caBundle is not the mesh's CA")
	default:
		c.tryWebhook(ctx, t)
	}
}

func (c *checker) tryWebhook(ctx context.Context, t topic) {
	pod, err := c.client.CoreV1().Pods(metav1.NamespaceDefault).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "lameduck-check-", Labels: map[string]string{podspec.InjectLabel: podspec.InjectEnabled}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	switch {
	case apierrors.IsInternalError(err) || err == nil && !inject.HasSidecar(pod):
		t.add(Error, "See that the control plane is ready, and that no firewall keeps the API server from its port 15017.", "a pod in a dry run got no sidecar")
	case !t.unread(err):
		t.add(OK, "", "a pod in a dry run got its sidecar")
	}
}

// certificates returns the mesh's roots, or "".
func (c *checker) certificates(ctx context.Context, logs string) string {
	t := c.about("certificates", "CA")
	config, err := c.client.CoreV1().ConfigMaps(c.system).Get(ctx, chart.MeshConfigMap, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) && t.unread(err) {
		return ""
	}
	var mesh podspec.Mesh
	var expiry time.Time
	if err == nil && json.Unmarshal([]byte(config.Data[chart.MeshKey]), &mesh) == nil {
		for _, root := range certs.Decode([]byte(mesh.Roots)) {
			if root.NotAfter.After(expiry) {
				expiry = root.NotAfter
			}
		}
	}
	const replace = "Put a new CA in its Secret, or delete the generated one; docs/security.md has the steps."
	switch date := expiry.Format(time.DateOnly); {
	case expiry.IsZero():
		t.add(Error, logs, "the control plane has published none")
	case time.Until(expiry) < 0:
		t.add(Error, replace, "it expired on %s", date)
	case time.Until(expiry) < 30*24*time.Hour:
		t.add(Warning, replace, "it expires on %s", date)
	default:
		t.add(OK, "", "valid until %s", date)
	}
	return mesh.Roots
}

// right is written as "verb resource.group/name".
type right string

func (r right) attributes(namespace string) *authorizationv1.ResourceAttributes {
	verb, rest, _ := strings.Cut(string(r), " ")
	rest, name, _ := strings.Cut(rest, "/")
	resource, group, _ := strings.Cut(rest, ".")
	if resource != "configmaps" {
		namespace = ""
	}
	return &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: verb, Group: group, Resource: resource, Name: name}
}

func (c *checker) rights(t topic, fix string, allowed func(*authorizationv1.ResourceAttributes) (bool, error), needed ...right) {
	var missing []string
	for _, r := range needed {
		if ok, err := allowed(r.attributes(c.system)); t.unread(err) {
			return
		} else if !ok {
			missing = append(missing, string(r))
		}
	}
	if len(missing) > 0 {
		t.add(Error, fix, "may not %s", strings.Join(missing, ", "))
	} else {
		t.add(OK, "", "has the rights that it needs")
	}
}

func (c *checker) mayInstall(ctx context.Context) {
	c.rights(c.about("rbac", "your user"), "Install as a cluster administrator.", func(a *authorizationv1.ResourceAttributes) (bool, error) {
		review, err := c.client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx,
			&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: a}}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	}, "create namespaces", "create deployments.apps", "create clusterroles.rbac.authorization.k8s.io",
		"create clusterrolebindings.rbac.authorization.k8s.io", "create mutatingwebhookconfigurations.admissionregistration.k8s.io")
}

func (c *checker) rbac(ctx context.Context, account string) {
	c.rights(c.about("rbac", "control plane's account"), applyAgain, func(a *authorizationv1.ResourceAttributes) (bool, error) {
		review, err := c.client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			ResourceAttributes: a, User: "system:serviceaccount:" + c.system + ":" + account, Groups: []string{"system:serviceaccounts", "system:authenticated"},
		}}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	}, "list services", "watch services", "list endpointslices.discovery.k8s.io", "watch endpointslices.discovery.k8s.io",
		"get pods", "list pods", "watch pods", "get namespaces", "list namespaces", "watch namespaces", "get replicasets.apps", "get deployments.apps",
		"create events", "patch events", "create tokenreviews.authentication.k8s.io", "update configmaps/"+chart.MeshConfigMap,
		"update mutatingwebhookconfigurations.admissionregistration.k8s.io/"+chart.WebhookConfiguration)
}
