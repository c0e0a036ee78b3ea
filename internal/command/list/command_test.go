package list

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/host/eventlist"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/pmu"
	"github.com/sideband-perf/sideband/record"
)

// firstOfEach is a kernel that counts cycles, cpu-clock and L1-dcache-loads.
func firstOfEach(attr record.Attr) error {
	if attr.Config != 0 {
		return syscall.ENOENT
	}
	return nil
}

func list(try eventlist.Opener, args ...string) testenv.Result {
	files := fstest.MapFS{}
	for name, text := range map[string]string{
		"cpu/type": "4", "cpu/events/slots": "config=0x400",
		"power/type": "9", "power/events/pkg": "config=2", "power/events/pkg.scale": "0.5", "power/events/pkg.unit": "Joules",
	} {
		files["bus/event_source/devices/"+name] = &fstest.MapFile{Data: []byte(text)}
	}
	files["events/sched/sched_switch/id"] = &fstest.MapFile{Data: []byte("1")}
	files["events/power/cpu_idle/id"] = &fstest.MapFile{Data: []byte("2")}

	var stdout, stderr bytes.Buffer
	root := &cobra.Command{Use: "sideband"}
	root.AddCommand(newCommand(pmu.New(files, files), try))
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	status := cli.Run(root, append([]string{"list"}, args...))
	return testenv.Result{Stdout: stdout.String(), Stderr: stderr.String(), Status: status}
}

func TestTable(t *testing.T) {
	const want = `  cpu-cycles OR cycles                               [Hardware event]
  cpu-clock                                          [Software event]
  duration_time                                      [Tool event]
  user_time                                          [Tool event]
  system_time                                        [Tool event]
  L1-dcache-loads                                    [Hardware cache event]
  slots OR cpu/slots/                                [Kernel PMU event]
        cpu/config=0x400/
  power/pkg/                                         [Kernel PMU event]
        power/config=2/
  rNNN                                               [Raw hardware event descriptor]
  cpu/t1=v1[,t2=v2,t3 ...]/modifier                  [Raw hardware event descriptor]
  mem:<addr>[/len][:access]                          [Hardware breakpoint]
  power:cpu_idle                                     [Tracepoint event]
  sched:sched_switch                                 [Tracepoint event]
`
	if diff := cmp.Diff(testenv.Result{Stdout: want}, list(firstOfEach, "--details")); diff != "" {
		t.Error(diff)
	}
}

func TestSelection(t *testing.T) {
	for args, want := range map[string]string{
		"cache HW hw":  "L1-dcache-loads cpu-cycles",
		"sw":           "cpu-clock duration_time user_time system_time",
		"pmu":          "cpu/slots/ power/pkg/",
		"tracepoint":   "power:cpu_idle sched:sched_switch",
		"power":        "power/pkg/ power:cpu_idle",
		"p*g":          "power/pkg/",
		"l1-":          "L1-dcache-loads",
		"sched:":       "sched:sched_switch",
		"*:cpu_????":   "power:cpu_idle",
		"--unit power": "power/pkg/",
	} {
		got := list(firstOfEach, strings.Fields("--raw-dump "+args)...)
		if got != (testenv.Result{Stdout: want + " \n"}) {
			t.Errorf("%s: got %+v, want %q", args, got, want)
		}
	}
	for args, want := range map[string]string{"sched:switch": "no events for", "pfm": "not supported", "[a": "not a pattern", "-j --raw-dump": "not both"} {
		if got := list(firstOfEach, strings.Fields(args)...); got.Stdout != "" || !strings.Contains(got.Stderr, want) {
			t.Errorf("%s: got %+v, want %q", args, got, want)
		}
	}
}

func TestRefusalIsNotAbsence(t *testing.T) {
	got := list(func(record.Attr) error { return syscall.EACCES }, "hw")
	if strings.Count(got.Stdout, "\n") != 10 || strings.Count(got.Stderr, "cannot tell") != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestJSON(t *testing.T) {
	file := filepath.Join(t.TempDir(), "events.json")
	if got := list(firstOfEach, "-j", "-o", file, "hw", "pkg"); got != (testenv.Result{}) {
		t.Fatalf("got %+v", got)
	}
	data, _ := os.ReadFile(file)
	var got []map[string]string
	if err := json.Unmarshal(data, &got); err != nil {
		t.Fatal(err)
	}
	want := []map[string]string{
		{"EventName": "cpu-cycles", "EventAlias": "cycles", "EventType": "Hardware event"},
		{"Unit": "power", "EventName": "power/pkg/", "ScaleUnit": "0.5Joules", "EventType": "Kernel PMU event", "Encoding": "power/config=2/"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestSameLinesAsPerf(t *testing.T) {
	perf, sideband := testenv.Tool(t, "perf"), testenv.Sideband(t)
	testenv.Mounts(t) // or perf mounts tracefs for everyone
	lines := func(program, arg string) []string {
		all := strings.Split(testenv.Run(t, program, "list", arg).Stdout, "\n")
		return slices.DeleteFunc(all, func(line string) bool {
			return !strings.HasSuffix(line, " event]") ||
				strings.Contains(line, "[Tool")
		})
	}
	for _, arg := range []string{"hw", "sw", "sched:*"} {
		if diff := cmp.Diff(lines(perf, arg), lines(sideband, arg)); diff != "" {
			t.Errorf("%s (-perf +ours):\n%s", arg, diff)
		}
	}
}

func TestListsHardwareThatOpens(t *testing.T) {
	testenv.NeedHardwareCounters(t)
	if got := testenv.Run(t, testenv.Sideband(t), "list", "hw"); !strings.Contains(got.Stdout, "cpu-cycles OR cycles") {
		t.Errorf("got %+v", got)
	}
}
