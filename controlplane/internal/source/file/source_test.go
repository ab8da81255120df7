package file

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lameduck-mesh/lameduck/controlplane/internal/mesh"
	"github.com/lameduck-mesh/lameduck/controlplane/internal/xds"
	"github.com/lameduck-mesh/lameduck/tests/harness"
)

func TestTheLastGoodFileStaysInEffect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "services.yaml")
		harness.Check(t, os.WriteFile(path, []byte(sample), 0o600))
		log := slog.New(slog.DiscardHandler)
		services := mesh.New(xds.NewCache(time.Minute, log))
		source := harness.Must(Open(path, services, log))(t)
		go source.Run(t.Context())

		for _, step := range []struct{ content, service, problem string }{
			{"services: nonsense\n", "web", "must be a list"},
			{strings.TrimSuffix(sample, "12\n"), "web", "half written"},
			{strings.Replace(sample, "web", "api", 1), "api", ""},
		} {
			harness.Check(t, os.WriteFile(path, []byte(step.content), 0o600))
			time.Sleep(3 * pollInterval)
			synctest.Wait()
			if listed := services.Listings(); len(listed) != 1 || listed[0].Name != step.service {
				t.Errorf("%q gives %+v", step.content, listed)
			}
			problem := source.Problem()
			if !strings.Contains(problem, step.problem) || step.problem == "" && problem != "" {
				t.Errorf("%q has the problem %q", step.content, problem)
			}
		}
	})
}
