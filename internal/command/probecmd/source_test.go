package probecmd

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/symbol/probe"
	"github.com/sideband-perf/sideband/internal/test/testenv"
)

const loopSource = `struct item { long size; };
enum color { RED, GREEN };
typedef unsigned long count_t;
volatile long sink;
static struct item hidden = {7};
__attribute__((noipa)) void use(long value, void *address) { sink = value; }
static inline __attribute__((always_inline)) void pass(count_t v) {
	use(v, &hidden);
}
__attribute__((noipa)) long work(int n, struct item *it) {
	char text[16] = "hi";
	count_t total = 0;
	enum color c = GREEN;
	static int calls;

	for (int i = 0; i < n; i++) {
		calls++;
		total += it->size + i;
		use(total, text);
		pass(total);
	}
	pass(total);
	return total + c + calls;
}
int main(void) {
	struct item it = {10};
	return work(3, &it) != 37;
}
`

func TestProbesOnLines(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	sideband, group := testenv.Sideband(t), newGroup(t)
	for _, flags := range []string{"-O0 -g -no-pie", "-O2 -g", "-O2 -gdwarf-4 -fno-asynchronous-unwind-tables"} {
		program := testenv.Compile(t, "loop.c", loopSource, strings.Fields(flags)...)
		testenv.Run(t, sideband, "probe", "-x", program, "-d", group+":*",
			"-a", group+":call=work:10 total text:string it->size calls global=hidden.size", "-a", group+":inlined=loop.c:8 v")
		expect(t, hits(t, "-e", group+":call", "--filter", "calls > 1", program),
			`total=21 text="hi" size=10 calls=2 global=7`, `total=33 text="hi" size=10 calls=3 global=7`)
		expect(t, hits(t, "-e", group+":inlined", program), "v=10", "v=21", "v=33", "v=33")
	}
}

func TestProbeOnALineOfGo(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	group, program := newGroup(t), testenv.Program(t, "internal/test/prog/arguments")
	testenv.Run(t, testenv.Sideband(t), "probe", "-x", program, group+":go=main.work:1 small p.x")
	expect(t, hits(t, "-e", group+":go", program), "small=-1 x=-3", "small=0 x=-3", "small=1 x=-3")
}

func TestSameLinesAndVariablesAsPerf(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	testenv.Mounts(t)
	// Perf does not offer a line that is only an inlined call.
	program := testenv.Compile(t, "loop.c", strings.ReplaceAll(loopSource, "pass(total)", "pass(sink)"), "-g")
	for line := range strings.SplitSeq("-L work,-L work:7-9,-L work@loop.c:1+3,-L loop.c:16+4,-V work:7 --externs,-V work:2 --range", ",") {
		args := append([]string{"probe", "-x", program}, strings.Fields(line)...)
		theirs := testenv.Run(t, testenv.Tool(t, "perf"), append([]string{"--buildid-dir", t.TempDir()}, args...)...).Stdout
		// Perf has a place for each row of the line table, so that one pass of a line fires several times.
		if places := strings.SplitAfter(theirs, "\n\t@"); len(places) > 2 {
			theirs = strings.TrimSuffix(places[0]+places[1], "\t@")
		}
		expect(t, strings.Split(testenv.Run(t, testenv.Sideband(t), args...).Stdout, "\n"), strings.Split(theirs, "\n")...)
	}
}

func TestSourceThatHasMoved(t *testing.T) {
	testenv.NeedHost(t)
	program, folder := testenv.Compile(t, "loop.c", loopSource, "-g"), t.TempDir()
	if err := os.Remove(program + ".c"); err != nil {
		t.Fatal(err)
	}
	got := testenv.Run(t, testenv.Sideband(t), "probe", "-x", program, "-L", "work:3-6")
	expect(t, strings.Fields(got.Stdout)[1:], "3", "6")
	if !strings.Contains(got.Stderr, "only the lines' numbers") {
		t.Errorf("no notice in %q", got.Stderr)
	}
	text := strings.NewReplacer("\n", "\r\n", "GREEN;", "GREEN;\x1b").Replace(loopSource)
	if err := os.WriteFile(filepath.Join(folder, "loop.c"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	got = testenv.Run(t, testenv.Sideband(t), "probe", "-x", program, "-s", folder, "-L", "work:3+1")
	expect(t, strings.Split(got.Stdout, "\n")[1:], "      3  \tenum color c = GREEN;\\x1b", "")
}

func TestAssemblyWithoutItsSource(t *testing.T) {
	testenv.NeedHost(t)
	const source = ".globl main\n.type main, %function\nmain:\nnop\nret\n.size main, .-main\n"
	program := testenv.Compile(t, "plain.s", source, "-g", "-Wl,-z,noexecstack")
	if err := os.Remove(program + ".s"); err != nil {
		t.Fatal(err)
	}
	got := testenv.Run(t, testenv.Sideband(t), "probe", "-x", program, "-L", "main")
	expect(t, strings.Fields(got.Stdout)[1:], "0", "4", "5")
}

func TestParsePoint(t *testing.T) {
	for text, want := range map[string]probe.Point{
		"f":                 {Name: "f"},
		"f+0x10":            {Name: "f", Offset: 16},
		"f@a.c%return":      {Name: "f", File: "a.c", Return: true},
		"f@a.c:3":           {Name: "f", File: "a.c", Line: 3},
		"f:3@a.c":           {Name: "f", File: "a.c", Line: 3},
		"@dir/a.c:3":        {Name: "dir/a.c", Line: 3},
		"ns::T::get:12":     {Name: "ns::T::get", Line: 12},
		"fopen@GLIBC_2.2.5": {Name: "fopen@GLIBC_2.2.5"},
	} {
		if got, _, err := parsePoint(text); err != nil || got != want {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", ":3", "f:x", "f:3+1", "f:3%return", "f+", "f*", "f;x"} {
		if _, _, err := parsePoint(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestParseLines(t *testing.T) {
	for text, want := range map[string][2]int{"f": {0, math.MaxInt}, "f:2": {2, math.MaxInt}, "f:2-5": {2, 5}, "a.c:2+5": {2, 6}} {
		if first, last, err := parseLines(text); err != nil || want != [2]int{first.Line, last} {
			t.Errorf("%s: got %d to %d, %v", text, first.Line, last, err)
		}
	}
	for _, text := range []string{"f:", "f:x", "f:1-x", "f:1+", "f:3-1", "f:1+0", "f:-1", "f:99999999999", "f;x"} {
		if _, _, err := parseLines(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestWordsThatScriptsLookFor(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	link, group := filepath.Join(t.TempDir(), "perf"), newGroup(t)
	if err := os.Symlink(testenv.Sideband(t), link); err != nil {
		t.Fatal(err)
	}
	program := testenv.Compile(t, "bare.c", loopSource)
	testenv.Run(t, link, "probe", "-x", program, group+":taken=work")
	for line, want := range map[string][2]string{ // as perf, and as sideband
		"":                       {"Usage:\n  perf probe", "Usage:\n  sideband probe"},
		"-V":                     {"Error: switch `V' requires a value", "-V needs a value"},
		"-L work -l":             {"Error: switch `l' cannot be used with switch `L'", "--line and --list exclude"},
		"-n -d none -a work":     {"Error: switch `d' cannot be used with switch `a'", "Would add event"},
		"-L work:x":              {"Semantic error", "no number of a line"},
		"work:1":                 {"file has no debug information", "has no DWARF"},
		"-n work%return $retval": {"Added new event:\n  probe_bare:work__return (on work%return in " + program + " with $retval)", "with arg1)"},
		group + ":taken=main":    {`Error: event "taken" already exists.`, "exists already"},
	} {
		for i, name := range []string{link, testenv.Sideband(t)} {
			got := testenv.Try(t, exec.Command(name, strings.Fields(fmt.Sprint("probe -x ", program, " ", line))...))
			if !strings.Contains(got.Stderr, want[i]) {
				t.Errorf("%s probe %s: no %q in %q", name, line, want[i], got.Stderr)
			}
		}
	}
}

func TestAnotherKernelIsRefused(t *testing.T) {
	testenv.NeedHost(t)
	got := testenv.Try(t, exec.Command(testenv.Sideband(t), "probe", "-k", testenv.Compile(t, "loop.c", loopSource, "-g"), "work:1"))
	if got.Status == 0 || !strings.Contains(got.Stderr, "running kernel") {
		t.Errorf("got %+v", got)
	}
}
