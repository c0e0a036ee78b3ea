package python_test

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/capture/runtimes/python"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/profile"
)

var versions = []string{"debian", "3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t"}

// installed returns a program of conda-forge's, where .ci/run puts them.
func installed(t *testing.T, environment, name string) string {
	t.Helper()
	folder := cmp.Or(os.Getenv("SIDEBAND_TEST_PYTHONS"), "/var/tmp/sideband-pythons-"+strconv.Itoa(os.Geteuid()))
	return testenv.Tool(t, filepath.Join(folder, environment, "bin", name))
}

func interpreter(t *testing.T, version string) string {
	t.Helper()
	testenv.NeedRoot(t)
	if err := python.Available(); err != nil {
		t.Skip(err)
	}
	if version == "debian" { // It is stripped.
		return testenv.Tool(t, "/usr/bin/python3")
	}
	return installed(t, version, "python3")
}

// A stack is one sample.
type stack struct {
	frames []profile.Frame // innermost first
	python []profile.Frame // those of them that are Python's
	weight uint64
	cut    bool
	waited bool
}

// path returns the names of the Python frames, outermost first.
func (s *stack) path() string {
	var names []string
	for _, f := range slices.Backward(s.python) {
		names = append(names, f.Function)
	}
	return strings.Join(names, ";")
}

func collect(t *testing.T, p *profile.Profile, err error) (stacks []stack) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	for s, err := range p.Samples() {
		if err != nil {
			t.Fatal(err)
		}
		own := slices.DeleteFunc(slices.Clone(s.Frames), func(f profile.Frame) bool { return f.Kind != profile.Interpreted })
		stacks = append(stacks, stack{slices.Clone(s.Frames), own, s.Weight, s.Cut, s.Event == "offcpu-time"})
	}
	return stacks
}

// record returns the recording, what was said while it was made, and its stacks.
func record(t *testing.T, args ...string) (file, said string, stacks []stack) {
	t.Helper()
	file = filepath.Join(t.TempDir(), "perf.data")
	flags := []string{"record", "-o", file, "-e", "cpu-clock", "-F", "999", "-m", "2048", "--call-graph", "unwind"}
	said = testenv.Run(t, testenv.Sideband(t), append(flags, args...)...).Stderr
	p, err := profile.Open(file, profile.Options{NoInline: true})
	return file, said, collect(t, p, err)
}

// lineOf returns the number of the first line of a file that has a text.
func lineOf(t *testing.T, file, text string) int {
	t.Helper()
	source, err := os.ReadFile(file)
	before, _, found := strings.Cut(string(source), text)
	if !found {
		t.Fatalf("%s lacks %q: %v", file, text, err)
	}
	return 1 + strings.Count(before, "\n")
}

const shares, blocked = "testdata/shares.py", "testdata/blocked.py"

func TestKnownShares(t *testing.T) {
	testenv.NeedHost(t)
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			_, _, stacks := record(t, interpreter(t, version), shares, "0.7")
			checkShares(t, stacks, version)
			checkOrder(t, stacks)
		})
	}
}

func checkShares(t *testing.T, stacks []stack, version string) {
	t.Helper()
	method, handle := "Shape.__init__", "Handle._run"
	if version == "3.9" || version == "3.10" { // Their code has no qualified names.
		method, handle = "__init__", "_run"
	}
	want := map[string]float64{
		"<module>;main;" + method + ";spin": 20, "<module>;main;generator;spin": 10, handle + ";coroutine;spin": 10,
		"<module>;main;größe;spin": 10, "<module>;main;compress": 10, "run;in_thread;spin": 20, "<module>;main;in_child;spin": 20,
	}
	got := map[string]float64{}
	var total, inPython, cut, inSpin, onLine float64
	hotLine := lineOf(t, shares, "# the hot line")
	for _, s := range stacks {
		for path := range want {
			if strings.HasSuffix(s.path(), path) {
				got[path]++
				total++
			}
		}
		// How soon the recorder learns of the process depends on the machine's load.
		if total > 0 {
			inPython++
			cut += oneIf(s.cut)
		}
		if strings.HasSuffix(s.path(), ";spin") && s.frames[0].Kind == profile.Interpreted {
			inSpin++
			onLine += oneIf(s.frames[0].Line == hotLine && strings.HasSuffix(s.frames[0].File, shares))
		}
	}
	var worst float64
	for path, share := range want {
		miss := math.Abs(100*got[path]/total - share)
		worst = max(worst, miss)
		if miss > 3 || total == 0 {
			t.Errorf("%s has %.1f%%, want %.0f%%", path, 100*got[path]/total, share)
		}
	}
	if cut > inPython/100 || onLine < 0.9*inSpin || inSpin < total/2 {
		t.Errorf("%.0f of %.0f stacks are cut, and the hot line has %.0f of spin's %.0f", cut, inPython, onLine, inSpin)
	}
	t.Logf("shares within %.1f points; %.0f of %.0f stacks cut", worst, cut, inPython)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// checkOrder checks that a library's frames stay, in their place, and that the evaluation loop's do not.
func checkOrder(t *testing.T, stacks []stack) {
	t.Helper()
	deflating := 0
	for _, s := range stacks {
		named := func(name string) int {
			return slices.IndexFunc(s.frames, func(f profile.Frame) bool { return f.Function == name })
		}
		if named("compress") >= 0 && named("deflate") >= 0 {
			deflating++
		}
		if named("compress") >= 0 && (named("deflate") > named("compress") || named("_PyEval_EvalFrameDefault") >= 0) {
			t.Fatalf("a stack is %+v", s.frames)
		}
	}
	if deflating == 0 {
		t.Error("no stack has deflate under compress")
	}
}

// weightAt sums the waits, or else the samples, whose innermost Python frame is at the line with a text.
func weightAt(t *testing.T, stacks []stack, waited bool, text string) (sum uint64) {
	t.Helper()
	line := lineOf(t, blocked, text)
	for _, s := range stacks {
		if s.waited == waited && len(s.python) > 0 && s.python[0].Line == line && strings.HasSuffix(s.python[0].File, blocked) {
			sum += s.weight
		}
	}
	return sum
}

// start returns the id of a Python that has printed a line, and runs until the test ends.
func start(t *testing.T, program string, args ...string) int {
	t.Helper()
	cmd := exec.Command(program, args...)
	out, err := cmd.StdoutPipe()
	if err := errors.Join(err, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	if _, err := bufio.NewReader(out).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	return cmd.Process.Pid
}

// tally counts stacks by their innermost Python frame.
func tally(stacks []stack) map[string]int {
	counts := map[string]int{}
	for _, s := range stacks {
		place := "none"
		if len(s.python) > 0 {
			place = fmt.Sprintf("%s:%d", s.python[0].Function, s.python[0].Line)
		}
		counts[fmt.Sprintf("(%s waited=%t cut=%t)", place, s.waited, s.cut)]++
	}
	return counts
}

// This one also runs in the guests. The thread that stays blocked is read from outside.
func TestARunningProgramsWaitsHaveTheirLines(t *testing.T) {
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			pid := start(t, interpreter(t, version), "-IS", blocked, "100000")
			seconds, rate := "0.3", "199"
			if testenv.InGuest() { // An emulated sample is so slow that many would leave the program no time.
				seconds, rate = "5", "19"
			}
			testenv.Eventually(t, "a recording has both waits and the work", func() bool {
				_, said, stacks := record(t, "--off-cpu", "--no-bpf-event", "-m", "256", "-F", rate, "-p", strconv.Itoa(pid), "sleep", seconds)
				if strings.Contains(said, "cannot read") || strings.Contains(said, "lack Python") {
					t.Fatal(said)
				}
				stays, naps := weightAt(t, stacks, true, "# stays"), weightAt(t, stacks, true, "# naps")
				works := weightAt(t, stacks, false, "for i in range")
				t.Logf("the lines have %d, %d and %d ns, of the stacks %v", stays, naps, works, tally(stacks))
				return min(stays, naps, works) > 0
			})
		})
	}
}

func TestEverySleepIsAtItsLine(t *testing.T) {
	testenv.NeedHost(t)
	const naps, nap = 10, 20e6
	program := interpreter(t, "debian")
	// In a pid namespace, the kernel samples each switch, and BPF knows threads by other ids.
	for name, prefix := range map[string][]string{"BPF": nil, "samples": {"unshare", "--pid", "--fork", "--mount-proc"}} {
		file := filepath.Join(t.TempDir(), "perf.data")
		args := append(prefix, testenv.Sideband(t), "record", "-o", file, "--off-cpu", "--call-graph", "unwind",
			"sh", "-c", fmt.Sprint(program, " -IS ", blocked, " ", naps, "; true"))
		testenv.Run(t, testenv.Tool(t, args[0]), args[1:]...)
		p, err := profile.Open(file, profile.Options{NoInline: true})
		if got := weightAt(t, collect(t, p, err), true, "# naps"); got < naps*nap*0.95 {
			t.Errorf("by %s, the line that slept has %d ns", name, got)
		}
	}
}

// Before 3.11 each call takes native frames too, and these do not fit a dump.
func TestADeepStackHasAllItsPythonFrames(t *testing.T) {
	const program = "def down(n): return down(n - 1) if n else sum(i for i in range(3000000))\ndown(500)"
	file, _, stacks := record(t, "-F", "299", interpreter(t, "3.9"), "-IS", "-c", program)
	want := "<module>" + strings.Repeat(";down", 501) + ";<genexpr>"
	whole := func(s stack) bool {
		return s.path() == want && !s.cut && s.frames[len(s.frames)-1].Function == "<module>"
	}
	said := testenv.Run(t, testenv.Sideband(t), "report", "--stdio", "-g", "none", "-i", file).Stderr
	if !slices.ContainsFunc(stacks, whole) || !strings.Contains(said, "deeper than their dumps") {
		t.Errorf("no stack is whole, or report did not say what it may lack: %s", said)
	}
}

func TestALiveProfileHasPythonFrames(t *testing.T) {
	testenv.NeedHost(t)
	command := []string{interpreter(t, "debian"), "-IS", blocked, "5"}
	p, err := profile.Start(t.Context(), profile.Target{Command: command, Frequency: 499}, profile.Options{NoInline: true})
	if weightAt(t, collect(t, p, err), false, "for i in range") == 0 {
		t.Error("no sample is at the line that spins")
	}
}

func TestViewsShowPythonAndPerfShowsTheInterpreter(t *testing.T) {
	testenv.NeedHost(t)
	file, _, _ := record(t, interpreter(t, "debian"), shares, "0.3")
	sideband := testenv.Sideband(t)
	page := filepath.Join(t.TempDir(), "flame.html")
	testenv.Run(t, sideband, "flame", "-i", file, "-o", page)
	hotLine := strconv.Itoa(lineOf(t, shares, "# the hot line"))
	for command, want := range map[string]string{
		"report --stdio --no-children -g none":                  "[.] spin",
		"report --stdio --no-children -g none --runtime-frames": "[.] _PyEval_EvalFrameDefault",
		"report --stdio --no-children -g none --sort srcline":   "shares.py:" + hotLine,
		"annotate --stdio -s spin":                              ": " + hotLine + "           for i in range(2000)",
		"script":                                                "Shape.__init__",
	} {
		if out := testenv.Run(t, sideband, append(strings.Fields(command), "-i", file)...).Stdout; !strings.Contains(out, want) {
			t.Errorf("%s lacks %q:\n%.2000s", command, want, out)
		}
	}
	out := testenv.Run(t, testenv.Tool(t, "perf"), "script", "-i", file).Stdout
	if !strings.Contains(out, "_PyEval_EvalFrameDefault") || !strings.Contains(out, "Py_BytesMain") {
		t.Errorf("perf lacks the native frames:\n%.2000s", out)
	}
}

func TestAnUnknownVersionGetsANoticeAndNativeFrames(t *testing.T) {
	interpreter(t, "debian")
	program := testenv.Compile(t, "python3.c", `
		const unsigned long Py_Version = 0x036300f0;
		void PyEval_EvalCode(void) { for (volatile int i = 0; i < 50000000; i++); }
		int main(void) { PyEval_EvalCode(); }`, "-rdynamic", "-O0")
	_, said, stacks := record(t, program)
	native := slices.ContainsFunc(stacks, func(s stack) bool { return s.frames[0].Function == "PyEval_EvalCode" && !s.cut })
	if !strings.Contains(said, "it is version 3.99") || !native {
		t.Errorf("native frames: %t; it said: %s", native, said)
	}
}

// The program looks like Python 3.11, and its frames or its threads are damaged as the argument says.
const impostor = `
	#include <pthread.h>
	#include <string.h>
	#include <sys/mman.h>
	#include <time.h>
	const unsigned long Py_Version = 0x030b00f0;
	void *_PyRuntime[64], *PyCode_Type[1], *interpreter[64], *thread[64], *cframe[8], *frame[16], *code[32], *text[16];
	void PyEval_EvalCode(void) {}
	void _PyEval_EvalFrameDefault(void) { for (volatile int i = 0; i < 1000000; i++); }
	int main(int argc, char **argv) {
		_PyRuntime[5] = interpreter, interpreter[2] = thread, thread[7] = cframe, cframe[1] = frame, frame[4] = code;
		thread[19] = (void *)pthread_self();
		code[1] = PyCode_Type, code[14] = code[16] = code[17] = text;
		text[2] = (void *)1, text[4] = (void *)0x64, text[6] = (void *)'f';
		if (!strcmp(argv[1], "cycle")) frame[6] = frame;
		if (!strcmp(argv[1], "wild")) frame[6] = (void *)8;
		if (!strcmp(argv[1], "threads")) thread[19] = 0, thread[1] = thread;
		if (!strcmp(argv[1], "huge")) text[2] = (void *)(1L << 62), text[4] = (void *)0x10;
		if (!strcmp(argv[1], "hidden")) { // Another thread's state and the code, as NUMA balancing leaves them.
			void **page = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
			pthread_key_t key;
			pthread_key_create(&key, 0), pthread_setspecific(key, thread);
			page[1] = thread, interpreter[2] = page, frame[4] = memcpy(page + 64, code, sizeof code);
			mprotect(page, 4096, PROT_NONE);
		}
		while (clock() < CLOCKS_PER_SEC / 8)
			_PyEval_EvalFrameDefault();
		nanosleep(&(struct timespec){0, 1000000}, 0);
	}`

func TestDamagedMemoryCutsStacks(t *testing.T) {
	interpreter(t, "debian")
	program := testenv.Compile(t, "python3.c", impostor, "-rdynamic", "-O0")
	for damage, frames := range map[string]int{"none": 1, "cycle": 1024, "wild": 1, "threads": 0, "huge": 0, "hidden": 1} {
		_, _, stacks := record(t, "-F", "299", program, damage)
		var last stack
		for _, s := range stacks {
			if s.frames[0].Function == "f" || s.frames[0].Function == "_PyEval_EvalFrameDefault" {
				last = s
			}
		}
		if last.frames == nil || len(last.python) != frames || last.cut != (damage != "none" && damage != "hidden") {
			t.Errorf("with %s, the last stack has %d Python frames of %d, and cut is %t", damage, len(last.python), len(last.frames), last.cut)
		}
	}
}

// After a stall, py-spy record makes up for lost time by sampling one place many times. Separate dumps
// do not. They share their target's CPU, so that there are about as many on a busy machine.
func TestARealProgramLooksAsItDoesToPySpy(t *testing.T) {
	testenv.NeedHost(t)
	program, spy := interpreter(t, "3.12"), installed(t, "py-spy", "py-spy")
	dumps := filepath.Join(t.TempDir(), "dumps")
	const script = `
		taskset -pc "$(cut -d ' ' -f 39 /proc/self/stat)" $$
		"$1" testdata/tidy.py 40 &
		while [ -e /proc/$!/exe ]; do "$2" dump --pid $!; done >"$3" 2>&1
		wait $!`
	_, _, stacks := record(t, "sh", "-c", script, "sh", program, spy, dumps)
	text, err := os.ReadFile(dumps)
	if err != nil {
		t.Fatal(err)
	}
	var ours, theirs [4]float64
	parts := []string{"tidy", "parse", "write", "compare"}
	for i, part := range parts {
		for _, s := range stacks {
			ours[i] += oneIf(strings.Contains(s.path()+";", ";"+part+";") && strings.HasPrefix(s.path(), "<module>;tidy"))
		}
		theirs[i] = float64(strings.Count(string(text), " "+part+" (tidy.py:"))
	}
	if theirs[0] == 0 {
		t.Fatalf("py-spy saw nothing:\n%.2000s", text)
	}
	for i := 1; i < len(parts); i++ {
		our, their := 100*ours[i]/ours[0], 100*theirs[i]/theirs[0]
		t.Logf("%s: %.1f%% of %.0f, and %.1f%% of py-spy's %.0f", parts[i], our, ours[0], their, theirs[0])
		if ours[i] == 0 || theirs[i] == 0 || math.Abs(our-their) > 15 {
			t.Errorf("%s has %.1f%%, and %.1f%% for py-spy", parts[i], our, their)
		}
	}
}
