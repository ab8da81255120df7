package overload

// This file decides what to do about the memory that is in use. All amounts are in bytes.

const (
	// maxBuffered bounds what stalled streams may buffer, in addition to the bodies that are kept for retries.
	maxBuffered = 256 << 20
	// Requests with unfinished headers are cut off once there are manyUnfinished of them, and more than muchUnfinished
	// bytes are buffered.
	manyUnfinished, muchUnfinished = 16, 32 << 20
	// leastSpare is kept free under any limit, for the programs' code, their sockets and the requests in flight.
	leastSpare = 16 << 20
	// perSocket is the kernel's memory for an idle TCP socket. It counts against the limit, and is not in Usage.Used.
	perSocket = 5 << 10

	// Envoy does not report how much it buffers. The estimate is the memory in use, less these upper bounds on the
	// rest.
	atRest     = 96 << 20
	perCluster = 100 << 10
	perClient  = 48 << 10
)

// Usage is one reading of the memory of the sidecar and its Envoy.
type Usage struct {
	// Limit is the container's memory limit, or zero. Used is the processes' memory that no file backs.
	Limit, Used int64
	// Sockets is about how many TCP sockets Envoy has.
	Sockets int64
	// Free is the part of Used that Envoy has freed. Its allocator keeps that for a minute or more after a peak.
	Free int64
	// Clients counts connections and exchanges. Unfinished are the exchanges whose headers may still be arriving.
	Clusters, Clients, Unfinished int64
}

// measures are the overload actions that Envoy is told to take.
type measures struct {
	// shed refuses new requests.
	shed          bool
	cutUnfinished bool
	// resetLargest rises from 0 towards 1. The higher it is, the smaller the HTTP/2 streams that Envoy resets.
	resetLargest float64
}

// decide returns the next measures, given the current ones, the usage, and the memory reserved for retries.
func decide(before measures, u Usage, retryMemory int64) measures {
	// A client with unfinished headers gets no allowance, or many of them could each buffer a little unnoticed.
	allowed := max(u.Clients-2*u.Unfinished, 0) * perClient
	buffered := u.Used - u.Free - atRest - u.Clusters*perCluster - allowed
	over := max(buffered-maxBuffered-retryMemory, 0)
	// Envoy can reset only HTTP/2 streams. If usage stays far too high, HTTP/1 holds the memory, so shed new requests.
	isFarOver := over > maxBuffered || before.shed && over > maxBuffered/2
	next := measures{
		shed:         isNearLimit(u, before.shed) || isFarOver,
		resetLargest: float64(over) / float64(over+32<<20),
	}
	isShort := buffered > muchUnfinished || next.shed
	next.cutUnfinished = u.Unfinished >= manyUnfinished && (isShort || before.cutUnfinished)
	return next
}

// isNearLimit reports whether too little memory is left under the limit for new requests.
func isNearLimit(u Usage, wasNear bool) bool {
	spare := max(u.Limit/10, leastSpare)
	if wasNear {
		spare += spare / 4 // so that it does not flap
	}
	left := u.Limit - u.Used - u.Sockets*perSocket
	// Only Envoy can reuse what it has freed, so the sidecar and the kernel need some memory that is really unused.
	return u.Limit > 0 && (left <= spare/4 || left+u.Free <= spare)
}
