package filterapi

import (
	"errors"
	"strconv"
	"strings"

	"github.com/lameduck-mesh/lameduck/internal/traffic"
)

// Config is a plugin's configuration.
type Config struct {
	// Control is true for the plugin that answers questions, false for the one that counts.
	Control bool
	// Generation grows with each load. Counts start afresh in each, as a failed filter leaves them wrong.
	Generation int64
	Rules      traffic.Rules
}

// Encode writes one field to a line. Settings admit no control characters.
func (c Config) Encode() string {
	return strings.Join([]string{
		strconv.FormatBool(c.Control), strconv.FormatInt(c.Generation, 10),
		strings.Join(c.Rules.ProbeAgents, "\t"), strings.Join(c.Rules.StreamPaths, "\t"),
		strings.Join(c.Rules.ScrapeAgents, "\t"),
	}, "\n")
}

// DecodeConfig is the inverse of Encode.
func DecodeConfig(text string) (Config, error) {
	lines := strings.Split(text, "\n")
	if len(lines) != 5 {
		return Config{}, errors.New("the filter and the sidecar are of different versions")
	}
	list := func(line string) []string {
		if line == "" {
			return nil
		}
		return strings.Split(line, "\t")
	}
	generation, err := strconv.ParseInt(lines[1], 10, 64)
	return Config{
		Control:    lines[0] == "true",
		Generation: generation,
		Rules: traffic.Rules{
			ProbeAgents:  list(lines[2]),
			StreamPaths:  list(lines[3]),
			ScrapeAgents: list(lines[4]),
		},
	}, err
}
