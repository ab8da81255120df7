//go:build wasip1 && faults

package main

import "unsafe"

// injectFault fails as the request's x-test-fault header asks. Only the tests' build of the filter has it.
func injectFault() {
	switch requestHeader("x-test-fault") {
	case "panic":
		panic("asked to panic")
	case "trap":
		println(*(*byte)(unsafe.Add(unsafe.Pointer(unsafe.StringData("x")), 1<<30))) // outside the VM's memory
	}
}
