package stat

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

const heading = "Performance counter stats"

func TestExitStatus(t *testing.T) {
	testenv.NeedHost(t)
	for _, test := range []struct {
		args   []string
		status int
		want   []string
	}{
		{[]string{"sh", "-c", "exit 3"}, 3, []string{heading, "seconds user"}},
		{[]string{"sh", "-c", "kill -KILL $$"}, 137, []string{"sh: killed", heading}},
		{[]string{"no-such-command"}, 127, []string{"cannot run no-such-command"}},
		{[]string{"--timeout", "10", "sleep", "1000"}, 0, []string{heading}},
		{[]string{"--pre", "exit 4", "true"}, 1, []string{"--pre failed: exit status 4"}},
		{[]string{"--post", "exit 4", "true"}, 1, []string{heading, "--post failed"}},
		{[]string{"-o", "/dev/full", "true"}, 1, []string{"cannot write the counts"}},
		{[]string{"--log-fd", "5", "true"}, 1, []string{"descriptor 5 is not open for writing"}},
		{[]string{"--control", "fifo:/dev/null", "true"}, 1, []string{"mkfifo"}},
		{[]string{"-p", "2147483647"}, 1, []string{"no such process"}},
	} {
		got := testenv.Try(t, stat(t, test.args...))
		if got.Status != test.status || slices.ContainsFunc(test.want, func(s string) bool { return !strings.Contains(got.Stderr, s) }) {
			t.Errorf("%q: got %+v, want status %d and %q", test.args, got, test.status, test.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	testenv.NeedHost(t)
	kept := tempFile(t, "earlier counts")
	for args, want := range map[string]string{
		"-e fualts":                  "faults",
		"-e cs --filter x":           "tracepoint",
		"-A":                         "needs -a or -C",
		"--per-thread":               "needs -p, -t or -a",
		"-a --per-core --per-socket": "cannot be used together",
		"-x, -j":                     "cannot be used together",
		"-I 10 --timeout 10":         "cannot be used together",
		"--interval-count 2":         "needs -I",
		"--table":                    "needs -r",
		"--cpu=":                     "list of CPUs",
		"-r -1":                      "number of runs",
		"-D -1":                      "--control",
		"--control pipe:a":           "fifo:CONTROL",
		"--bpf-counters=always":      "=require",
		"-b 1 -p 1":                  "cannot be used together",
		"--iostat":                   "does not have",
		"record":                     "cannot come before record",
	} {
		got := testenv.Try(t, stat(t, slices.Concat([]string{"-o", kept}, strings.Fields(args), []string{"true"})...))
		if got.Status != 129 || !strings.Contains(got.Stderr, want) || contents(t, kept) != "earlier counts" {
			t.Errorf("%s: got %+v, want %q and the file kept", args, got, want)
		}
	}
}

func TestInterrupt(t *testing.T) {
	testenv.NeedHost(t)
	for name, test := range map[string]struct {
		script  string
		signals []syscall.Signal
		status  int // -1 to die of the signal
	}{
		"passed on":      {"echo; exec sleep 1000", []syscall.Signal{syscall.SIGINT}, -1},
		"terminated":     {"echo; exec sleep 1000", []syscall.Signal{syscall.SIGTERM}, -1},
		"ends by itself": {"trap 'exit 7' INT; echo; while :; do sleep 0.01; done", []syscall.Signal{syscall.SIGINT}, 7},
		"twice":          {"trap echo INT; echo; while :; do sleep 0.01; done", []syscall.Signal{syscall.SIGINT, syscall.SIGINT}, -1},
	} {
		path := tempFile(t, "")
		s := serve(t, stat(t, "-o", path, "-r", "100", "sh", "-c", test.script))
		for i, signal := range test.signals {
			if i > 0 {
				s.line(t)
			}
			must(t, s.Process.Signal(signal))
		}
		s.stop()
		if got := s.ProcessState.ExitCode(); got != test.status || !strings.Contains(contents(t, path), "task-clock") {
			t.Errorf("%s: got %v and\n%s", name, s.ProcessState, contents(t, path))
		}
	}

	attached := steer(t, "-e", "faults:u", "-t", serve(t, stat(t, "-n", faulter(t))).pid())
	must(t, attached.Process.Signal(syscall.SIGINT))
	_ = attached.Wait() // It dies of the signal.
	if len(parse(t, attached.stderr.String()).rows) != 1 {
		t.Errorf("without a command: %s", &attached.stderr)
	}
}

func TestDestinations(t *testing.T) {
	testenv.NeedHost(t)
	path := tempFile(t, "old\n")
	for _, more := range [][]string{nil, {"--append"}} {
		got := testenv.Try(t, stat(t, slices.Concat(more, []string{"-o", path, "-x", `\t`, "-e", "faults:u", "echo", "hello"})...))
		if got != (testenv.Result{Stdout: "hello\n"}) {
			t.Errorf("got %+v", got)
		}
	}
	text := contents(t, path)
	if strings.Count(text, "# started on") != 2 || strings.Count(text, "\tfaults:u\t") != 2 ||
		strings.Contains(text, "old") {
		t.Errorf("-o, then --append:\n%s", text)
	}

	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	defer log.Close()
	cmd := stat(t, "-n", "--log-fd", "3", "-r", "2", "--pre", "echo pre >&3", "--post", "echo post >&3", "sh",
		"-c", "echo run >&3")
	cmd.ExtraFiles = []*os.File{log}
	stderr := stderrOf(t, cmd)
	if stderr != "" || !strings.HasPrefix(contents(t, log.Name()), strings.Repeat("pre\nrun\npost\n", 2)+"\n "+heading) {
		t.Errorf("--log-fd: got %q and\n%s", stderr, contents(t, log.Name()))
	}

	if got := stderrOf(t, stat(t, "--quiet", "true")); got != "" {
		t.Errorf("--quiet: %s", got)
	}
	if r := count(t, "-v", "-e", "faults:u,software/config=999/u", "true"); !strings.Contains(r.comments, "faults:u: "+strings.TrimSuffix(r.rows[0].Text, ".000000")) ||
		!strings.Contains(r.comments, "no counter") || r.rows[1].Text != "<not supported>" {
		t.Errorf("-v: %+v", r)
	}
}

func TestFormatConfiguration(t *testing.T) {
	testenv.NeedHost(t)
	for _, test := range []struct{ config, locale, flags, want, unwanted string }{
		{"", "en_US.UTF-8", "", " 5,", "none"},
		{"", "C.UTF-8", "", " 5", " 5,"},
		{"[Stat]\r\n\tBig-Num = no\r\n", "en_US.UTF-8", "", " 5", " 5,"},
		{"[stat]\nbig-num = no\n", "C", "-B", " 5,", "none"},
		{"", "en_US.UTF-8", "--no-big-num", " 5", " 5,"},
		{"", "C", "-x, -I 100000 --summary", "summary,5", "none"},
		{"[stat]\nno-csv-summary = true\n", "C", "-x, -I 100000 --summary", "\n5", "summary"},
	} {
		cmd := stat(t, append(strings.Fields(test.flags), "-e", "faults:u", faulter(t), "fault", "5000")...)
		cmd.Env = append(cmd.Env, "PERF_CONFIG="+tempFile(t, test.config), "LC_ALL="+test.locale)
		if got := stderrOf(t, cmd); !strings.Contains(got, test.want) || strings.Contains(got, test.unwanted) {
			t.Errorf("%+v: got\n%s", test, got)
		}
	}
}

func TestRepeatForEver(t *testing.T) {
	testenv.NeedHost(t)
	path, runs := tempFile(t, ""), tempFile(t, "")
	// The third run interrupts stat, which is its parent.
	cmd := stat(t, "-o", path, "-r", "0", "-e", "faults:u", "sh",
		"-c", `echo >>"$0"; [ "$(wc -l <"$0")" -lt 3 ] || { kill -INT $PPID; exec sleep 1000; }`, runs)
	testenv.Try(t, cmd)
	got := contents(t, path)
	if strings.Count(got, heading) != 3 || strings.Contains(got, "+-") || contents(t, runs) != "\n\n\n" {
		t.Errorf("want three runs, each printed by itself:\n%s", got)
	}
}

func TestSyncBeforeEachRun(t *testing.T) {
	testenv.NeedHost(t)
	// The calls are made to fail: a real one waits for all that other programs have written.
	trace := tempFile(t, "")
	cmd := stat(t, "-S", "-r", "2", "-n", "true")
	cmd.Path = testenv.Tool(t, "strace")
	cmd.Args = append([]string{"strace", "-f", "-o", trace, "-e", "trace=sync", "-e", "inject=sync:error=ENOSYS"},
		cmd.Args...)
	stderrOf(t, cmd)
	if got := contents(t, trace); strings.Count(got, " sync(") != 2 {
		t.Errorf("want two calls of sync:\n%s", got)
	}
}

func TestIntervalClear(t *testing.T) {
	testenv.NeedHost(t)
	got := stderrOf(t, stat(t, "-I", "10", "--interval-count", "3", "--interval-clear", "-e", "faults:u", "-p", serve(t, stat(t, "-n", faulter(t))).pid()))
	screens := strings.Split(got, "\x1b[H\x1b[2J")
	if len(screens) != 4 || slices.ContainsFunc(screens[1:], func(s string) bool {
		return !strings.HasPrefix(s, "#") ||
			strings.Count(s, "faults") != 1
	}) {
		t.Errorf("want three screens, each with the heading and one row: %q", got)
	}
}
