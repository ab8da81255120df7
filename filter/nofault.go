//go:build wasip1 && !faults

package main

// injectFault does nothing in the filter that users get. See fault.go.
func injectFault() {}
