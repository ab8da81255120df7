// Package locate finds the files that lameduck's programs need beside them. It imports only the standard library.
package locate

import (
	"fmt"
	"os"
	"path/filepath"
)

// File returns given if it is set, and otherwise looks for name beside this program, then on PATH.
func File(given, name string) (string, error) {
	if given != "" {
		return filepath.Abs(given)
	}
	dirs := filepath.SplitList(os.Getenv("PATH"))
	if self, err := os.Executable(); err == nil {
		dirs = append([]string{filepath.Dir(self)}, dirs...)
	}
	for _, dir := range dirs {
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && filepath.IsAbs(path) {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is neither beside this program nor on PATH", name)
}
