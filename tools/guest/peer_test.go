//go:build linux

package main

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestComparePeer(t *testing.T) {
	for _, c := range []struct {
		test         string
		ours, theirs int
		want         string
	}{
		{"a.sh", 0, 1, "<nil>"},
		{"a.sh", 2, 0, "passes only with perf"},
		{"listed.sh", 1, 0, "passes only with perf"},
		{"listed.sh", 1, 1, "<nil>"},
		{"a.sh", 129, 2, "does not say why"},
		{"script.sh", 2, 0, "<nil>"},
	} {
		log := fmt.Sprintf("peer: end sideband:%s %d\nnoise\npeer: end perf:%[1]s %[3]d\n", c.test, c.ours, c.theirs)
		if got := fmt.Sprint(comparePeer(io.Discard, []string{c.test}, log, "`listed.sh`")); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
	if comparePeer(io.Discard, []string{"a.sh"}, "peer: start sideband:a.sh\n", "") == nil {
		t.Error("a test that never ended was accepted")
	}
}
