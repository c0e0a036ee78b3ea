package advice

import (
	"strings"
	"testing"
)

func TestRootIsNotToldToBecomeRoot(t *testing.T) {
	if got := gain("CAP_SYSLOG", true); strings.Contains(got, "as root") || !strings.Contains(got, "CAP_SYSLOG") {
		t.Errorf("root is told: %s", got)
	}
	if got := gain("CAP_SYSLOG", false); !strings.Contains(got, "as root") {
		t.Errorf("a user is told: %s", got)
	}
}

func TestWithout(t *testing.T) {
	for message, want := range map[string]string{
		"cannot open a.so.\nPut it in DIR, and add --symfs DIR": "cannot open a.so.",
		"cut:\n 2.5% missing. Add --symfs\n 1% other. Build it": "cut:\n 2.5% missing. \n 1% other. Build it",
	} {
		if got := Without(message, "--symfs"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
