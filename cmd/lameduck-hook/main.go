// Command lameduck-hook is run by kubelet, in injected pods.
package main

import (
	"os"

	"github.com/lameduck-mesh/lameduck/internal/hookexec"
)

func main() { os.Exit(hookexec.Main(os.Args[1:])) }
