package schedcmd_test

import (
	"compress/gzip"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// systemRecording returns what perf 6.1's sched record wrote on a virtual machine with eight CPUs.
func systemRecording(t *testing.T) string {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	file, err := os.Open("testdata/system.data.gz")
	must(err)
	defer file.Close()
	r, err := gzip.NewReader(file)
	must(err)
	data, err := io.ReadAll(r)
	must(err)
	path := filepath.Join(t.TempDir(), "perf.data")
	must(os.WriteFile(path, data, 0o600))
	return path
}

// rows returns the groups of each line that matches a pattern, of which there must be some.
func rows(t *testing.T, pattern, program string, args ...string) [][]string {
	t.Helper()
	text := testenv.Run(t, program, args...).Stdout
	found := regexp.MustCompile("(?m)"+pattern).FindAllStringSubmatch(text, -1)
	if len(found) == 0 {
		t.Fatalf("%s %v printed no rows:\n%.2000s", program, args, text)
	}
	for i := range found {
		found[i] = found[i][1:]
	}
	return found
}

// turn matches the time, CPU, thread, wait, delay, run and state of a line of timehist --state.
const turn = `^ *([\d.]+) \[(\d+)\]  .*?(\[\d+(?:/\d+)?\]|<idle>) +([\d.-]+) +([\d.-]+) +([\d.-]+) +(\S) *$`

func TestTimehistAgreesWithPerf(t *testing.T) {
	perf, path := testenv.Tool(t, "perf"), systemRecording(t)
	args := []string{"sched", "-i", path, "timehist", "--state"}
	ours, theirs := rows(t, turn, testenv.Sideband(t), args...), rows(t, turn, perf, args...)
	if len(ours) != len(theirs) {
		t.Fatalf("we have %d lines, and perf %d", len(ours), len(theirs))
	}
	const thread, wait, delay, run, state = 2, 3, 4, 5, 6
	preempted := map[string]bool{}
	var compared, wokenLeaving int
	for i, row := range ours {
		want := slices.Clone(theirs[i])
		if preempted[row[thread]] { // perf 6.1 has no delay for a thread that stayed ready.
			want[delay] = row[wait]
		}
		preempted[row[thread]] = row[state] == "R"
		if row[wait] == "-" || row[delay] == "-" || want[thread] == "[-1]" {
			continue
		}
		// Nor has it one for a thread that was woken on its way off the CPU.
		if want[delay] == "0.000" && row[delay] == row[wait] {
			want[delay] = row[wait]
			wokenLeaving++
		}
		compared++
		if !slices.Equal(row[:run+1], want[:run+1]) {
			t.Errorf("we have %v, and perf %v", row, theirs[i])
		}
	}
	if compared < 900 || wokenLeaving != 4 {
		t.Errorf("%d lines were compared, and %d threads were woken as they left", compared, wokenLeaving)
	}
}

func TestSumsAgreeWithPerf(t *testing.T) {
	perf, path := testenv.Tool(t, "perf"), systemRecording(t)
	for _, c := range []struct{ args, pattern string }{
		{"latency -p", `^  (?:sched-messaging|sh|ls|sleep|rcu_preempt):(\d+) *\| *([\d.]+) ms`},
		{"latency", `^  sched-messaging:(\(\d+\)) *\| *([\d.]+) ms.*(\| max: .*)`},
		{"timehist -s", `sched-messaging\[(\d+)\] +(\d+) +(\d+) +(\S+) +(\S+) +(\S+) +(\S+) +(\S+)`},
		{"timehist -s", `(CPU +\d+ idle for +\S+|switches: \d+|tasks: \d+)`},
	} {
		args := strings.Fields("sched " + c.args + " -i " + path)
		ours, theirs := rows(t, c.pattern, testenv.Sideband(t), args...), rows(t, c.pattern, perf, args...)
		slices.SortFunc(ours, slices.Compare)
		slices.SortFunc(theirs, slices.Compare)
		if !slices.EqualFunc(ours, theirs, slices.Equal) {
			t.Errorf("%s: we have %v\nand perf %v", c.args, ours, theirs)
		}
	}
}

func TestTheHistogramHasEveryDelay(t *testing.T) {
	testenv.NeedHost(t)
	sideband, path := testenv.Sideband(t), systemRecording(t)
	left := 0
	for _, row := range rows(t, turn, sideband, "sched", "timehist", "--state", "-i", path) {
		if row[4] != "-" {
			left++
		}
	}
	for _, row := range rows(t, `\d to \d+ *\| *(\d+)`, sideband, "sched", "latency", "--histogram", "-i", path) {
		count, _ := strconv.Atoi(row[0])
		left -= count
	}
	if left != 0 {
		t.Errorf("the histogram lacks %d delays", left)
	}
}

// recordSleep records a sleep of 200 ms, and returns the turn that follows it.
func recordSleep(t *testing.T, flags ...string) []string {
	t.Helper()
	testenv.Mounts(t)
	sideband, path := testenv.Sideband(t), filepath.Join(t.TempDir(), "perf.data")
	command := []string{"--", "sh", "-c", "sleep 0.2; true"}
	testenv.Run(t, sideband,
		slices.Concat([]string{"sched", "record", "--no-bpf-event", "-o", path}, flags, command)...)
	pattern := strings.Replace(turn, ".*?", "(?:sh|sleep)", 1)
	turns := rows(t, pattern, sideband, "sched", "timehist", "--state", "-i", path)
	for _, row := range slices.Backward(turns) {
		if wait, _ := strconv.ParseFloat(row[3], 64); wait >= 190 {
			return row
		}
	}
	t.Fatalf("no wait is as long as the sleep: %v", turns)
	return nil
}

func TestACommandIsRecorded(t *testing.T) {
	if row := recordSleep(t); row[5] == "-" {
		t.Errorf("the turn after the sleep has no length: %v", row)
	}
}

func TestTheSystemIsRecorded(t *testing.T) {
	testenv.NeedGuest(t)
	if row := recordSleep(t, "-a"); slices.Contains(row, "-") {
		t.Errorf("the turn after the sleep lacks a figure: %v", row)
	}
}

func TestRefusals(t *testing.T) {
	testenv.NeedHost(t)
	for args, want := range map[string]string{
		"sched map":                                "sched map is a command of perf",
		"sched timehist -V":                        "a flag of perf sched timehist",
		"sched latency -s size":                    "no sort key",
		"lock contention -i " + systemRecording(t): "sideband lock record",
	} {
		result := testenv.Try(t, exec.Command(testenv.Sideband(t), strings.Fields(args)...))
		if !strings.Contains(result.Stderr, want) || result.Stdout != "" {
			t.Errorf("%s: got %+v, want %q", args, result, want)
		}
	}
}
