package overload

import (
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestSheddingBeginsNearTheLimitAndEndsWellUnderIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var used atomic.Int64
		path := filepath.Join(t.TempDir(), "shed")
		s := &Shedder{Limit: 100, Path: path, Used: used.Load, Log: slog.New(slog.DiscardHandler)}
		if err := s.Reset(); err != nil {
			t.Fatal(err)
		}
		go s.Run(t.Context())
		for _, step := range []struct {
			used int64
			want string
		}{{89, "0"}, {90, "1"}, {85, "1"}, {84, "0"}, {89, "0"}} {
			used.Store(step.used)
			time.Sleep(2 * checkEvery)
			synctest.Wait()
			if got, _ := os.ReadFile(path); string(got) != step.want {
				t.Errorf("at %d%% the switch is %q", step.used, got)
			}
		}
	})
}
