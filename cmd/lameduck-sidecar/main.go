// Command lameduck-sidecar runs Envoy beside an app, or as a gateway, and drains it. See docs/reference.md.
package main

import (
	"os"

	"github.com/lameduck-mesh/lameduck/sidecar"
)

func main() { os.Exit(sidecar.Main(os.Args[1:])) }
