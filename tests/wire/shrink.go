package wire

import (
	"reflect"
	"slices"
	"time"
)

// shrinkFor bounds a search, each step of which is a conversation.
const shrinkFor = time.Minute

// Shrink returns a script that still fails, and of which no simpler one was found to.
func Shrink(script Script, fails func(Script) bool) Script {
	began := time.Now()
	for next := 0; time.Since(began) < shrinkFor; {
		candidates := simpler(script)
		if next >= len(candidates) {
			break
		}
		// After a success the same place in the list holds the next thing to try.
		if fails(candidates[next]) {
			script = candidates[next]
		} else {
			next++
		}
	}
	return script
}

// simpler lists the scripts that lack one thing, the largest things first.
func simpler(script Script) []Script {
	var all []Script
	try := func(change func(*Script)) {
		changed := script
		changed.Clients = slices.Clone(script.Clients)
		for i, client := range changed.Clients {
			changed.Clients[i].Exchanges = slices.Clone(client.Exchanges)
		}
		change(&changed)
		if !reflect.DeepEqual(changed, script) {
			all = append(all, changed)
		}
	}
	try(func(s *Script) { s.Exit = false })
	for i := range script.Clients {
		if len(script.Clients) > 1 {
			try(func(s *Script) { s.Clients = slices.Delete(s.Clients, i, i+1) })
		}
	}
	for i, client := range script.Clients {
		try(func(s *Script) { s.Clients[i].Pipelined = false })
		for j := range client.Exchanges {
			if len(client.Exchanges) > 1 {
				try(func(s *Script) { s.Clients[i].Exchanges = slices.Delete(s.Clients[i].Exchanges, j, j+1) })
			}
		}
	}
	for i, client := range script.Clients {
		for j := range client.Exchanges {
			for _, simplify := range simplerMessages() {
				try(func(s *Script) { simplify(&s.Clients[i].Exchanges[j].Up) })
				try(func(s *Script) { simplify(&s.Clients[i].Exchanges[j].Down) })
			}
		}
	}
	return all
}

func simplerMessages() []func(*Message) {
	return []func(*Message){
		func(m *Message) { m.Delay = 0 },
		func(m *Message) { m.Pause = 0 },
		func(m *Message) { m.Stall = 0 },
		func(m *Message) { m.Slow = false },
		func(m *Message) { m.Chunked = false },
		func(m *Message) { m.Size = min(m.Size, 100) },
	}
}
