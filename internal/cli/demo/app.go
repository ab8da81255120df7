package demo

import (
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/lameduck-mesh/lameduck/internal/load"
)

// AppCommand is the hidden command that runs App.
const AppCommand = "demo-app"

// App takes 50 ms over each request, writes its number in a ledger, and dies at once on SIGTERM.
func App(address, ledger string) error {
	file, err := os.OpenFile(ledger, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	server := &http.Server{Addr: address, ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(file, r.Header.Get(load.NumberHeader))
		time.Sleep(50 * time.Millisecond)
	})}
	return server.ListenAndServe()
}
