package control

import (
	"bufio"
	"slices"
	"strings"
	"testing"
)

func FuzzSplitters(f *testing.F) {
	for _, seed := range []string{"enable\n\x00disable", "cycles, cpu/a=1,b=2/u faults", strings.Repeat("x", 70000)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		scanner := bufio.NewScanner(strings.NewReader(text))
		scanner.Split(splitOrders)
		for scanner.Scan() {
			if strings.ContainsAny(scanner.Text(), "\n\x00") {
				t.Errorf("order %q", scanner.Text())
			}
		}
		if err := scanner.Err(); err != nil {
			t.Errorf("the channel was given up: %v", err)
		}
		if events := splitEvents(text); slices.Contains(events, "") {
			t.Errorf("events %q", events)
		}
	})
}
