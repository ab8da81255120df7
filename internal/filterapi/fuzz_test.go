package filterapi_test

import (
	"encoding/binary"
	"reflect"
	"testing"

	"github.com/lameduck-mesh/lameduck/internal/filterapi"
)

// What can be read must be written again as the same message.
func FuzzMessages(f *testing.F) {
	f.Add(new(filterapi.Question).Encode(), "user-agent")
	f.Add(new(filterapi.Answer).Encode(), ":path")
	f.Add(filterapi.Config{Role: filterapi.Control, Generation: 3}.Encode(), "")
	f.Fuzz(func(t *testing.T, text, name string) {
		var asked, askedAgain filterapi.Question
		if asked.Decode(text) == nil && (askedAgain.Decode(asked.Encode()) != nil || askedAgain != asked) {
			t.Errorf("the question %+v came back as %+v", asked, askedAgain)
		}
		var answer, answerAgain filterapi.Answer
		if answer.Decode(text) == nil && (answerAgain.Decode(answer.Encode()) != nil || answerAgain != answer) {
			t.Errorf("the answer %+v came back as %+v", answer, answerAgain)
		}
		if config, err := filterapi.DecodeConfig(text); err == nil {
			if again, err := filterapi.DecodeConfig(config.Encode()); err != nil || !reflect.DeepEqual(again, config) {
				t.Errorf("the config %+v came back as %+v", config, again)
			}
		}

		// Envoy writes the sizes, and a client chooses the rest.
		var sizes []byte
		for _, n := range []int{1, len(name), len(text)} {
			sizes = binary.LittleEndian.AppendUint32(sizes, uint32(n))
		}
		pairs := filterapi.Pairs(string(sizes) + name + "\x00" + text + "\x00")
		if pairs.Get(name) != text || pairs.Get(name+"x") != "" {
			t.Errorf("the header %q came back as %q", name, pairs.Get(name))
		}
	})
}
