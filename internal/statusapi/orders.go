package statusapi

// ReleasePath is the sidecar's route that ends a drain now. It takes a POST from the pod's own host, with the token.
const ReleasePath = "/release"
