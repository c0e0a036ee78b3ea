package parallel

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
)

func copier() func([]byte, string) []byte {
	return func(out []byte, job string) []byte { return append(out, job...) }
}

func TestFormatKeepsOrder(t *testing.T) {
	for _, n := range []int{0, 1, 7, 1000} {
		want := strings.Repeat("abcdefg", n)[:n]
		var got strings.Builder
		if err := Format(&got, strings.SplitSeq(want, ""), copier); err != nil || got.String() != want {
			t.Errorf("%d jobs: got %q, %v", n, &got, err)
		}
	}
}

func TestFormatStopsAtAWriteError(t *testing.T) {
	r, w := io.Pipe()
	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
	if err := Format(w, slices.Values(make([]string, 1000)), copier); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v, want the writer's error", err)
	}
}
