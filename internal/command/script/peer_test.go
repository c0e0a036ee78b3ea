package script

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(), "HOME="+t.TempDir())
	got := testenv.Try(t, cmd)
	if got.Status != 0 {
		t.Fatalf("%v: %s", cmd, got.Stderr)
	}
	return got.Stdout
}

// agree compares our text with perf's, but for what matches excused, and returns it.
func agree(t *testing.T, path, args, excused string) string {
	t.Helper()
	theirs := run(t, testenv.Tool(t, "perf"), append([]string{"script", "-f", "-i", path}, strings.Fields(args)...)...)
	got := script(path, args)
	ours := got.Stdout
	if excused != "" {
		pattern := regexp.MustCompile(excused)
		theirs, ours = pattern.ReplaceAllString(theirs, "*"), pattern.ReplaceAllString(ours, "*")
	}
	a, b := append(strings.Split(theirs, "\n"), "the end"), append(strings.Split(ours, "\n"), "the end")
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			t.Errorf("%s %s: line %d\nperf: %q\nours: %q\n%s", filepath.Base(path), args, i+1, a[i], b[i], got.Stderr)
			break
		}
	}
	if got.Stdout == "" {
		t.Errorf("%s: nothing was printed: %s", args, got.Stderr)
	}
	return got.Stdout
}

func TestCorpusAgreesWithPerf(t *testing.T) {
	testenv.NeedHost(t)
	dir := filepath.Join(testenv.Corpus(t), "perf_data_converter")
	for name, runs := range map[string][]string{
		"armv7-3.4":                  {""},
		"i686-3.4":                   {"--ns -F +pid,+misc"},
		"systemwide.1-3.8":           {"--cpu 1"},
		"callgraph-3.8":              {"", "--max-stack 3"},
		"branch-4.14":                {"-F brstack", "-F ip,dso,brstacksym", "-F brstackoff,dso"},
		"ctx_switch_namespaces-4.14": {allRecords},
		"lost_samples-4.4":           {"--deltatime"},
		"hybrid_topology":            {""},
		"weight_struct":              {""},
	} {
		for _, args := range runs {
			// perf names a module by its path only if it has a build id.
			agree(t, filepath.Join(dir, "perf.data."+name), args, `\(/lib/modules/\S+\)|\(\[\w+\]\)`)
		}
	}
}

// Records that this machine cannot be made to produce.
func TestRareRecordsAgreeWithPerf(t *testing.T) {
	testenv.NeedHost(t)
	random := rand.New(rand.NewPCG(1, 2))
	records := []record.Record{
		&record.Comm{Stamp: stamp(1, 1), PID: 1, TID: 1, Name: "one"},
		&record.Lost{Stamp: stamp(1, 2), ID: 1, Count: 3},
		&record.Ksymbol{Stamp: stamp(1, 3), Addr: 0x1000, Len: 64, Kind: record.KsymbolBPF, Name: "bpf_prog_0123_x"},
		&record.BPFEvent{Stamp: stamp(1, 4), Kind: record.BPFUnload, ProgramID: 9},
		&record.TextPoke{Stamp: stamp(1, 5), Addr: 0x1004, Old: make([]byte, 18), New: []byte{1, 0xab}},
		&record.Switch{Stamp: stamp(1, 6), CPUWide: true, Out: true, Preempted: true, OtherPID: 4, OtherTID: 5},
	}
	for i := range uint64(200) {
		s := hit(1, 10+i, 0x1008)
		// Each bit with a common one, since perf cuts long descriptions short.
		s.DataSource, s.Weight, s.DataPageSize = 1<<(i%46)|1<<[]int{1, 6, 7, 8, 27, 29}[random.IntN(6)], random.Uint64(), 1<<(i%31)
		s.Branches = []record.Branch{{From: 0x1001, To: 5, Flags: i%14<<20 | i<<4 | i%16}}
		s.IntrRegs = record.Registers{ABI: 2, Values: []uint64{i, 1, 2, 3}}
		records = append(records, s)
	}
	event := clock(record.SampleDataSource | record.SampleWeightStruct | record.SampleBranchStack | record.SampleRegsIntr | record.SampleDataPageSize)
	event.Attr.SampleRegsIntr, event.Attr.BranchSampleType = 1|1<<9|1<<23|1<<34, record.BranchAny
	path := write(t, event, records...)
	agree(t, path, "-F +data_src,+weight,+ins_lat,+iregs,+brstacksym,+data_page_size,+misc "+allRecords, "")
	if got := objects(t, script(path, "--json "+allRecords).Stdout); len(got) != len(records) {
		t.Errorf("got %d objects of %d records", len(got), len(records))
	}

	output := perfdata.Event{Name: "out", Attr: clock(record.SampleRaw).Attr}
	output.Attr.Config = record.SoftwareBPFOutput
	text, binary := hit(1, 1, 1), hit(1, 2, 1)
	text.Raw, binary.Raw = []byte("hello, you\x00\x00"), []byte{1, 2, 'a', 0x7f}
	agree(t, write(t, output, text, binary), "", "")
}

const workload = `
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>
static volatile long sink;
static inline __attribute__((always_inline)) void inner(void) { for (long i = 0; i < 30000000; i++) sink++; }
__attribute__((noinline)) void work(void) {
	inner();
	sink++;
}
static void handle(int signal) {}
int main(void) {
	signal(SIGUSR1, handle);
	pid_t child = fork();
	work();
	for (int i = 0; i < 3; i++) { usleep(100); raise(SIGUSR1); close(open("/dev/null", O_RDONLY | O_CLOEXEC)); }
	if (child) wait(0);
}`

// recordings records the workload with both tools.
func recordings(t *testing.T, args string) (paths []string) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	program := testenv.Compile(t, "work.c", workload, "-g", "-O1", "-fno-omit-frame-pointer")
	for _, tool := range [][]string{{testenv.Sideband(t), "record"}, {testenv.Tool(t, "perf"), "record", "--no-bpf-event"}} {
		path := filepath.Join(t.TempDir(), filepath.Base(tool[0])+".data")
		run(t, tool[0], append(append(tool[1:], strings.Fields(args)...), "-o", path, program)...)
		paths = append(paths, path)
	}
	return paths
}

// Where the two name code differently: aliases, the PLT, and calls that end a function.
const otherCode = `[^ \n]+ \((\[|/usr/|/lib|bpf_).*|[^ \n]*(plt|_init|_fini)\+.*|(\[unknown\]|\w*(register_tm_clones|frame_dummy|dtors_aux)\S*) \(.*`

func TestSamplesAgreeWithPerf(t *testing.T) {
	for _, path := range recordings(t, "-e cpu-clock -g --sample-cpu --switch-events --namespaces -k mono") {
		// Elsewhere the C library has no frame pointers, and chains end in anything.
		if got := agree(t, path, "-S work", otherCode); !strings.Contains(got, " work+0x") {
			t.Errorf("no sample hit the function:\n%s", got)
		}
		agree(t, path, "-G -F +pid,+tod,+misc --ns --show-task-events --show-mmap-events --show-switch-events --show-namespace-events", otherCode)
		agree(t, path, "-G -F +srcline -S work --reltime", "")
	}
}

func TestUnwoundStacksAgreeWithPerf(t *testing.T) {
	for _, path := range recordings(t, "-e cpu-clock:u -F 1000 --call-graph dwarf") {
		for _, args := range []string{"", "--no-inline", "-F +srcline"} {
			got := agree(t, path, "-S work --max-stack 2 "+args, "")
			if strings.Contains(got, " inner+0x") == (args == "--no-inline") || !strings.Contains(got, " main+0x") {
				t.Errorf("%s: the frames are wrong:\n%.500s", args, got)
			}
		}
	}
}

func TestTracepointsAgreeWithPerf(t *testing.T) {
	testenv.NeedHost(t)
	testenv.Mounts(t)
	// Closing a tracepoint is slow, so these stand for their systems.
	const events = "sched:sched_switch,sched:sched_process_exec,syscalls:sys_enter_openat,raw_syscalls:sys_enter," +
		"irq:softirq_entry,timer:hrtimer_start,kmem:kmalloc,kmem:mm_page_alloc,signal:signal_generate"
	for _, path := range recordings(t, "-e "+events) {
		// perf takes the address of the first page to be 0, and knows other aliases.
		got := agree(t, path, "", `page=\S+|(call_site|function)=[^ +]+`)
		for _, want := range []string{"prev_state=S", "function=hrtimer_wakeup", "gfp_flags=GFP_", "sig=10 "} {
			if !strings.Contains(got, want) {
				t.Errorf("%s is missing", want)
			}
		}
		if got := script(path, "--json").Stdout; len(objects(t, got)) == 0 || !strings.Contains(got, `"fields":{"call_site":"0xffff`) {
			t.Errorf("no fields of kmalloc in:\n%.2000s", got)
		}
	}
}
