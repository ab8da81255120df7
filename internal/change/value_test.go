package change_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/lameduck-mesh/lameduck/internal/change"
)

func TestAwaitReturnsTheValueThatSatisfiesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var value change.Value[int]
		got := make(chan int, 2)
		for range cap(got) {
			go func() {
				n, _ := value.Await(t.Context(), func(n int) bool { return n >= 2 })
				got <- n
			}()
		}
		value.Set(1)
		synctest.Wait()
		if len(got) != 0 {
			t.Fatal("a waiter returned too soon")
		}
		value.Update(func(n *int) { *n += 2 })
		for range cap(got) {
			if n := <-got; n != 3 {
				t.Errorf("a waiter got %d, want 3", n)
			}
		}
	})
}

func TestAwaitIsFalseOnceItsContextHasEnded(t *testing.T) {
	var value change.Value[int]
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, satisfied := range []bool{false, true} {
		if _, ok := value.Await(ctx, func(int) bool { return satisfied }); ok {
			t.Errorf("it is true for a condition that is %t", satisfied)
		}
	}
}

func TestNextIsClosedOnlyByALaterChange(t *testing.T) {
	var value change.Value[string]
	before := value.Next()
	value.Set("new")
	select {
	case <-before:
	default:
		t.Error("the change was missed")
	}
	select {
	case <-value.Next():
		t.Error("the change was seen twice")
	default:
	}
}
