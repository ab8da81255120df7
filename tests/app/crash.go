package main

import (
	"net/http"
	"os"
	"sync/atomic"
)

// crasher, once armed, ends the app when a numbered POST arrives while a numbered GET is inside. So every crash cuts
// off one of each, and comes as long as it can before the next POST, which could else die unread and unrecorded.
type crasher struct {
	armed atomic.Bool
	gets  atomic.Int64
}

func (c *crasher) enter(r *http.Request) {
	if r.Method == http.MethodGet {
		c.gets.Add(1)
	}
	if r.Method == http.MethodPost && c.armed.Load() && c.gets.Load() > 0 {
		os.Exit(1)
	}
}

func (c *crasher) leave(r *http.Request) {
	if r.Method == http.MethodGet {
		c.gets.Add(-1)
	}
}
