// Command lameduck-hook is run by kubelet, in injected pods.
package main

import (
	"os"

	"github.com/lameduck-mesh/lameduck/internal/hook"
)

func main() { os.Exit(hook.Main(os.Args[1:])) }
