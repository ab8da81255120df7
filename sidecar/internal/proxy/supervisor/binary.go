package supervisor

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"

	"github.com/lameduck-mesh/lameduck/internal/locate"
)

const oldestMinor = 40

// FindEnvoy returns the path of an Envoy that is new enough.
// It runs that Envoy, so call it before there is a child.Reaper.
func FindEnvoy(ctx context.Context, given string) (string, error) {
	fix := fmt.Sprintf("give the path of Envoy 1.%d or later with --envoy or LAMEDUCK_ENVOY, "+
		"or run `make build`, which puts one in bin/", oldestMinor)
	path, err := locate.File(given, "envoy")
	if err != nil {
		return "", fmt.Errorf("%w; %s", err, fix)
	}
	output, err := exec.CommandContext(ctx, path, "--version").Output()
	if err != nil {
		return "", fmt.Errorf("running Envoy: %w; %s", err, fix)
	}
	version := regexp.MustCompile(`/((\d+)\.(\d+)\.\d+)`).FindStringSubmatch(string(output))
	if version == nil {
		return "", fmt.Errorf("%s does not report a version of Envoy; %s", path, fix)
	}
	minor, _ := strconv.Atoi(version[3]) // the expression admits only digits
	if version[2] == "1" && minor < oldestMinor {
		return "", fmt.Errorf("%s is Envoy %s, which is too old; %s", path, version[1], fix)
	}
	return path, nil
}
