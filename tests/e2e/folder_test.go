package e2e_test

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	. "github.com/lameduck-mesh/lameduck/tests/harness"
)

func TestASidecarWhoseFolderIsGoneEndsAndSaysWhy(t *testing.T) {
	t.Parallel()
	pod := NewMesh(t).Pod("--filter", "off")
	envoy := pod.Child("envoy")
	arguments := strings.Split(
		string(Must(os.ReadFile(filepath.Join("/proc", strconv.Itoa(envoy), "cmdline")))(t)),
		"\x00",
	)
	bootstrap := arguments[slices.Index(arguments, "--config-path")+1]
	Check(t, os.RemoveAll(filepath.Dir(bootstrap)))
	Check(t, syscall.Kill(envoy, syscall.SIGKILL))
	if pod.Wait() == 0 {
		t.Error("it ended as if all were well")
	}
	WantText(t, pod.Log(), "is gone or full (set TMPDIR")
}
