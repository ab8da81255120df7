package filterapi_test

import (
	"strings"
	"testing"

	"github.com/lameduck-mesh/lameduck/internal/filterapi"
)

func TestPairsAreReadAsEnvoyWritesThem(t *testing.T) {
	long := strings.Repeat("v", 0x10203)
	pairs := filterapi.Pairs(
		"\x03\x00\x00\x00" + "\x01\x00\x00\x00\x03\x02\x01\x00" +
			"\x02\x00\x00\x00\x00\x00\x00\x00" + "\x05\x00\x00\x00\x01\x00\x00\x00" +
			"a\x00" + long + "\x00" + "ab\x00\x00" + ":path\x00/\x00",
	)
	for name, want := range map[string]string{"a": long, "ab": "", ":path": "/", "absent": ""} {
		if got := pairs.Get(name); got != want || filterapi.Pairs("").Get(name) != "" {
			t.Errorf("%s is %.20q", name, got)
		}
	}
}
