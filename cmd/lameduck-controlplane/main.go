// Command lameduck-controlplane is described in docs/reference.md.
package main

import (
	"os"

	"github.com/lameduck-mesh/lameduck/controlplane"
)

func main() { os.Exit(controlplane.Main(os.Args[1:])) }
