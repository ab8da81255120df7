// Command lameduck-sidecar is described in docs/reference.md.
package main

import (
	"os"

	"github.com/lameduck-mesh/lameduck/sidecar"
)

func main() { os.Exit(sidecar.Main(os.Args[1:])) }
