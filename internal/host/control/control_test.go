package control

import (
	"bufio"
	"strings"
	"testing"
)

func FuzzOrders(f *testing.F) {
	for _, seed := range []string{"enable\n\x00disable", strings.Repeat("x", 70000)} {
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
	})
}
