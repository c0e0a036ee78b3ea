package report

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/test/profiles"
	"github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/record"
)

// cells returns the lines of a table without their alignment.
func cells(text string) (lines []string) {
	for line := range strings.Lines(text) {
		if line = strings.Join(strings.Fields(line), " "); strings.Trim(line, "#. ") != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

func TestColumnsAndCallers(t *testing.T) {
	path := profiles.Recording(t,
		"one;main;load;Vec<int>::push 4", "one;main;save;Vec<long>::push 3", "two;main;load;load;read 2", "two;main 1").Write()
	for args, want := range map[string]string{
		"-F sample,sym":                                     "4 [.] Vec<int>::push|3 [.] Vec<long>::push|2 [.] read|1 [.] main",
		"-F comm,period":                                    "one 7000|two 3000",
		"-F Overhead,sym -s sym":                            "40.00% [.] Vec<int>::push|30.00% [.] Vec<long>::push|10.00% [.] main|20.00% [.] read",
		"-F +sample -s comm":                                "70.00% 70.00% 7 one|30.00% 30.00% 3 two",
		"-F overhead_children,sym -S load":                  "60.00% [.] load",
		"-s comm --showcpuutilization --no-children":        "70.00% 0.00% 70.00% one|30.00% 0.00% 30.00% two",
		"-H -s comm,sym --percent-limit 15":                 "70.00% one|40.00% [.] Vec<int>::push|30.00% [.] Vec<long>::push|30.00% two|20.00% [.] read",
		"--no-children -s sym -w 0,7 --percent-limit 35":    "40.00% [.] Vec",
		"--no-children -s dso,sym -v --percent-limit 35":    "40.00% /app 0x208 d [.] Vec<int>::push",
		"--no-children -s symoff --percent-limit 35":        "40.00% [.] Vec<int>::push+0x8",
		"--no-children -s time,overhead --time-quantum 4ms": "40.00% 1.000000|40.00% 1.004000|20.00% 1.008000",
		"--no-children -s time --ns":                        "100.00% 1.000000000",
		"--no-children -s sym --symbol-filter ush":          "40.00% [.] Vec<int>::push|30.00% [.] Vec<long>::push",
		"--no-children -s comm,sym -S Vec::push":            "40.00% one [.] Vec<int>::push|30.00% one [.] Vec<long>::push",
		"--no-children -s comm,sym -S Vec<int>::push":       "40.00% one",
		"--no-children -s sym --ignore-callees ^lo":         "60.00% [.] load|30.00% [.] Vec<long>::push|10.00% [.] main",
		"--no-children -s parent -p load|save":              "60.00% load|30.00% save|10.00% [other]",
		"--no-children -s comm -p load -x":                  "40.00% one load|20.00% two load",
	} {
		got := report(append([]string{"-i", path, "-q", "-g", "none"}, strings.Fields(args)...)...)
		if rows := strings.Join(cells(got.Stdout), "|"); rows != want {
			t.Errorf("%s:\ngot  %s\nwant %s\n%s", args, rows, want, got.Stderr)
		}
	}
	for args, want := range map[string]string{
		"-H -F sym": "--fields", "-H --children": "--children", "-x": "--parent", "-p (": "--parent", "-w 5,x": `"x"`,
		"--ns": "--sort time", "-s time --time-quantum 0": "100ms", "--tasks --stats": "together", "-D --comms one": "--comms",
		"-F overhead_guest_us": "overhead_guest_us", "--switch-on cycles": "It has cpu-clock", "-T --tasks": "--threads",
	} {
		if got := report(append([]string{"-i", path}, strings.Fields(args)...)...); got.Status == 0 || !strings.Contains(got.Stderr, want) {
			t.Errorf("%s: got %+v, want an error with %s", args, got, want)
		}
	}
}

func TestTasksWhoseForksMakeACycle(t *testing.T) {
	fork := func(parent, child int32, time uint64) record.Record {
		r := synthetic.Fork(parent, child, child, time)
		r.Existing = true
		return r
	}
	path := synthetic.New(t, synthetic.Clock(0)).Add(
		fork(5, 6, 1), synthetic.Comm(5, 2, "five"), fork(6, 5, 3), fork(7, 7, 4), synthetic.Comm(6, 5, "\x1bsix")).Write()
	want := []string{"# pid tid ppid comm", "0 0 -1 |swapper", "5 5 -1 |five", `6 6 5 | \x1bsix`, "7 7 -1 |:7"}
	if diff := cmp.Diff(want, cells(report("-i", path, "--task").Stdout)); diff != "" {
		t.Error(diff)
	}
}

// Debian's perf records once, and both tools read that with each flag.
func TestFlagsAgreeWithPerf(t *testing.T) {
	perf := testenv.Tool(t, "perf")
	testenv.NeedRoot(t)
	workload := testenv.Compile(t, "work.cc", peerWorkload, "-g", "-O0", "-fno-omit-frame-pointer", "-pthread")
	t.Setenv("HOME", t.TempDir())
	path := filepath.Join(t.TempDir(), "perf.data")
	testenv.Run(t, perf, "record", "-N", "--no-bpf-event", "-s", "-e", "cpu-clock:u", "-g", "-o", path, workload)

	// Rows of equal weight may come in another order, and only the workload's names are sure to be the same.
	const own = `work::|work$|Overhead|Children`
	for _, c := range []struct {
		args, keep string
		ordered    bool
	}{
		{"--hierarchy -n -s comm,pid,sym -g none", own, false},
		{"-F sample,period,pid -s pid --no-children -g none", own, true},
		{"-F comm,dso,sym --no-children -g none", own, true},
		{"-F +period,pid -g none", own, false},
		{"-w 10,3,3,12 --no-children -g none", "work::", false},
		{"--showcpuutilization -g none", own, false},
		{"-s time,overhead,comm --time-quantum 10ms --no-children -g none", own, true},
		{"--symbol-filter spin< --no-children -g none", "%", false},
		{"-p recurse -x --no-children -g none", own, false},
		{"--ignore-callees recurse --no-children", `% work work .*work::`, false},
		{"-g graph,0,callee,srcline --no-children --symbol-filter spin<2", `^(---)?work::(spin<2>|recurse) work.cc`, false},
		{"-T -s comm -g none", `^# PID|^\d+ \d+ \d+$`, false},
		{"--tasks", `\|`, false},
		{"--mmaps", `\||r-xp`, false},
		{"-D", `^\. [0-9a-f]{4}:|@.*event:`, false}, // perf prints the end of a round before the records that it releases.
		{"-D", `PERF_RECORD_(SAMPLE|MMAP|COMM|FORK|EXIT|READ)|^\.{3,} (\d+:|FP|thread|time)|events:`, true},
	} {
		args := append([]string{"-i", path, "--stdio"}, strings.Fields(c.args)...)
		keep := regexp.MustCompile(c.keep)
		read := func(text string) []string {
			lines := slices.DeleteFunc(cells(text), func(line string) bool { return !keep.MatchString(line) })
			if !c.ordered {
				slices.Sort(lines)
			}
			return lines
		}
		theirs := read(testenv.Try(t, exec.Command(perf, append([]string{"report"}, args...)...)).Stdout)
		got := report(args...)
		if diff := cmp.Diff(theirs, read(got.Stdout)); diff != "" || len(theirs) == 0 {
			t.Errorf("%s (-perf +sideband):\n%.2000s\n%s", c.args, diff, got.Stderr)
		}
	}
}

func TestDumpOfEveryKindOfFile(t *testing.T) {
	dir := testenv.Corpus(t)
	expected, err := os.ReadFile(filepath.Join(dir, "expected.tsv"))
	check(t, err)
	for _, line := range strings.Split(strings.TrimSpace(string(expected)), "\n")[1:] {
		fields := strings.Split(line, "\t")
		path := filepath.Join(dir, fields[0])
		if info, err := os.Stat(path); err != nil || info.Size() > 500<<10 {
			continue
		}
		got := report("-f", "-i", path, "-D")
		counted := regexp.MustCompile(`SAMPLE events: +(\d+)`).FindStringSubmatch(report("-f", "-i", path, "--stats").Stdout)
		if n := strings.Count(got.Stdout, "PERF_RECORD_SAMPLE("); got.Status != 0 || counted == nil || counted[1] != strconv.Itoa(n) {
			t.Errorf("%s: dumped %d samples of %v: %s", fields[0], n, counted, got.Stderr)
		}
		if got := report("-f", "-i", path, "--mmaps"); got.Status != 0 {
			t.Errorf("%s: --mmaps: %s", fields[0], got.Stderr)
		}
	}
}

func TestAWholeNameKeepsOnlyItsFunction(t *testing.T) {
	path := profiles.Recording(t, "a;parse.constprop.0 4", "a;parse<int> 3", "a;load<int> 2", "a;parse 1").Write()
	for names, want := range map[string]string{
		"parse":      "10.00% a",
		"load":       "20.00% a [.] load<int>",
		"load,parse": "20.00% a [.] load<int>|10.00% a [.] parse",
	} {
		got := report("-i", path, "-q", "-g", "none", "--no-children", "-s", "comm,sym", "-S", names)
		if rows := strings.Join(cells(got.Stdout), "|"); rows != want {
			t.Errorf("-S %s:\ngot  %s\nwant %s\n%s", names, rows, want, got.Stderr)
		}
	}
}
