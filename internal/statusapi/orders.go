package statusapi

// ReleasePath is the sidecar's route that ends a drain now. It takes a POST from the pod's own host, with the token.
const ReleasePath = "/release"

// BypassPath, followed by on or off, is its route that switches bypass with no control plane. It takes the same, and
// answers whether the pod is bypassed.
const BypassPath = "/bypass/"
