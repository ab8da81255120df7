package statusapi

// ReleasePath is the sidecar's route that ends a drain now. It takes a POST from the pod's own host, with the token.
const ReleasePath = "/release"

// BypassPath is followed by on or off, and switches bypass with no control plane. It takes the same, and
// answers whether the pod is bypassed.
const BypassPath = "/bypass/"
