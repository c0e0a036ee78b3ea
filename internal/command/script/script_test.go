package script

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

func TestMain(m *testing.M) {
	if os.Setenv("PERF_CONFIG", os.DevNull) != nil {
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func scriptWith(in io.Reader, out io.Writer, args ...string) (stderr string, status int) {
	var notices bytes.Buffer
	root := &cobra.Command{Use: "sideband"}
	root.AddCommand(New())
	root.SetIn(in)
	root.SetOut(out)
	root.SetErr(&notices)
	status = cli.Run(root, append([]string{"script"}, args...))
	return notices.String(), status
}

func script(path, args string) testenv.Result {
	var out bytes.Buffer
	stderr, status := scriptWith(nil, &out, append([]string{"-f", "-i", path}, strings.Fields(args)...)...)
	return testenv.Result{Stdout: out.String(), Stderr: stderr, Status: status}
}

const usual = record.SampleIP | record.SampleTID | record.SampleTime | record.SampleCPU

func clock(more record.SampleType) perfdata.Event {
	return perfdata.Event{Name: "cpu-clock", IDs: []uint64{1}, Attr: record.Attr{
		Type: record.PMUSoftware, SamplePeriod: 10, Flags: record.FlagSampleIDAll, SampleType: usual | more,
	}}
}

func write(t *testing.T, event perfdata.Event, records ...record.Record) string {
	t.Helper()
	f, err := os.Create(filepath.Join(t.TempDir(), "perf.data"))
	check(t, err)
	w, err := perfdata.NewWriter(f, []perfdata.Event{event}, perfdata.Header{Arch: "x86_64"}, perfdata.Options{})
	check(t, err)
	for _, r := range records {
		check(t, w.WriteRecord(r))
	}
	check(t, w.Close())
	check(t, f.Close())
	return f.Name()
}

func stamp(tid int32, micros uint64) record.Stamp {
	return record.Stamp{PID: 1, TID: tid, CPU: tid - 1, Time: 1e9 + 1e3*micros}
}

func hit(tid int32, micros uint64, chain ...uint64) *record.Sample {
	return &record.Sample{Stamp: stamp(tid, micros), Mode: record.ModeKernel, IP: chain[0], Callchain: append([]uint64{record.ContextKernel}, chain...)}
}

// known has generated kernel code for functions, so that their names need no file.
func known(t *testing.T) string {
	return write(t, clock(record.SampleCallchain),
		&record.Comm{PID: 1, TID: 1, Name: "one"}, &record.Comm{PID: 1, TID: 2, Name: "t\x1b[2J\n"},
		&record.Ksymbol{Addr: 0x1000, Len: 64, Name: "main"}, &record.Ksymbol{Addr: 0x2000, Len: 64, Name: "leaf"},
		hit(2, 7, 0x9000), hit(1, 2, 0x2008, 0x1010), &record.Lost{Stamp: stamp(1, 8), Count: 3}, hit(1, 10, 0x1004),
	)
}

func TestKnownOutput(t *testing.T) {
	path := known(t)
	for args, want := range map[string]string{
		"--time 1,1.000005": "one     1 [000]     1.000002:         10 cpu-clock: \n" +
			"\t            2008 leaf+0x8 (leaf)\n\t            1010 main+0x10 (main)\n\n",
		"-G --cpu 1":                        `      t\x1b[2J\n     2 [001]     1.000007:         10 cpu-clock:              9000 [unknown] ([unknown])` + "\n",
		"-F ip,sym --max-stack 1 -c one":    "\n\t            2008 leaf\n\n\n\t            1004 main\n\n",
		"-F Time --ns --reltime":            "    0.000000000: \n    0.000005000: \n    0.000008000: \n",
		"-F time --deltatime":               "    0.000000: \n    0.000005: \n    0.000003: \n",
		"-F pid,tid --tid 2":                "    1/2     \n",
		"-F time -S main":                   "    1.000010: \n",
		"-F time --dsos leaf":               "    1.000002: \n",
		"-F time --pid 2":                   "",
		"-F sw:":                            "",
		"-F tid -F hw:comm -F sw:+misc":     "    1 K     \n    2 K     \n    1 K     \n",
		"-G -F -comm,-sym,-dso -S leaf":     "    1 [000]     1.000002:         10 cpu-clock:              2008\n",
		"-F tid --tid 2 --show-lost-events": "    2 \n    1 PERF_RECORD_LOST lost 3\n",
		"--json --tid 2 --show-lost-events": `{"type":"sample","event":"cpu-clock","comm":"t\u001b[2J\u000a","pid":1,"tid":2,"cpu":1,` +
			`"time_ns":1000007000,"period":10,"mode":"kernel","ip":"0x9000","symbol":null,"offset":null,"dso":null,` +
			`"stack":[{"address":"0x9000","symbol":null,"offset":null,"dso":null,"inlined":false}]}` + "\n" +
			`{"type":"lost","comm":"one","pid":1,"tid":1,"cpu":0,"time_ns":1000008000,"count":3}` + "\n",
		"--json -G -F ip,sym,symoff,srcline -S leaf": `{"type":"sample","ip":"0x2008","symbol":"leaf","offset":8,"file":null,"line":null}` + "\n",
	} {
		got := script(path, args)
		if diff := cmp.Diff(want, got.Stdout); diff != "" || got.Status != 0 || !strings.Contains(got.Stderr, "lost") {
			t.Errorf("%s: status %d, %s\n%s", args, got.Status, got.Stderr, diff)
		}
	}
}

func TestRefusals(t *testing.T) {
	path := known(t)
	for args, want := range map[string]string{
		"-F +addr":              "Samples for 'cpu-clock' event do not have ADDR attribute set. Cannot print 'addr' field.",
		"-F brstack":            "BRANCH_STACK",
		"-F tod":                "-k mono",
		"-F symoff":             "add the field sym",
		"-F srcline":            "add the field ip",
		"--json -F sym":         "add the field ip",
		"--max-stack 0":         "no frames",
		"-F +pid,tid":           "cannot be mixed",
		"-F colour":             `no field "colour"`,
		"-F +insn":              "lacks perf's field insn",
		"-F soft:ip":            "no type of event",
		"-F sw:trace":           "only tracepoints",
		"-F ,":                  "no fields",
		"--reltime --deltatime": "exclude each other",
		"--json --header":       "no JSON form",
		"-d":                    "--debug-mode",
		"report syscall-counts": "--json",
	} {
		if got := script(path, args); got.Status == 0 || got.Stdout != "" || !strings.Contains(got.Stderr, want) {
			t.Errorf("%s: got %+v, want %q", args, got, want)
		}
	}
}

// long has more distinct addresses than the caches hold, and more batches than are read ahead.
func long(t *testing.T) (path string, samples int) {
	testenv.NeedHost(t)
	var records []record.Record
	const maxLocations = 1 << 18 // the most that the engine numbers at a time
	for i := range uint64(maxLocations * 3 / 4) {
		records = append(records, hit(1, i, 2*i, 2*i+1, 7))
	}
	return write(t, clock(record.SampleCallchain), records...), len(records)
}

type closedPipe struct{ writes int }

func (p *closedPipe) Write([]byte) (int, error) {
	p.writes++
	return 0, syscall.EPIPE
}

func TestLongRecording(t *testing.T) {
	path, samples := long(t)
	words := strings.Fields(script(path, "-F ip").Stdout)
	if len(words) != 3*samples {
		t.Fatalf("got %d addresses of %d samples", len(words), samples)
	}
	for i, word := range words {
		if want := strconv.FormatInt(int64([]int{i / 3 * 2, i/3*2 + 1, 7}[i%3]), 16); word != want {
			t.Fatalf("address %d is %s, want %s", i, word, want)
		}
	}
	var pipe closedPipe
	if stderr, status := scriptWith(nil, &pipe, "-i", path); stderr != "" || status != 0 || pipe.writes != 1 {
		t.Errorf("a closed pipe gave status %d after %d writes: %s", status, pipe.writes, stderr)
	}
}

func TestStreamPrintsBeforeItEnds(t *testing.T) {
	in, source := io.Pipe()
	printed, out := io.Pipe()
	ended := make(chan string)
	go func() {
		stderr, _ := scriptWith(in, out, "-i", "-", "-F", "tid")
		ended <- stderr
	}()
	w, err := perfdata.NewWriter(source, []perfdata.Event{clock(0)}, perfdata.Header{}, perfdata.Options{Pipe: true})
	check(t, err)
	for range 2 { // the second round settles the first
		check(t, w.WriteRecord(hit(5, 1, 1)))
		check(t, w.EndRound())
	}
	line := make([]byte, 7)
	if _, err := io.ReadFull(printed, line); err != nil || string(line) != "    5 \n" {
		t.Errorf("got %q, %v", line, err)
	}
	go func() { _, _ = io.Copy(io.Discard, printed) }()
	check(t, w.Close())
	check(t, source.Close())
	if stderr := <-ended; stderr != "" {
		t.Error(stderr)
	}
	check(t, out.Close())
}

const allRecords = "--show-task-events --show-mmap-events --show-switch-events --show-namespace-events " +
	"--show-cgroup-events --show-lost-events --show-bpf-events --show-text-poke-events"

// objects decodes JSON lines.
func objects(t *testing.T, text string) (all []map[string]any) {
	t.Helper()
	for line := range strings.Lines(text) {
		var object map[string]any
		if err := json.Unmarshal([]byte(line), &object); err != nil {
			t.Fatalf("%v: %s", err, line)
		}
		all = append(all, object)
	}
	return all
}

func TestCorpus(t *testing.T) {
	dir := testenv.Corpus(t)
	expected, err := os.ReadFile(filepath.Join(dir, "expected.tsv"))
	check(t, err)
	for _, line := range strings.Split(strings.TrimSpace(string(expected)), "\n")[1:] {
		row, samples := strings.Split(line, "\t"), 0
		got := script(filepath.Join(dir, row[0]), "--json --show-round-events "+allRecords)
		for _, object := range objects(t, got.Stdout) {
			if object["type"] == "sample" {
				samples++
			}
		}
		if got.Status != 0 || strconv.Itoa(samples) != row[1] {
			t.Errorf("%s: %d samples, want %s: %s", row[0], samples, row[1], got.Stderr)
		}
	}
	got := script(filepath.Join(dir, "LinuxTracepoints", "perf.data"), "-F trace")
	if want := "prev_comm=perf prev_pid=2384 prev_prio=120 prev_state=D ==> next_comm=migration/0 next_pid=17 next_prio=0\n"; !strings.HasPrefix(got.Stdout, want) {
		t.Errorf("got %.200q, want %q", got.Stdout, want)
	}
}
