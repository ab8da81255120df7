// Command lameduck-controlplane sends endpoints to every Envoy, and tells a leaving pod when its callers have dropped
// it. See docs/reference.md.
package main

import (
	"os"

	"github.com/lameduck-mesh/lameduck/controlplane"
)

func main() { os.Exit(controlplane.Main(os.Args[1:])) }
