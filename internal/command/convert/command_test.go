package convert

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/internal/test/testprofile"
)

func known(t *testing.T) (sideband, path string) {
	testenv.NeedHost(t)
	return testenv.Sideband(t), testprofile.Write(t, []testprofile.Hit{
		{Comm: "one", Stack: []string{"main", "a", "leaf"}, Samples: 2},
		{Comm: "t;w o", Stack: []string{"main", "new\nline"}, Samples: 1, Period: 5},
		{Comm: "one", Stack: []string{"main"}, Samples: 1},
		{Comm: "one", Stack: []string{"fault"}, Samples: 7, Event: 1},
	})
}

func TestFolded(t *testing.T) {
	sideband, path := known(t)
	for args, want := range map[string]string{
		"":               "one;main 1\none;main;a;leaf 2\nt:w o;main;new\\nline 1\n",
		"-e Page-Faults": "one;fault 7\n",
		"-S leaf":        "one;main;a;leaf 2\n",
	} {
		got := testenv.Run(t, sideband, append([]string{"convert", "-i", path, "--to", "folded"}, strings.Fields(args)...)...)
		if got.Stdout != want || strings.Contains(got.Stderr, "converting only cpu-clock") == strings.Contains(args, "-e") {
			t.Errorf("%s: got %+v, want %q", args, got, want)
		}
	}
}

func TestFirefox(t *testing.T) {
	sideband, path := known(t)
	type table struct {
		Schema map[string]int
		Data   [][]json.RawMessage
	}
	var profile struct {
		Meta    struct{ Version, Interval float64 }
		Threads []struct {
			Name                            string
			Samples, StackTable, FrameTable table
			StringTable                     []string
		}
	}
	if err := json.Unmarshal([]byte(testenv.Run(t, sideband, "convert", "-i", path, "--to", "firefox", "-S", "leaf,main").Stdout), &profile); err != nil {
		t.Fatal(err)
	}
	cell := func(from table, row int, column string) int {
		n, err := strconv.Atoi(string(from.Data[row][from.Schema[column]]))
		if err != nil {
			return -1
		}
		return n
	}
	var got []string
	for _, thread := range profile.Threads {
		for i := range thread.Samples.Data {
			line := fmt.Sprint(thread.Name, " at ", cell(thread.Samples, i, "time"))
			for at := cell(thread.Samples, i, "stack"); at >= 0; at = cell(thread.StackTable, at, "prefix") {
				line += ", " + thread.StringTable[cell(thread.FrameTable, cell(thread.StackTable, at, "frame"), "location")]
			}
			got = append(got, line)
		}
	}
	want := []string{"one at 0, leaf (in leaf), a (in a), main (in main)", "one at 1, leaf (in leaf), a (in a), main (in main)", "one at 3, main (in main)"}
	if d := cmp.Diff(want, got); d != "" || profile.Meta.Version != 24 || profile.Meta.Interval == 0 {
		t.Errorf("%+v\n%s", profile.Meta, d)
	}
}

func TestFirefoxTimesAreCPUTime(t *testing.T) {
	testenv.NeedHost(t)
	// A thread that runs for a quarter of each millisecond.
	path := testprofile.Write(t, []testprofile.Hit{{Comm: "dozy", Stack: []string{"main"}, Samples: 9, Period: 250_000}})
	got := testenv.Run(t, testenv.Sideband(t), "convert", "-i", path, "--to", "firefox").Stdout
	if !strings.Contains(got, `"interval":0.25,`) || !strings.Contains(got, `"threadCPUDelta":"ns"`) || strings.Count(got, ",0,250000]") != 9 {
		t.Errorf("a sample should stand for 0.25 ms: %s", got)
	}
}

func TestInputAndOutputSurviveMistakes(t *testing.T) {
	sideband, path := known(t)
	link, kept := path+".link", path+".txt"
	if os.Symlink(path, link) != nil || os.WriteFile(kept, []byte("kept"), 0o600) != nil {
		t.Fatal("cannot make the files")
	}
	original, _ := os.ReadFile(path)
	for want, args := range map[string][]string{
		"which is a recording": {"-o", link},
		"is a directory":       {"-o", filepath.Dir(path)},
		"no such file":         {"-o", path + ".missing/out"},
		"no samples of cycles": {"-o", kept, "-e", "cycles"},
		"--to takes":           {"-o", kept, "--to", "svg"},
	} {
		got := testenv.Try(t, exec.Command(sideband, append([]string{"convert", "-i", path, "--to", "folded"}, args...)...))
		if got.Status == 0 || !strings.Contains(got.Stderr, want) {
			t.Errorf("%v: %+v", args, got)
		}
	}
	input, _ := os.ReadFile(path)
	output, _ := os.ReadFile(kept)
	if files, _ := os.ReadDir(filepath.Dir(path)); !bytes.Equal(input, original) || string(output) != "kept" || len(files) != 3 {
		t.Errorf("the files changed: %v", files)
	}
}

func TestAgreesWithReport(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	sideband, program := testenv.Sideband(t), testenv.Compile(t, "work.c", testprofile.Workload, "-O2", "-g")
	path, converted := filepath.Join(t.TempDir(), "perf.data"), filepath.Join(t.TempDir(), "cpu.pb.gz")
	testenv.Run(t, sideband, "record", "-e", "cpu-clock", "--call-graph", "unwind", "--sample-cpu", "-o", path, "--", program)
	column := func(text, pattern string) (sum int, byName map[string]int) {
		byName = map[string]int{}
		for _, match := range regexp.MustCompile("(?m)"+pattern).FindAllStringSubmatch(text, -1) {
			n, _ := strconv.Atoi(match[1])
			sum += n
			if n > 0 && !strings.HasPrefix(match[2], "0x") && !strings.HasPrefix(match[2], "[") {
				byName[match[2]] += n
			}
		}
		return sum, byName
	}
	samples, want := column(testenv.Run(t, sideband, "report", "--stdio", "-i", path, "--no-children", "-g", "none", "-n", "-s", "sym").Stdout, `% +(\d+)  \[.\] (.*)$`)
	if folded, _ := column(testenv.Run(t, sideband, "convert", "-i", path, "--to", "folded").Stdout, ` (\d+)()$`); folded != samples || want["heavy"] == 0 {
		t.Errorf("the folded stacks have %d samples, and report %d: %v", folded, samples, want)
	}
	testenv.Run(t, sideband, "convert", "-i", path, "--to", "pprof", "-o", converted)
	pprof := func(args ...string) string {
		return testenv.Run(t, testenv.Tool(t, "go"), append(append([]string{"tool", "pprof"}, args...), converted)...).Stdout
	}
	total, got := column(pprof("-top", "-noinlines", "-nodefraction=0", "-sample_index=samples"), `^ +(\d+) .*%  (.*)$`)
	if d := cmp.Diff(want, got); d != "" || total != samples {
		t.Errorf("pprof has %d samples, and report %d\n%s", total, samples, d)
	}
	id, err := object.BuildID(program)
	if err != nil {
		t.Fatal(err)
	}
	raw := pprof("-raw")
	for _, pattern := range []string{
		`cpu/nanoseconds`, `comm:\[work\]`, `cpu:\[\d+.* pid:\[\d+.* tid:\[\d+`,
		`stir \S*work.c:7\b.*\n +heavy \S*work.c:9\b`, `Mappings\n\d+: \S+ \S*/work ` + hex.EncodeToString(id),
	} {
		if !regexp.MustCompile(pattern).MatchString(raw) {
			t.Errorf("nothing like %s in:\n%s", pattern, raw)
		}
	}
}
