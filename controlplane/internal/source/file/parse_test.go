package file

import (
	"fmt"
	"strings"
	"testing"
)

const sample = "services:\n  - name: web # the front\n    endpoints:\n      - 127.0.0.11:8012\n      - [::1]:8012\n"

func TestTheWaysThatPeopleWriteOneFile(t *testing.T) {
	utf16 := "\xff\xfe"
	for _, r := range strings.ReplaceAll(sample, "[::1]:8012", `"[::1]:8012"`) {
		utf16 += string([]byte{byte(r), 0})
	}
	for name, text := range map[string]string{
		"plain":              sample,
		"CRLF and a BOM":     "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"),
		"UTF-16":             utf16,
		"no last newline":    strings.TrimSpace(sample),
		"document marks":     "---\n" + sample + "---\n",
		"upper case, inline": "services: [{name: WEB, endpoints: [127.0.0.11:8012, [0:0::1]:8012]}]",
		"JSON":               `{"services": [{"name": "web", "endpoints": ["127.0.0.11:8012", "[::1]:8012"]}]}`,
	} {
		services, err := Parse([]byte(text))
		if err != nil || len(services) != 1 || len(services[0].Endpoints) != 2 {
			t.Errorf("%s: %v, %v", name, services, err)
			continue
		}
		s := services[0]
		got := fmt.Sprint(s.Hosts, s.Endpoints[0].Address, s.Endpoints[1].Address)
		if got != "[web] 127.0.0.11:8012 [::1]:8012" {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestAServicesSettings(t *testing.T) {
	services, err := Parse([]byte(sample + "    replay: off\n    slow-start: 90s\n"))
	if err != nil || fmt.Sprintf("%s %v", services[0].Replay, services[0].SlowStart) != "off 1m30s" {
		t.Errorf("got %+v, %v", services, err)
	}
}

func TestEachMistakeHasItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"# nothing\n":                                 "line 1: the file is empty",
		"services:\n":                                 "line 1: services must be a list",
		"service: []\n":                               `line 1: unknown key "service"`,
		"- web\n":                                     "line 1: want keys and values",
		sample + "      - web:8012\n":                 `line 6: "web:8012" is not an endpoint`,
		sample + "      - 127.0.0.12\n":               `line 6: "127.0.0.12" is not an endpoint`,
		sample + "      - 127.0.0.12:0\n":             "line 6:",
		sample + "    endpoints: []\n":                `line 6: the key "endpoints" is given twice`,
		sample + "    sidecars: maybe\n":              "line 6: sidecars must be true or false",
		sample + "  - name: Web\n    endpoints: []\n": `line 6: the name "web" is used twice`,
		sample + "  - name: a*b\n    endpoints: []\n": `line 6: "a*b" cannot be a Host`,
		sample + "    replay: always\n":               `line 6: replay cannot be "always"; want one of`,
		sample + "    slow-start: 2h\n":               `line 6: slow-start cannot be "2h"; want a duration`,
		sample + "  - endpoints: []\n":                "line 6: this Service has no name",
		sample + "  - name: api\n":                    "line 6: endpoints must be a list",
		sample + "---\n" + sample:                     "line 6: a second document",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

// A file that is cut anywhere is refused, or else says nothing that the whole one does not.
func TestNoCutGivesAWrongEndpoint(t *testing.T) {
	for n := range len(sample) {
		services, err := Parse([]byte(sample[:n]))
		if err != nil || isCutShort([]byte(sample[:n]), []byte(sample)) {
			continue
		}
		if len(services) != 1 || len(services[0].Endpoints) == 0 {
			t.Fatalf("%q empties the Service", sample[:n])
		}
		for _, e := range services[0].Endpoints {
			if e.Address.Port() != 8012 {
				t.Errorf("%q gives %v", sample[:n], e.Address)
			}
		}
	}
}
