package kube

import (
	"context"
	"crypto/sha256"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/mesh"
	"github.com/lameduck-mesh/lameduck/internal/podspec"
)

// tokenLife is how long a review stands. It lets a pod's several streams share one.
const tokenLife = time.Minute

type tokenCache struct {
	mu      sync.Mutex
	reviews map[[sha256.Size]byte]review
	swept   time.Time
}

type review struct {
	pod *pod
	at  time.Time
}

// Identify has the API server check the caller's token, which is bound to its pod.
func (c *Cluster) Identify(ctx context.Context) (mesh.Caller, error) {
	token, ok := strings.CutPrefix(strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ""), "Bearer ")
	if !ok || token == "" {
		return nil, status.Error(codes.Unauthenticated, "a pod's service-account token is needed")
	}
	key := sha256.Sum256([]byte(token))
	if known := c.tokens.get(key); known != nil {
		return known, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	result, err := c.Client.AuthenticationV1().TokenReviews().Create(ctx, &authenticationv1.TokenReview{
		Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: []string{podspec.TokenAudience}},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, status.Errorf(codes.Unavailable, "checking the token: %v", err)
	}
	user := result.Status.User
	account := strings.Split(user.Username, ":")
	name, uid := user.Extra["authentication.kubernetes.io/pod-name"], user.Extra["authentication.kubernetes.io/pod-uid"]
	if !result.Status.Authenticated || !slices.Contains(result.Status.Audiences, podspec.TokenAudience) ||
		!strings.HasPrefix(user.Username, "system:serviceaccount:") || len(account) != 4 || len(name) != 1 || len(uid) != 1 {
		return nil, status.Errorf(codes.Unauthenticated, "the token is not a living pod's, for the audience %q", podspec.TokenAudience)
	}
	p := &pod{cluster: c, namespace: account[2], account: account[3], name: name[0], uid: types.UID(uid[0])}
	c.tokens.put(key, p)
	return p, nil
}

func (t *tokenCache) get(key [sha256.Size]byte) *pod {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.reviews[key]; time.Since(r.at) < tokenLife {
		return r.pod
	}
	return nil
}

func (t *tokenCache) put(key [sha256.Size]byte, p *pod) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.reviews == nil {
		t.reviews = map[[sha256.Size]byte]review{}
	}
	if time.Since(t.swept) > tokenLife {
		maps.DeleteFunc(t.reviews, func(_ [sha256.Size]byte, r review) bool { return time.Since(r.at) > tokenLife })
		t.swept = time.Now()
	}
	t.reviews[key] = review{p, time.Now()}
}
