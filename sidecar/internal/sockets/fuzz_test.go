package sockets

import (
	"testing"

	"golang.org/x/sys/unix"
)

// Kernels differ in which attributes they send, and in how long a tcp_info is.
func FuzzSocketTable(f *testing.F) {
	message := make([]byte, messageSize)
	message[0] = unix.AF_INET
	f.Add(message)
	f.Add(append(append(message, infoSize+4, 0, infoAttribute, 0), make([]byte, infoSize)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) < messageSize {
			return
		}
		if socket := parse(data); !socket.Local.IsValid() || socket.Sent.Age < 0 || socket.Received.Age < 0 {
			t.Errorf("got %+v", socket)
		}
	})
}
