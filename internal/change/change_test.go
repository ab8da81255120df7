package change_test

import (
	"context"
	"testing"

	"github.com/lameduck-mesh/lameduck/internal/change"
)

func TestAWaitThatIsOverIsStillFalseOnceItsContextHasEnded(t *testing.T) {
	t.Parallel()
	var signal change.Signal
	for name, wait := range map[string]func(context.Context) bool{
		"Until": func(ctx context.Context) bool { return signal.Until(ctx, func() bool { return true }) },
		"Sleep": func(ctx context.Context) bool { return change.Sleep(ctx, 0, nil) },
	} {
		ctx, cancel := context.WithCancel(t.Context())
		before := wait(ctx)
		cancel()
		if after := wait(ctx); !before || after {
			t.Errorf("%s is %t before the end, and %t after it", name, before, after)
		}
	}
}
