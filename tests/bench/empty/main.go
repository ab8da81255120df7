//go:build wasip1

// The smallest filter that Envoy will compile: Go's runtime and nothing else.
package main

//go:wasmexport proxy_abi_version_0_2_0
func abiVersion() {}

//go:wasmexport malloc
func malloc(uint32) uint32 { return 0 }

func main() {}
