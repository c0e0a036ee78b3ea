package script

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/profiles"
	"github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/perfdata"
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

// writeWithLateSymbols writes a recording as the recorder does when its naming has stalled.
func writeWithLateSymbols(t *testing.T, r *synthetic.Recording, options perfdata.Options) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "perf.data")
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	w, err := perfdata.NewWriter(file, r.Events(), perfdata.Header{Version: "sideband 1"}, options)
	if err != nil {
		t.Fatal(err)
	}
	written := 0
	for raw := range r.Records() {
		err = errors.Join(err, w.WriteRaw(raw))
		if written++; written%100 == 0 {
			err = errors.Join(err, w.EndRound())
		}
	}
	if err := errors.Join(err, w.AddSymbols(r.Header().Symbols[0]), w.Close(), file.Close()); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestSymbolsThatComeAfterTheirSamples(t *testing.T) {
	const samples = 100_000
	recording := profiles.Recording(t, "a;parse "+strconv.Itoa(samples))
	for _, options := range []perfdata.Options{{}, {Pipe: true}} {
		got := script(writeWithLateSymbols(t, recording, options), "-G -F ip,sym")
		if named := strings.Count(got.Stdout, "parse"); named != samples || got.Stderr != "" {
			t.Errorf("%+v: %d of %d samples have names\n%s", options, named, samples, got.Stderr)
		}
	}
}
