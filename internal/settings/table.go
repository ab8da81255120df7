package settings

import (
	"fmt"
	"strings"
)

// AnnotationPrefix starts every annotation and label of lameduck's.
const AnnotationPrefix = "lameduck.dev/"

// Setting declares one setting.
type Setting struct {
	// Name is the flag's name, from which those of the variable and the annotation are derived.
	Name string
	// Default is empty for a setting that has none.
	Default string
	Help    string
	// Set parses and stores a value. Its error says what a valid value looks like.
	Set func(text string) error
}

// Variable returns the setting's name in the environment.
func (s Setting) Variable() string { return Variable(s.Name) }

// Annotation returns the setting's name on a pod or a namespace.
func (s Setting) Annotation() string { return AnnotationPrefix + s.Name }

// Variable returns the environment variable for a flag's name, such as LAMEDUCK_MIN_DRAIN for min-drain.
func Variable(name string) string {
	return "LAMEDUCK_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// Table is a list of settings.
type Table []Setting

// Reset sets every setting that has a default to it. It panics on an invalid default, which is a bug in the table.
func (t Table) Reset() {
	for _, s := range t {
		if s.Default == "" {
			continue
		}
		if err := s.Set(s.Default); err != nil {
			panic(fmt.Sprintf("the default of %s: %v", s.Name, err))
		}
	}
}
