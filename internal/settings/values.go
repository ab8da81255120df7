package settings

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// longest keeps sums of durations far from overflow.
const longest = 30 * 24 * time.Hour

// Duration reads a duration of at least least.
func Duration(into *time.Duration, least time.Duration) func(string) error {
	return func(text string) error {
		d, err := time.ParseDuration(strings.TrimSpace(text))
		if err != nil || d < least || d > longest {
			return fmt.Errorf("want a duration from %v to 720h with its unit, such as 30s or 2500ms", least)
		}
		*into = d
		return nil
	}
}

// Number reads a whole number in a range.
func Number(into *int, least, most int) func(string) error {
	return func(text string) error {
		n, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil || n < least || n > most {
			return fmt.Errorf("want a whole number from %d to %d", least, most)
		}
		*into = n
		return nil
	}
}

// OrAuto also takes "auto", as the zero value.
func OrAuto[T any](into *T, set func(string) error) func(string) error {
	return func(text string) error {
		if text == "auto" {
			*into = *new(T)
			return nil
		}
		if err := set(text); err != nil {
			return fmt.Errorf("%w, or auto", err)
		}
		return nil
	}
}

// Switch reads one of two words.
func Switch(into *bool, yes, no string) func(string) error {
	return func(text string) error {
		var word string
		if err := Choice(&word, yes, no)(text); err != nil {
			return err
		}
		*into = word == yes
		return nil
	}
}

// Bool reads true or false.
func Bool(into *bool) func(string) error { return Switch(into, "true", "false") }

// Choice reads one of some words.
func Choice[T ~string](into *T, words ...T) func(string) error {
	return func(text string) error {
		word := T(strings.TrimSpace(text))
		if !slices.Contains(words, word) {
			return fmt.Errorf("want one of %q", words)
		}
		*into = word
		return nil
	}
}

// Text takes anything.
func Text(into *string) func(string) error {
	return func(text string) error {
		*into = text
		return nil
	}
}

// Items splits a list at its commas.
func Items(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// List reads printable items that each begin with start.
func List(into *[]string, start, example string) func(string) error {
	return func(text string) error {
		items := Items(text)
		for _, item := range items {
			if !strings.HasPrefix(item, start) || !utf8.ValidString(item) || strings.ContainsFunc(item, unicode.IsControl) {
				return fmt.Errorf("%q cannot be used; want a list such as %s", item, example)
			}
		}
		*into = items
		return nil
	}
}

// Port reads a TCP port.
func Port(text string) (uint16, error) {
	port, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%q is not a port; want a number from 1 to 65535", text)
	}
	return uint16(port), nil
}

// Address reads an IP address and a port. An address that is left out is blank.
func Address(into *netip.AddrPort, blank netip.Addr) func(string) error {
	return func(text string) error {
		host, portText, splitErr := net.SplitHostPort(text)
		port, portErr := Port(portText)
		ip, ipErr := netip.ParseAddr(host)
		switch host {
		case "":
			ip, ipErr = blank, nil
		case "localhost":
			ip, ipErr = netip.MustParseAddr("127.0.0.1"), nil
		}
		if splitErr != nil || portErr != nil || ipErr != nil {
			return fmt.Errorf("want an IP address and a port, such as 127.0.0.1:8080, [::1]:8080 or :8080")
		}
		*into = netip.AddrPortFrom(ip.Unmap(), port)
		return nil
	}
}

// HostPorts adds names or addresses with ports to a list.
func HostPorts(into *[]string) func(string) error {
	return func(text string) error {
		for _, item := range Items(text) {
			host, port, splitErr := net.SplitHostPort(item)
			if _, err := Port(port); splitErr != nil || err != nil || strings.ContainsAny(host, "/ ") {
				return fmt.Errorf("want a host and a port, such as 127.0.0.1:15010")
			}
			if host == "" {
				item = "127.0.0.1" + item
			}
			if !slices.Contains(*into, item) {
				*into = append(*into, item)
			}
		}
		return nil
	}
}

// Prefixes reads a list of address ranges.
func Prefixes(into *[]netip.Prefix) func(string) error {
	return func(text string) error {
		*into = nil
		for _, item := range Items(text) {
			prefix, err := netip.ParsePrefix(item)
			if err != nil {
				return fmt.Errorf("%q is not a range; want a list such as 10.96.0.0/12,fd00:10:96::/112", item)
			}
			*into = append(*into, prefix.Masked())
		}
		return nil
	}
}
