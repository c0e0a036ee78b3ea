package stat

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// debianPerf returns perf 6.1, whose output later versions have changed in small ways.
func debianPerf(t *testing.T) string {
	t.Helper()
	testenv.NeedRoot(t)
	testenv.Mounts(t) // or perf would mount tracefs for the whole machine
	perf := testenv.Tool(t, "perf")
	if !strings.Contains(testenv.Run(t, perf, "--version").Stdout, "version 6.1.") {
		t.Skip("needs perf 6.1")
	}
	return perf
}

// perfCount reads perf's counts from a file, for its warnings are not comments.
func perfCount(t *testing.T, perf string, args ...string) report {
	t.Helper()
	path := tempFile(t, "")
	stderrOf(t, command(t, perf, append([]string{"-j", "-o", path}, args...)...))
	return parse(t, contents(t, path))
}

func TestCountsMatchPerf(t *testing.T) {
	perf := debianPerf(t)
	both := func(args ...string) (ours, theirs report) {
		return count(t, args...), perfCount(t, perf, args...)
	}
	ours, theirs := both("-e", "faults", faulter(t), "child", "20000")
	within(t, "faults against perf's", ours.rows[0].value()/theirs.rows[0].value(), 0.99, 1.01)

	ours, theirs = both("-e", "syscalls:sys_enter_write,syscalls:sys_enter_read,syscalls:sys_enter_execve,syscalls:sys_exit_execve", "sh", "-c", writes)
	for i, row := range ours.rows {
		if row.value() != theirs.rows[i].value() {
			t.Errorf("got %+v, and perf %+v", row, theirs.rows[i])
		}
	}
}

// shape blanks what differs from run to run, and keeps the columns of text.
func shape(output string, text bool) string {
	for _, rule := range [][2]string{
		{`(?m)^timeout < 100ms.*\n`, ""},
		{`, "source" : "\w+"`, ""},
		{`"\(null\)"`, `""`},
		{`[KMG]/sec( *)`, "/sec$1 "},
		{`/sec (["\n])`, "/sec$1"},
		{` +\n`, "\n"},
	} {
		output = regexp.MustCompile(rule[0]).ReplaceAllString(output, rule[1])
	}
	return regexp.MustCompile(` *\b\d+`).ReplaceAllStringFunc(output, func(number string) string {
		if text {
			return strings.Repeat("9", len(number))
		}
		return "9"
	})
}

func TestOutputMatchesPerf(t *testing.T) {
	perf := debianPerf(t)
	idle := serve(t, exec.Command(faulter(t)))
	const each = "-a -e cpu-clock,cs "
	cases := []string{
		"-e task-clock,faults,software/config=999/ true",
		"-n true",
		"-C 0 -e cs true",
		"-a -e cs -I 10 --interval-count 1 --summary",
		"-e cs -t " + idle.pid() + " --per-thread --timeout 10",
		"-e cs -t " + idle.pid() + " --per-thread -I 10 --interval-count 1",
	}
	for _, split := range []string{"-A", "--per-core", "--per-die", "--per-socket", "--per-node"} {
		cases = append(cases, each+split+" -I 10 --interval-count 1 --summary")
	}
	for _, format := range []string{"--no-big-num", "-x;", "-j"} {
		for _, args := range cases {
			words := append([]string{format}, strings.Fields(args)...)
			text := format == "--no-big-num"
			diff := cmp.Diff(shape(stderrOf(t, command(t, perf, words...)), text),
				shape(stderrOf(t, stat(t, words...)), text))
			if diff != "" {
				t.Errorf("%v (-perf +ours):\n%s", words, diff)
			}
		}
	}
	for _, format := range []string{"-x;", "-j"} {
		words := []string{format, "-r", "2", "-a", "-e", "software/config=999/", "-G", "/", "true"}
		if diff := cmp.Diff(shape(stderrOf(t, command(t, perf, words...)), false), shape(stderrOf(t, stat(t, words...)), false)); diff != "" {
			t.Errorf("%v (-perf +ours):\n%s", words, diff)
		}
	}
}

func TestDefaultEventsMatchPerf(t *testing.T) {
	perf := debianPerf(t)
	for _, args := range [][]string{{}, {"-a"}, {"-d"}, {"-ddd"}, {"-dd", "-e", "cs"}} {
		names := func(r report) (names []string) {
			for _, row := range r.rows {
				names = append(names, row.Event)
			}
			return names
		}
		args = append(args, "true")
		theirs := names(perfCount(t, perf, args...))
		if ours := names(count(t, args...)); !slices.Equal(ours, theirs) {
			t.Errorf("%v: got %v, and perf %v", args, ours, theirs)
		}
	}
}
