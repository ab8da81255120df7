// The app that the tests put in their pods. It writes what it sees to a ledger,
// and unless told otherwise exits at once on SIGTERM.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

type app struct {
	name   string
	ledger *os.File
	// next is the URL of the next tier.
	next string
	// leaving is closed at SIGTERM, for streams to say goodbye.
	leaving  chan struct{}
	goodbyes sync.WaitGroup

	mu    sync.Mutex
	freed chan struct{}
}

func main() {
	name := flag.String("name", os.Getenv("POD_NAME"), "its name in the ledger and in answers")
	ledger := flag.String("ledger", os.DevNull, "the file to append to")
	listen := flag.String("listen", "", "addresses to serve HTTP on, with commas between")
	echo := flag.String("echo", "", "an address to serve raw TCP on: a greeting, then an echo")
	delay := flag.Duration("delay", 0, "how long to wait before listening")
	idle := flag.Duration("idle", 0, "how long to keep an idle connection")
	ignore := flag.Bool("ignore-term", false, "keep running after SIGTERM")
	linger := flag.Duration("linger", 0, "how long to keep running after SIGTERM")
	callFirst := flag.String("call-first", "", "a URL to call at the start")
	callLast := flag.String("call-last", "", "a URL to call at the end")
	next := flag.String("next", "", "a URL that each request for /chain is passed on to")
	note := flag.String("note", "", "an event to write at the start")
	once := flag.Bool("once", false, "exit after the start")
	flag.Parse()

	file, err := os.OpenFile(*ledger, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	check(err)
	a := &app{name: *name, ledger: file, next: *next, leaving: make(chan struct{}), freed: make(chan struct{})}
	if *note != "" {
		a.write(*note, "")
	}
	a.call(*callFirst, "called-first")
	if *once {
		return
	}
	term := make(chan os.Signal, 1)
	signal.Notify(term, syscall.SIGTERM)
	time.AfterFunc(*delay, func() {
		for address := range strings.FieldsFuncSeq(*listen, func(r rune) bool { return r == ',' }) {
			a.serve(address, *idle)
		}
		if *echo != "" {
			a.serveEcho(*echo)
		}
		a.write("start", "")
	})
	for range term {
		a.write("sigterm", "")
		if !*ignore {
			break
		}
	}
	close(a.leaving)
	a.goodbyes.Wait()
	time.Sleep(*linger)
	a.call(*callLast, "called-last")
	a.write("exit", "")
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func (a *app) write(event, detail string) {
	fmt.Fprintln(a.ledger, time.Now().UnixNano(), a.name, event, detail)
}

func (a *app) call(url, event string) {
	if url == "" {
		return
	}
	response, err := http.Get(url) //nolint:noctx // the test bounds it
	if err != nil {
		a.write(event, err.Error())
		return
	}
	response.Body.Close()
	a.write(event, fmt.Sprint(response.StatusCode, " close=", response.Close))
}

func (a *app) serve(address string, idle time.Duration) {
	socket, err := net.Listen("tcp", address) //nolint:noctx // it lasts as long as the app
	check(err)
	protocols := &http.Protocols{}
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	server := &http.Server{Handler: a.routes(), Protocols: protocols, IdleTimeout: idle, ReadHeaderTimeout: time.Hour}
	server.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		return context.WithValue(ctx, requestsOnConnection{}, new(atomic.Int64))
	}
	go func() { check(server.Serve(socket)) }()
}

func (a *app) serveEcho(address string) {
	socket, err := net.Listen("tcp", address) //nolint:noctx // it lasts as long as the app
	check(err)
	go func() {
		for {
			conn, err := socket.Accept()
			check(err)
			go func() {
				defer conn.Close()
				fmt.Fprintln(conn, a.name)
				_, _ = io.Copy(conn, conn)
				fmt.Fprintln(conn, "bye")
			}()
		}
	}()
}
