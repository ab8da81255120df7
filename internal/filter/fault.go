//go:build wasip1 && faults

package main

import "os"

// injectFault exists only in the tests' build of the filter.
func injectFault() {
	switch requestHeader("x-test-fault") {
	case "panic":
		panic("asked to panic")
	case "trap":
		os.Exit(2)
	}
}
