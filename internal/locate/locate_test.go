package locate_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lameduck-mesh/lameduck/internal/locate"
)

func TestFile(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	root := t.TempDir()
	for _, file := range []string{"a/tool", "a/dir/x", "a/" + filepath.Base(self), "b/tool", "b/dir", "relative/only"} {
		path := filepath.Join(root, file)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(root)
	t.Setenv("PATH", "relative:"+root+"/a:"+root+"/b")

	for _, test := range []struct{ rule, given, name, want string }{
		{"a given path wins, and is made absolute", "my/tool", "tool", root + "/my/tool"},
		{"beside the program comes before PATH", "", filepath.Base(self), self},
		{"PATH is searched in order", "", "tool", root + "/a/tool"},
		{"a directory is not the file", "", "dir", root + "/b/dir"},
	} {
		if got, err := locate.File(test.given, test.name); got != test.want || err != nil {
			t.Errorf("%s: got %q, %v", test.rule, got, err)
		}
	}
	if got, err := locate.File("", "only"); err == nil || !strings.Contains(err.Error(), "only is neither") {
		t.Errorf("a relative entry of PATH: got %q, %v", got, err)
	}
}
