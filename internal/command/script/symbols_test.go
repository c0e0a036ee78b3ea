package script

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/profiles"
)

func TestAWholeNameKeepsOnlyItsFunction(t *testing.T) {
	// The copies come first, before the sample that shows the name to be whole.
	recording := profiles.Recording(t, "a;parse.constprop.0 1", "a;parse<int> 1", "a;load<int> 1", "a;parse 1")
	path := recording.Write()
	for names, want := range map[string]string{"parse": "parse", "load": "load<int>", "load,parse": "load<int> parse"} {
		got := script(path, "-G -F ip,sym -S "+names)
		if kept := functions(got.Stdout); kept != want || strings.Contains(got.Stderr, "whole name load") != strings.Contains(names, "load") {
			t.Errorf("-S %s keeps %q, want %q\n%s", names, kept, want, got.Stderr)
		}
	}

	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var out bytes.Buffer
	stderr, _ := scriptWith(file, &out, "-i", "-", "-G", "-F", "ip,sym", "-S", "load,parse")
	if kept := functions(out.String()); kept != "parse" || !strings.Contains(stderr, "only whole names") {
		t.Errorf("a stream keeps %q\n%s", kept, stderr)
	}
}

// functions returns the second word of each line.
func functions(text string) string {
	var names []string
	for line := range strings.Lines(text) {
		names = append(names, strings.Fields(line)[1])
	}
	return strings.Join(names, " ")
}
