package settings

import (
	"errors"
	"fmt"
	"os"
)

// ExitStatus prints the help or the mistake that parsing gave, and returns the program's status.
func ExitStatus(program string, err error) int {
	if help, ok := errors.AsType[*Help](err); ok {
		fmt.Print(help.Text)
		return 0
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", program, err)
	return 2
}
