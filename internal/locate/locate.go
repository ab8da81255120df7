// Package locate finds the files that are installed with lameduck's programs, such as Envoy and the filter.
package locate

import (
	"fmt"
	"os"
	"path/filepath"
)

// File returns the absolute path of given. If given is empty, it looks for name beside this program, then on PATH.
func File(given, name string) (string, error) {
	if given != "" {
		return filepath.Abs(given)
	}
	dirs := filepath.SplitList(os.Getenv("PATH"))
	if self, err := os.Executable(); err == nil {
		dirs = append([]string{filepath.Dir(self)}, dirs...)
	}
	for _, dir := range dirs {
		// Skip relative entries of PATH, so that a file in the working directory is never run by accident.
		if !filepath.IsAbs(dir) {
			continue
		}
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is neither beside this program nor on PATH", name)
}
