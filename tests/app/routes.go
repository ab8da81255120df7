package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/lameduck-mesh/lameduck/internal/load"
	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

// requestsOnConnection is the context key of a connection's count of requests for /earlier.
type requestsOnConnection struct{}

func (a *app) routes() http.Handler {
	routes := http.NewServeMux()
	var sick atomic.Bool
	var crash crasher
	number := func(r *http.Request, name string) int {
		n, _ := strconv.Atoi(r.URL.Query().Get(name))
		return n
	}
	// The answer has ?status= and the ?header=Name:value that are asked for, after ?sleep=.
	routes.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		pause, _ := time.ParseDuration(r.URL.Query().Get("sleep"))
		time.Sleep(pause)
		size, _ := io.Copy(io.Discard, r.Body)
		for _, header := range r.URL.Query()["header"] {
			name, value, _ := strings.Cut(header, ":")
			w.Header().Add(name, value)
		}
		w.Header().Set("X-Body-Size", strconv.FormatInt(size, 10))
		w.WriteHeader(max(number(r, "status"), http.StatusOK))
		fmt.Fprint(w, a.name)
	})
	// It answers at the next /free. With ?read, it first reads the request's body.
	routes.HandleFunc("/hold", func(w http.ResponseWriter, r *http.Request) {
		freed := a.nextFree()
		if r.URL.Query().Has("read") {
			_, _ = io.Copy(io.Discard, r.Body)
		}
		a.write("holding", "")
		select {
		case <-freed:
			fmt.Fprint(w, a.name)
		case <-r.Context().Done():
		}
	})
	routes.HandleFunc("/free", func(http.ResponseWriter, *http.Request) {
		a.mu.Lock()
		defer a.mu.Unlock()
		close(a.freed)
		a.freed = make(chan struct{})
	})
	routes.HandleFunc("/seen", func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Peer", r.RemoteAddr)
		r.Header.Set("Protocol", r.Proto)
		check(json.NewEncoder(w).Encode(r.Header))
	})
	// It answers with how often it has been asked before on this connection.
	routes.HandleFunc("/earlier", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Context().Value(requestsOnConnection{}).(*atomic.Int64).Add(1)-1)
	})
	routes.HandleFunc("/host", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, a.name, " ", r.Host) })
	routes.HandleFunc("/drop", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	routes.HandleFunc("/half", func(w http.ResponseWriter, _ *http.Request) {
		flush(w, "the first half")
		panic(http.ErrAbortHandler)
	})
	routes.HandleFunc("/download", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", r.URL.Query().Get("size"))
		_, _ = io.CopyN(w, zeros{}, int64(number(r, "size")))
	})
	routes.HandleFunc("/exit", func(_ http.ResponseWriter, r *http.Request) { os.Exit(number(r, "status")) })
	routes.HandleFunc("/crash-when-busy", func(http.ResponseWriter, *http.Request) { crash.armed.Store(true) })
	routes.HandleFunc("/note", func(_ http.ResponseWriter, r *http.Request) { a.write(r.URL.Query().Get("event"), "") })
	routes.HandleFunc("/sicken", func(http.ResponseWriter, *http.Request) { sick.Store(true) })
	routes.HandleFunc("/health", func(w http.ResponseWriter, _ *http.Request) {
		if sick.Load() {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	routes.HandleFunc("/chain", a.chain)
	routes.HandleFunc("/events", a.events)
	routes.HandleFunc("/socket", a.webSocket)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(traffic.MarkHeader) != "" {
			a.write("marked", "")
		}
		if n := r.Header.Get(load.NumberHeader); n != "" {
			a.write("got", n)
			defer a.write("done", n)
			crash.enter(r)
			defer crash.leave(r)
		}
		routes.ServeHTTP(w, r)
	})
}

// pool keeps a connection for each request that was in flight at once, as most apps' clients do.
var pool = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 100}}

// chain answers with what the next tier answers to a POST. That has a number of its own, and is never sent again.
func (a *app) chain(w http.ResponseWriter, r *http.Request) {
	request, err := http.NewRequestWithContext(r.Context(), http.MethodPost, a.next, strings.NewReader(a.name))
	check(err)
	if n := r.Header.Get(load.NumberHeader); n != "" {
		request.Header.Set(load.NumberHeader, n+"+")
	}
	response, err := pool.Do(request)
	if err != nil {
		http.Error(w, a.name+": "+err.Error(), http.StatusBadGateway)
		return
	}
	defer response.Body.Close()
	w.WriteHeader(response.StatusCode)
	_, _ = io.Copy(w, response.Body)
}

func (a *app) nextFree() <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.freed
}

type zeros struct{}

func (zeros) Read(data []byte) (int, error) {
	clear(data)
	return len(data), nil
}

func flush(w http.ResponseWriter, text string) {
	fmt.Fprint(w, text)
	_ = http.NewResponseController(w).Flush()
}

// events goes on until /free or SIGTERM.
func (a *app) events(w http.ResponseWriter, r *http.Request) {
	a.goodbyes.Add(1)
	defer a.goodbyes.Done()
	freed := a.nextFree()
	w.Header().Set("Content-Type", "text/event-stream")
	flush(w, "data: hello\n\n")
	select {
	case <-freed:
		flush(w, "data: finished\n\n")
	case <-a.leaving:
		flush(w, "data: goodbye\n\n")
	case <-r.Context().Done():
	}
}

// webSocket echoes, and closes with code 1000 at SIGTERM.
func (a *app) webSocket(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	a.goodbyes.Add(1)
	defer a.goodbyes.Done()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for {
			kind, message, err := conn.Read(r.Context())
			if err != nil || conn.Write(r.Context(), kind, message) != nil {
				return
			}
		}
	}()
	select {
	case <-ended:
	case <-a.leaving:
	}
	_ = conn.Close(websocket.StatusNormalClosure, "goodbye")
}
