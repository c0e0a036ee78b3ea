package datacmd

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/test/profiles"
	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func convert(args ...string) (stderr string, status int) {
	var text bytes.Buffer
	root := &cobra.Command{Use: "sideband"}
	root.AddCommand(New())
	root.SetErr(&text)
	status = cli.Run(root, append([]string{"data", "convert"}, args...))
	return text.String(), status
}

type frame struct{ IP, Symbol, DSO string }

type document struct {
	Version int `json:"linux-perf-json-version"`
	Headers map[string]json.RawMessage
	Samples []struct {
		Timestamp     uint64
		PID, TID, CPU int
		Comm          string
		Callchain     []frame
	}
}

func read(t *testing.T, path string) (d document) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &d)
	}
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestKnownSamples(t *testing.T) {
	input, output := profiles.Recording(t, `o"ne;main;work 2`).Write(), filepath.Join(t.TempDir(), "out.json")
	if stderr, status := convert("-i", input, "--to-json", output); status != 0 {
		t.Fatal(stderr)
	}
	d := read(t, output)
	if d.Version != 1 || len(d.Samples) != 2 || d.Samples[1].Comm != `o"ne` || d.Samples[1].Timestamp != 1001e6 {
		t.Fatalf("got %+v", d)
	}
	if diff := cmp.Diff([]frame{{"0x10108", "work", "app"}, {"0x10008", "main", "app"}}, d.Samples[0].Callchain); diff != "" {
		t.Error(diff)
	}
	for want, args := range map[string][]string{
		"add --force":  {"--to-json", output},
		"a recording":  {"--to-json", input, "--force"},
		"flag of perf": {"--to-ctf", output},
		"--to-json":    {},
	} {
		if stderr, status := convert(append(args, "-i", input)...); status == 0 || !strings.Contains(stderr, want) {
			t.Errorf("%q: got %d, %s", args, status, stderr)
		}
	}
	if stderr, status := convert("-i", input, "--to-json", output, "--force"); status != 0 {
		t.Error(stderr)
	}
}

func TestAgreesWithPerf(t *testing.T) {
	perf := testenv.Tool(t, "perf")
	testenv.NeedRoot(t)
	program := testenv.Compile(t, "app.c", "volatile long n; void spin(void) { while (n < 20000000) n++; } int main(void) { spin(); }", "-O0")
	t.Setenv("HOME", t.TempDir())
	t.Chdir(t.TempDir())
	testenv.Run(t, perf, "record", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "-g", "--sample-cpu", "-k", "mono", "-o", "perf.data", program)
	testenv.Run(t, perf, "data", "convert", "-i", "perf.data", "--to-json", "theirs.json")
	if stderr, status := convert("-i", "perf.data", "--to-json", "ours.json"); status != 0 {
		t.Fatal(stderr)
	}
	theirs, ours := read(t, "theirs.json"), read(t, "ours.json")
	// The tools may choose different aliases in a library, and perf 6.1 misnames the PLT.
	ownNames := cmp.Transformer("ownNames", func(f frame) string {
		if f.Symbol == "spin" || f.Symbol == "main" {
			return f.IP + f.Symbol + f.DSO
		}
		return f.IP
	})
	if diff := cmp.Diff(theirs, ours, ownNames); diff != "" || len(ours.Samples) == 0 {
		t.Errorf("(-perf +sideband):\n%.3000s", diff)
	}
}
