package report

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// writer makes 30 writes of 10 bytes and 5 of 1000, naps three times, and calls nap around those.
const writer = `
#include <fcntl.h>
#include <unistd.h>
static char data[1000];
__attribute__((noinline)) void nap(int depth) { usleep(20000); if (depth) nap(depth - 1); asm(""); }
int main(void) {
	int fd = open("/dev/null", O_WRONLY);
	for (int i = 0; i < 35; i++) write(fd, data, i < 30 ? 10 : 1000);
	nap(2);
}`

// recordWriter records the writer's events. PROGRAM in their names stands for its path.
func recordWriter(t *testing.T, events string) string {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	program := testenv.Compile(t, "writer.c", writer, "-O1", "-w")
	path := filepath.Join(t.TempDir(), "perf.data")
	events = strings.ReplaceAll(events, "PROGRAM", program)
	testenv.Run(t, testenv.Sideband(t), "record", "-q", "-o", path, "-e", events, program)
	return path
}

// dataRows returns the lines that are no comments, with single spaces, sorted.
func dataRows(text string) (rows []string) {
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); len(fields) > 0 && fields[0][0] != '#' {
			rows = append(rows, strings.Join(fields, " "))
		}
	}
	slices.Sort(rows)
	return rows
}

func TestFieldsEqualPerfs(t *testing.T) {
	for event, keys := range map[string][]string{
		"raw_syscalls:sys_enter": {"id", "sys_enter.id", "trace", "comm,id"},
		"sched:sched_switch":     {"prev_state", "prev_comm,prev_pid"},
	} {
		path := recordWriter(t, event)
		for _, key := range keys {
			args := []string{"-i", path, "--stdio", "-n", "-s", key}
			theirs := testenv.Try(t, exec.Command(testenv.Tool(t, "perf"), append([]string{"report"}, args...)...))
			want := dataRows(theirs.Stdout)
			if diff := cmp.Diff(want, dataRows(report(args...).Stdout)); diff != "" || len(want) == 0 {
				t.Errorf("-s %s (-perf +sideband):\n%s%s", key, diff, theirs.Stderr)
			}
		}
	}
}

func TestAFieldIsTheWeight(t *testing.T) {
	path := recordWriter(t, "syscalls:sys_enter_write")
	got := report("-i", path, "-n", "--show-total-period", "-s", "count", "--weight", " Count")
	if diff := cmp.Diff([]string{"5.66% 30 300 10", "94.34% 5 5000 1000"}, dataRows(got.Stdout)); diff != "" {
		t.Error(diff, got.Stderr)
	}
	got = report("-i", path, "--weight", "count", "--histogram")
	if !strings.Contains(got.Stdout, "# min 10, p50 10, p90 1000, p99 1000, max 1000") ||
		!slices.Contains(dataRows(got.Stdout), "512 1023 5 #######") {
		t.Error(got.Stdout, got.Stderr)
	}
	folded := testenv.Run(t, testenv.Sideband(t), "convert", "-i", path, "--to=folded", "--weight=count", "--labels=count")
	if !strings.Contains(folded.Stdout, ";count=10 300\n") || !strings.Contains(folded.Stdout, ";count=1000 5000\n") {
		t.Error(folded.Stdout)
	}
	for weight, want := range map[string]string{"count": "35 samples (bytes: 5300)", "fd": "35 samples (fd: "} {
		picture := filepath.Join(t.TempDir(), "writes.svg")
		testenv.Run(t, testenv.Sideband(t), "flame", "-i", path, "--weight", weight, "-o", picture)
		if text, err := os.ReadFile(picture); !strings.Contains(string(text), want) {
			t.Errorf("the picture lacks %q: %v", want, err)
		}
	}
	for flag, want := range map[string]string{
		"--sort=size": "fields are ", "--weight=size": "fields are ", "--weight=latency": "no pair of events",
	} {
		if got := report("-i", path, flag); got.Status == 0 || !strings.Contains(got.Stderr, want) {
			t.Errorf("%s: status %d, %s", flag, got.Status, got.Stderr)
		}
	}
}

func TestLatencyOfRealPairs(t *testing.T) {
	for _, events := range []string{
		"uprobe:PROGRAM:nap,uretprobe:PROGRAM:nap",
		"syscalls:sys_enter_clock_nanosleep,syscalls:sys_exit_clock_nanosleep",
	} {
		got := report("-i", recordWriter(t, events), "--weight", "latency", "--histogram")
		if !strings.Contains(got.Stdout, "by latency: 3 samples") || strings.Contains(got.Stdout, "µs") {
			t.Error(events, got.Stdout, got.Stderr)
		}
	}
}
