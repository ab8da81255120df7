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
		s := &Shedder{Limit: 128 << 20, Path: path, Used: used.Load, Log: slog.New(slog.DiscardHandler)}
		if err := s.Reset(); err != nil {
			t.Fatal(err)
		}
		go s.Run(t.Context())
		for _, step := range []struct {
			used int64
			want string
		}{{111, "0"}, {112, "1"}, {108, "1"}, {107, "0"}, {111, "0"}} {
			used.Store(step.used << 20)
			time.Sleep(2 * checkEvery)
			synctest.Wait()
			if got, _ := os.ReadFile(path); string(got) != step.want {
				t.Errorf("at %d MiB the switch is %q", step.used, got)
			}
		}
	})
}
