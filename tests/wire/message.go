package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"syscall"
	"time"
)

// content is the message's bytes. They depend on where they are, so that any that are lost or swapped show.
func (m Message) content(opening Opening) []byte {
	data := make([]byte, m.Size)
	_, _ = rand.NewChaCha8([32]byte{byte(m.Size), byte(m.Size >> 8)}).Read(data) // it cannot fail
	copy(data, opening)
	return data
}

// write sends data with the message's pause half way.
func (m Message) write(w io.Writer, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	half := (len(data) + 1) / 2
	if _, err := w.Write(data[:half]); err != nil || half == len(data) {
		return err
	}
	time.Sleep(m.Pause)
	_, err := w.Write(data[half:])
	return err
}

// read takes a message to its end, at its reader's pace, and says how that compares with what was written.
func (m Message) read(r io.Reader, written []byte) string {
	time.Sleep(m.Stall)
	var got bytes.Buffer
	var err error
	for err == nil {
		const step = 64 << 10
		_, err = io.CopyN(&got, r, step)
		if m.Slow && err == nil {
			time.Sleep(32 * time.Millisecond)
		}
	}
	if !bytes.HasPrefix(written, got.Bytes()) {
		return fmt.Sprintf("%d wrong bytes, such as %.80q", got.Len(), got.Bytes())
	}
	return fmt.Sprintf("%d bytes, then %s", got.Len(), describe(err))
}

// The ways in which reading or dialling ends.
const (
	theEnd   = "the end"
	aReset   = "a reset"
	aRefusal = "a refusal"
	aHang    = "a hang"
	aFailure = "a failure"
)

func describe(err error) string {
	switch {
	case err == nil, errors.Is(err, io.EOF):
		return theEnd
	case errors.Is(err, syscall.ECONNRESET):
		return aReset
	case errors.Is(err, syscall.ECONNREFUSED):
		return aRefusal
	case errors.Is(err, os.ErrDeadlineExceeded):
		return aHang
	}
	return aFailure
}
