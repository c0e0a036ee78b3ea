package session

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/analysis/endings"
	"github.com/sideband-perf/sideband/internal/replay/names"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// A trace is the user part of a sample's stack: names, outermost first, each followed by a semicolon.
type trace struct {
	names  string
	ending unwind.Ending
	tid    int32
}

var sidebandPath string

// sideband spares most tests the check that the program is up to date.
func sideband(t *testing.T) string {
	if sidebandPath == "" {
		sidebandPath = testenv.Sideband(t)
	}
	return sidebandPath
}

func recordStacks(t *testing.T, method string, command ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "perf.data")
	event := "cpu-clock/period=250000/u"
	if testenv.InGuest() {
		event = "cpu-clock/period=2000000/u" // Under emulation, a sample can take longer than the usual period.
	}
	testenv.Run(t, sideband(t), append([]string{"record", "--no-bpf-event", "-o", path, "-e", event, "--call-graph", method, "--"}, command...)...)
	return path
}

func readStacks(t *testing.T, path string) (traces []trace, counts endings.Counts) {
	t.Helper()
	r, err := perfdata.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	detail := names.Detail{Symbols: true, Inline: true}
	s := New(r, Options{Detail: detail})
	counter := endings.Counter{Names: s.Names}
	var stacks stack.Table
	var locations []stack.Location
	var ids []stack.ID
	for b, err := range s.Batches() {
		if err != nil {
			t.Fatal(err)
		}
		if len(b.Locations) > len(locations) {
			locations = b.Locations
		}
		for i := range b.Events {
			e := &b.Events[i]
			ids = append(ids, stacks.Intern(e.Frames))
			counter.Add(b, e, ids[len(ids)-1])
			traces = append(traces, trace{ending: e.Ending, tid: e.Task.TID})
		}
	}
	for i, id := range ids {
		for _, location := range stacks.Stack(id) {
			for _, f := range s.Names.AppendFrames(nil, locations[location], detail) {
				if f.Mode == record.ModeUser {
					traces[i].names = f.Name() + ";" + traces[i].names
				}
			}
		}
	}
	counts = counter.Take(&stacks, locations)
	if err := errors.Join(s.Close(), r.Close()); err != nil {
		t.Fatal(err)
	}
	return traces, counts
}

// during returns one thread's samples from the first that has a function to the last.
func during(traces []trace, function string) []trace {
	has := func(t trace) bool { return strings.Contains(t.names, function+";") }
	first, last := slices.IndexFunc(traces, has), len(traces)-1
	if first < 0 {
		return nil
	}
	for !has(traces[last]) {
		last--
	}
	tid := traces[first].tid
	return slices.DeleteFunc(traces[first:last+1], func(t trace) bool { return t.tid != tid })
}

// expect checks that 99% of the traces match a pattern and have an ending.
func expect(t *testing.T, traces []trace, pattern string, ending unwind.Ending) {
	t.Helper()
	matches := regexp.MustCompile(pattern).MatchString
	wrong := slices.DeleteFunc(slices.Clone(traces), func(t trace) bool { return t.ending == ending && matches(t.names) })
	t.Logf("%d of %d stacks are as expected", len(traces)-len(wrong), len(traces))
	if len(traces) < 20 || len(wrong) > len(traces)/100 {
		t.Errorf("want %s with ending %d, got such as %+v", pattern, ending, wrong[:min(4, len(wrong))])
	}
}

func compileChain(t *testing.T, name string, flags ...string) string {
	t.Helper()
	testenv.NeedHost(t)
	source, err := os.ReadFile("testdata/chain.c")
	if err != nil {
		t.Fatal(err)
	}
	return testenv.Compile(t, name, string(source), append([]string{"-O2", "-g", "-pthread", "-fomit-frame-pointer"}, flags...)...)
}

const (
	fromStart = `^_start;.*;main;`
	theChain  = `outer;middle \(inlined\);inner;`
)

func inBothModes(t *testing.T, test func(t *testing.T, method string)) {
	for _, method := range []string{"dwarf", "unwind"} {
		t.Run(method, func(t *testing.T) { test(t, method) })
	}
}

func TestWholeStacksOfC(t *testing.T) {
	for _, c := range []struct{ name, file, flags, arg, want string }{
		{"PIE", "chain.c", "-fPIE -pie", "", fromStart + theChain},
		{"no PIE, no header", "chain.c", "-fno-pie -no-pie -Wl,--no-eh-frame-hdr,--no-ld-generated-unwind-info", "", fromStart + theChain},
		{"static, in a signal handler", "chain.c", "-static", "signal", fromStart + `interrupted;.*;__restore_rt;handler;` + theChain},
		{"debug_frame", "chain.c", "-fno-asynchronous-unwind-tables -gz", "", fromStart + theChain},
		{"only frame pointers", "chain.c", "-O0 -g0 -fno-asynchronous-unwind-tables -fno-omit-frame-pointer", "", fromStart + `outer;(inner|aligned);`},
		{"C++, in a thread", "chain.cc", "-gdwarf-4", "thread", `^[^;]*;[^;]*;thread;` + theChain},
	} {
		t.Run(c.name, func(t *testing.T) {
			command := append([]string{compileChain(t, c.file, strings.Fields(c.flags)...), "120"}, strings.Fields(c.arg)...)
			inBothModes(t, func(t *testing.T, method string) {
				traces, _ := readStacks(t, recordStacks(t, method, command...))
				expect(t, during(traces, "inner"), c.want, unwind.Whole)
			})
		})
	}
}

func TestWholeStacksOfRust(t *testing.T) {
	testenv.NeedHost(t)
	program := filepath.Join(t.TempDir(), "chain")
	testenv.Run(t, testenv.Tool(t, "rustc"), "-O", "-g", "-o", program, "testdata/chain.rs")
	inBothModes(t, func(t *testing.T, method string) {
		traces, _ := readStacks(t, recordStacks(t, method, program, "150"))
		expect(t, during(traces, "chain::inner"), fromStart+`.*chain::main;chain::outer;chain::middle \(inlined\);chain::inner;`, unwind.Whole)
	})
}

const goStart = `^runtime.goexit[^;]*;runtime.main;main.main;`

func endingIn(traces []trace, pattern string) []trace {
	matches := regexp.MustCompile(`(^|;)(` + pattern + `);$`).MatchString
	return slices.DeleteFunc(slices.Clone(traces), func(t trace) bool { return !matches(t.names) })
}

func checkGoChain(t *testing.T, program string) {
	milliseconds := "200"
	if testenv.InGuest() {
		milliseconds = "1000" // A guest takes the host's stalls for CPU time, and has no samples of them.
	}
	inBothModes(t, func(t *testing.T, method string) {
		traces, _ := readStacks(t, recordStacks(t, method, program, milliseconds))
		expect(t, endingIn(traces, `main\.(leaf|inner)`), goStart+`main.outer;main.middle \(inlined\);main.inner;(main.leaf;)?$`, unwind.Whole)
	})
}

func TestWholeStacksOfGo(t *testing.T) {
	checkGoChain(t, testenv.Program(t, "internal/test/prog/chain"))
}

func buildWithC(t *testing.T, source string) string {
	t.Helper()
	testenv.NeedHost(t)
	testenv.Tool(t, "gcc")
	program := filepath.Join(t.TempDir(), "chain")
	build := exec.Command(testenv.Tool(t, "go"), "build", "-o", program, "-ldflags=-s -w -linkmode=external", source)
	build.Env = append(os.Environ(), "CGO_ENABLED=1")
	if result := testenv.Try(t, build); result.Status != 0 {
		t.Fatal(result.Stderr)
	}
	return program
}

func TestWholeStacksOfStrippedGoWithC(t *testing.T) {
	checkGoChain(t, buildWithC(t, "../../test/prog/chain"))
}

func TestGoThatCallsC(t *testing.T) {
	program := buildWithC(t, "./testdata/cgo")
	// Only C code has no names here, since the program is stripped.
	const inC = `runtime.asmcgocall;[^;]*;[^;]*`
	traces, _ := readStacks(t, recordStacks(t, "unwind", program))
	expect(t, endingIn(traces, inC), goStart+`main._Cfunc_outer;runtime.cgocall;`+inC+`;$`, unwind.Whole)
	traces, _ = readStacks(t, recordStacks(t, "dwarf", program))
	expect(t, endingIn(traces, inC), `^`+inC+`;$`, unwind.OtherStack)
}

func TestFramePointersLeadBeyondTheDump(t *testing.T) {
	traces, _ := readStacks(t, recordStacks(t, "unwind", testenv.Program(t, "internal/test/prog/chain"), "200", "20"))
	// Most are in the vDSO, on the thread's own stack. The rest have 20 KiB of frames above them.
	traces = slices.DeleteFunc(traces, func(t trace) bool {
		return !strings.Contains(t.names, ";time.") && !strings.HasPrefix(t.names, "time.")
	})
	whole := regexp.MustCompile(goStart + `(main.descend;){20}time\.`).MatchString
	count := 0
	for _, trace := range traces {
		if trace.ending == unwind.Whole {
			count++
			if !whole(trace.names) && strings.Contains(trace.names, "descend") {
				t.Fatalf("a wrong stack is called whole: %s", trace.names)
			}
		}
	}
	t.Logf("%d of %d stacks are whole", count, len(traces))
	if count == 0 || count < len(traces)/2 {
		t.Errorf("too few; the last is %+v", traces[max(0, len(traces)-1):])
	}
}

func TestCutStacksSayWhy(t *testing.T) {
	plain, framed := compileChain(t, "chain.c"), compileChain(t, "chain.c", "-O0", "-fno-omit-frame-pointer")
	bare := compileChain(t, "chain.c", "-g0", "-fno-asynchronous-unwind-tables")
	// Its frame pointers lead from beyond the dump to main.
	large := testenv.Compile(t, "large.c", `#include <stdlib.h>
void work(long n) { volatile char room[12000]; while (n--) room[n % 12000] = 1; }
int main(int argc, char **argv) { work(atol(argv[1])); }`, "-O0", "-fno-omit-frame-pointer")
	for _, c := range []struct {
		method  string
		command []string
		want    []unwind.Ending
		advice  string
	}{
		{"dwarf", []string{plain, "100", "deep"}, []unwind.Ending{unwind.DumpTooSmall}, "stack dump too small (8192 bytes). Record with --call-graph unwind,32768"},
		{"unwind,8192", []string{plain, "100", "deep"}, []unwind.Ending{unwind.DumpTooSmall}, "stack dump too small"},
		{"unwind,32768", []string{plain, "100", "deep"}, []unwind.Ending{unwind.Whole}, ""},
		{"unwind,8192", []string{large, "50000000"}, []unwind.Ending{unwind.Whole}, ""},
		{"dwarf", []string{bare, "100"}, []unwind.Ending{unwind.NoInformation}, "no unwind information"},
		{"fp", []string{plain, "100"}, []unwind.Ending{unwind.NoFramePointer, unwind.SkipsCaller, unwind.Unclear}, "no frame pointers. Record with --call-graph unwind"},
		{"fp,2", []string{framed, "100"}, []unwind.Ending{unwind.TooDeep, unwind.NoFramePointer, unwind.Unclear}, "the limit on frames"},
	} {
		path := recordStacks(t, c.method, c.command...)
		traces, endings := readStacks(t, path)
		var count uint64
		for _, e := range c.want {
			count += endings[e]
		}
		if count < uint64(len(traces))*9/10 {
			t.Errorf("%s %v: the endings are %v, want mostly %v", c.method, c.command[1:], endings, c.want)
		}
		if got := testenv.Run(t, sideband(t), "report", "-i", path).Stderr; !strings.Contains(got, c.advice) {
			t.Errorf("%s %v: report said %q, want %q", c.method, c.command[1:], got, c.advice)
		}
	}
}

func TestUnwindingWhileRecording(t *testing.T) {
	program := compileChain(t, "chain.c")
	const secret = "words-on-the-stack" // the environment lies at its top
	t.Setenv("SECRET", secret)
	command := []string{"sh", "-c", "exec env -i A=$SECRET " + program + " 400"}
	sizes := map[string]float64{}
	for _, method := range []string{"dwarf", "unwind"} {
		path := recordStacks(t, method, command...)
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		traces, _ := readStacks(t, path)
		sizes[method] = float64(len(data)) / float64(len(traces))
		if n := bytes.Count(data, []byte("A="+secret)); method == "unwind" && n > 0 {
			t.Errorf("the stack's contents are in the file %d times", n)
		}
		t.Run("perf reads "+method, func(t *testing.T) {
			path := recordStacks(t, method, program, "100") // perf's unwinder goes wrong after an exec
			traces, _ := readStacks(t, path)
			script := exec.Command(testenv.Tool(t, "perf"), "script", "--no-inline", "-F", "ip,sym", "-i", path)
			script.Env = append(os.Environ(), "HOME="+t.TempDir())
			if n := strings.Count(testenv.Try(t, script).Stdout, " main\n"); n < len(traces)/2 || n == 0 {
				t.Errorf("perf finds main in %d of %d stacks", n, len(traces))
			}
		})
	}
	if sizes["dwarf"] < 30*sizes["unwind"] {
		t.Errorf("bytes for each sample: %v, want 30 times fewer with unwind", sizes)
	}
}

func TestPerfsStackDumps(t *testing.T) {
	program, dir := compileChain(t, "chain.c"), t.TempDir()
	t.Setenv("HOME", dir)
	// Recent kernels refuse an ordinary user the kernel chains that perf 6.1 asks for even with :u.
	testenv.Run(t, testenv.Tool(t, "perf"), "record", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "--call-graph", "dwarf", "--user-callchains",
		"-o", dir+"/perf.data", program, "120", "signal")
	traces, _ := readStacks(t, dir+"/perf.data")
	expect(t, during(traces, "inner"), fromStart+`interrupted;.*;handler;`+theChain, unwind.Whole)
}
