// Package wire is the differential test. It makes up conversations of several clients at once, has each directly and
// through two sidecars, and requires that what each end saw agrees. Start at Compare.
package wire

import (
	"math/rand/v2"
	"time"
)

// Protocol is what a client speaks.
type Protocol string

// The protocols.
const (
	TCP    Protocol = "TCP"
	HTTP10 Protocol = "HTTP/1.0"
	HTTP11 Protocol = "HTTP/1.1"
	HTTP2  Protocol = "HTTP/2.0"
)

// Declaration is what a pod says of a port. One that does not say its protocol has to be learned.
type Declaration int

// The declarations.
const (
	// Named ports say their protocol, and Listed ports are among the pod's but do not.
	Named Declaration = iota
	Listed
	Unlisted
	declarations
)

// Script is one conversation.
type Script struct {
	Clients []Client
	// Exit has the server's pod make a planned exit once every exchange has begun.
	Exit bool
}

// Client has one connection. Over TCP that carries one exchange. Over HTTP/2 its exchanges run at once.
type Client struct {
	Protocol  Protocol
	Port      Declaration
	Pipelined bool
	Exchanges []Exchange
}

// Exchange is a message to the server, one back, and how they end.
type Exchange struct {
	Method  string
	Status  int
	Up      Message
	Down    Message
	Ending  Ending
	Opening Opening
}

// Message is one direction of an exchange.
type Message struct {
	Size int
	// Chunked leaves the length of an HTTP body unsaid.
	Chunked bool
	// The writer waits Delay before it begins, and Pause half way.
	Delay, Pause time.Duration
	// The reader waits Stall before it begins. A Slow one takes 2 MB a second.
	Stall time.Duration
	Slow  bool
}

// Opening is how the bytes of a TCP message begin, which matters to whatever looks for HTTP.
type Opening string

// The openings.
const (
	Binary Opening = "\x00"
	Line   Opening = "<14>app: job finished\n"
	Word   Opening = "ping"
	Proxy  Opening = "PROXY TCP4 192.0.2.9 192.0.2.1 40000 80\r\n"
)

// Ending is how an exchange ends.
type Ending string

// The endings. With all but the first, an HTTP/1 exchange is the last on its connection.
const (
	// Complete keeps an HTTP connection. Over TCP both ends write at once, half-close, and read to the end.
	Complete Ending = "complete"
	// ClientHalfCloses after its message, and then reads the answer.
	ClientHalfCloses Ending = "the client half-closes"
	// ClientCloses after its message, and wants no answer. Over HTTP that is a cancellation, once the server has it.
	ClientCloses Ending = "the client closes"
	// ServerCloses after its answer.
	ServerCloses Ending = "the server closes"
	// ClientResets and ServerResets when the client has the answer, or over HTTP its first half.
	ClientResets Ending = "the client resets"
	ServerResets Ending = "the server resets"
	// ServerDrops an HTTP request without an answer.
	ServerDrops Ending = "the server drops"
	// ServerRefuses a raw TCP connection, since nothing listens on its port.
	ServerRefuses Ending = "the server refuses"
)

// MaxClients is the most that a script has.
const MaxClients = 5

// Generate makes the script of a seed. It leaves out TCP and exits unless the path can have them.
func Generate(seed uint64, path Path) Script {
	g := generator{rand.New(rand.NewPCG(seed, 0))} //nolint:gosec // it must repeat
	script := Script{Exit: g.oneIn(4) && path.Exit != nil}
	protocols := []Protocol{HTTP10, HTTP11, HTTP11, HTTP2, HTTP2}
	// A drain does not wait for silent TCP.
	if !path.OnlyHTTP && !script.Exit {
		protocols = append(protocols, TCP, TCP, TCP)
	}
	for range 2 + g.IntN(MaxClients-1) {
		script.Clients = append(script.Clients, g.client(pick(g, protocols...), script.Exit))
	}
	return script
}

type generator struct{ *rand.Rand }

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g generator) client(protocol Protocol, exit bool) Client {
	client := Client{Protocol: protocol, Port: Declaration(g.IntN(int(declarations)))}
	// An exit does not protect a connection that was made before its port was learned.
	if exit {
		client.Port = Named
	}
	count := 1
	// After an exit there is no pod for a later request.
	if protocol == HTTP2 || protocol == HTTP11 && !exit {
		count += g.IntN(4)
	}
	client.Pipelined = protocol == HTTP11 && g.oneIn(3)
	for i := range count {
		exchange := g.exchange(protocol)
		isLast := i == count-1
		if protocol == HTTP11 && !isLast || exit && exchange.Ending == ClientHalfCloses {
			exchange.Ending = Complete
		}
		if exit {
			exchange.Up.Delay = 0 // a drain does not wait for a client that has yet to begin
		}
		client.Exchanges = append(client.Exchanges, exchange)
	}
	return client
}

func (g generator) exchange(protocol Protocol) Exchange {
	e := Exchange{Up: g.message(), Down: g.message()}
	endings := []Ending{Complete, Complete, ClientCloses, ClientResets, ServerResets}
	if protocol != HTTP2 {
		endings = append(endings, ServerCloses, ServerCloses, ClientHalfCloses)
	}
	if protocol == TCP {
		e.Ending = pick(g, append(endings, ClientCloses, ServerRefuses)...)
		e.Opening = pick(g, Binary, Line, Word, Proxy)
		return e
	}
	e.Ending = pick(g, append(endings, Complete, ServerDrops)...)
	e.Status = pick(g, 200, 200, 201, 404, 500, 503)
	e.Method = pick(g, "GET", "GET", "POST", "POST", "PUT", "PURGE", "FROB")
	if e.Ending == ServerDrops {
		e.Method = "POST" // a GET would be replayed
	}
	if e.Method == "GET" {
		e.Up.Size = 0
	}
	e.Up.Chunked = e.Up.Chunked && protocol != HTTP10 && e.Method != "GET"
	return e
}

func (g generator) message() Message {
	// The sizes and times lie on both sides of Envoy's buffers and timers.
	size := pick(g, 0, 4, 100, 2000, 70_000, 300_000, 1_200_000, 5_000_000)
	pause := func() time.Duration {
		return pick[time.Duration](g, 0, 0, 0, 0, 0, 0, 10, 200, 700, 1500) * time.Millisecond
	}
	return Message{
		Size:    size + g.IntN(size/2+1),
		Chunked: g.oneIn(3),
		Delay:   pause(),
		Pause:   pause(),
		Stall:   2 * pause(),
		Slow:    g.oneIn(5) && size < 2_000_000,
	}
}
