package aggregate

import (
	"testing"

	"github.com/sideband-perf/sideband/internal/replay/label"
)

func TestASampleThatIsNoWaitIsRunning(t *testing.T) {
	for wait, want := range map[bool]string{false: "running", true: "unknown"} {
		if got := Key(label.State).contextLabel(&Context{Wait: wait}); got != want {
			t.Errorf("with Wait %v: got %q, want %q", wait, got, want)
		}
	}
}
