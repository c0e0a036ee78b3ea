package java_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/profile"
)

// lineOf returns the number of the line of Shares.java that has a mark.
func lineOf(t *testing.T, mark string) int {
	source, err := os.ReadFile("testdata/Shares.java")
	must(t, err)
	before, _, _ := strings.Cut(string(source), "// line: "+mark)
	return 1 + strings.Count(before, "\n")
}

// checkCalls checks that no frame is missing, added or misplaced below the methods of Shares.
func checkCalls(t *testing.T, samples []profile.Sample) {
	t.Helper()
	callers := fmt.Sprintf("Shares.wrapper:%d < Shares.loops:%d < Shares$$Lambda.run:0 < Shares.measure:",
		lineOf(t, "wrapper"), lineOf(t, "loops"))
	line := lineOf(t, "spin")
	var spins, atLine, inlined, native int
	for _, s := range samples {
		if i := find(s, "Shares.spin"); i >= 0 && !s.Cut {
			spins++
			if s.Frames[i].Line == line && s.Frames[i].File == "Shares.java" {
				atLine++
			}
			if !strings.Contains(describe(s), callers) {
				t.Fatalf("spin's callers are not %s: %s", callers, describe(s))
			}
		}
		if i := find(s, "Shares.fibonacci"); i >= 0 && s.Frames[i].Kind == profile.Inlined {
			inlined++
		}
		inLibrary := func(f profile.Frame) bool { return strings.Contains(f.Object, "libz") }
		if slices.ContainsFunc(s.Frames, inLibrary) && has(s, "java.util.zip.Deflater.deflate") && has(s, "Shares.main") {
			native++
		}
	}
	if spins == 0 || atLine*10 < spins*9 || inlined == 0 || native == 0 {
		t.Errorf("%d samples of spin, %d at its loop; %d inlined; %d in zlib below main", spins, atLine, inlined, native)
	}
}

func TestACommandOfAnOrdinaryUser(t *testing.T) {
	eachJDK(t, func(t *testing.T, j jdk) {
		r := recordAsUser(t, "", j.java("Shares", "800"))
		checkWhole(t, r.samples)
		checkShares(t, r.samples, "Shares", r.Stdout)
		checkCalls(t, r.samples)
		if !strings.Contains(r.Stderr, "DebugNonSafepoints") {
			t.Errorf("no word of how exact lines are:\n%s", r.Stderr)
		}
		// A method is one row, whether it was interpreted, compiled or inlined.
		report := testenv.Run(t, testenv.Sideband(t), "report", "-i", r.path, "--force", "--stdio", "-g", "none", "-s", "symbol")
		if strings.Count(report.Stdout, "Shares.fibonacci") != 1 || strings.Contains(report.Stderr, ".map") {
			t.Errorf("%s%s", report.Stderr, report.Stdout)
		}
	})
}

func TestARunningJVM(t *testing.T) {
	eachJDK(t, func(t *testing.T, j jdk) {
		words := j.java("Shares", "800", "wait")
		cmd := exec.Command(words[0], words[1:]...)
		input, err := cmd.StdinPipe()
		must(t, err)
		pipe, err := cmd.StdoutPipe()
		must(t, err)
		must(t, cmd.Start())
		defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
		output := bufio.NewReader(pipe)
		_, err = output.ReadString('\n')
		must(t, err)

		target := profile.Target{PIDs: []int{cmd.Process.Pid}, Events: "cpu-clock", Frequency: 999}
		p, err := profile.Start(t.Context(), target, profile.Options{})
		must(t, err)
		must(t, input.Close())
		samples, _ := readAll(t, p)
		printed, err := io.ReadAll(output)
		must(t, err)
		checkWhole(t, samples)
		checkShares(t, samples, "Shares", string(printed))
		checkCalls(t, samples)
	})
}

func TestTheCompiler(t *testing.T) {
	eachJDK(t, func(t *testing.T, j jdk) {
		r := record(t, "", j.javac(t.TempDir()))
		checkWhole(t, r.samples)
		for _, s := range r.samples {
			if has(s, "com.sun.tools.javac.comp.Attr.attribClass") && !s.Cut && !has(s, "com.sun.tools.javac.main.JavaCompiler.attribute") {
				t.Fatalf("a frame is missing: %s", describe(s))
			}
		}
	})
}

func TestUnloadedCodeKeepsItsName(t *testing.T) {
	eachJDK(t, func(t *testing.T, j jdk) {
		r := record(t, "", j.java("Unloads"))
		jobs := map[int]bool{}
		for _, s := range r.samples {
			for _, f := range s.Frames {
				var number int
				if _, err := fmt.Sscanf(f.Function, "Unloads$Job%d.run", &number); err != nil {
					continue
				}
				jobs[number] = true
				if has(s, []string{"Unloads.odd", "Unloads.even"}[number%2]) {
					t.Fatalf("another class has this one's name: %s", describe(s))
				}
			}
		}
		if len(jobs) < 6 {
			t.Errorf("only these of 12 classes were named: %v", jobs)
		}
	})
}

func TestWaits(t *testing.T) {
	eachJDK(t, func(t *testing.T, j jdk) {
		r := recordAsUser(t, "--off-cpu", j.java("Waits"))
		for _, method := range []string{"Waits.sleeps", "Waits.parks", "Waits.waits"} {
			waited := func(s profile.Sample) bool { return s.Event == "offcpu-time" && has(s, method) && has(s, "Waits.main") }
			if !slices.ContainsFunc(r.samples, waited) {
				t.Errorf("an ordinary user sees no wait in %s", method)
			}
		}
		if os.Geteuid() == 0 {
			r = record(t, "--off-cpu", j.java("Waits"))
			checkShares(t, r.samples, "Waits", r.Stdout)
		}
	})
}

func TestAWaitBelowALargeNativeFrame(t *testing.T) {
	testenv.NeedRoot(t)
	eachJDK(t, func(t *testing.T, j jdk) {
		if j.version != "17" {
			return
		}
		const cure = "--call-graph unwind,16384"
		waited := func(s profile.Sample) bool {
			return s.Event == "offcpu-time" && has(s, "java.io.FileInputStream.readBytes") && has(s, "Reads.main")
		}
		r := record(t, "--off-cpu", j.java("Reads"))
		if !slices.ContainsFunc(r.samples, waited) && !strings.Contains(r.Stderr, cure) {
			t.Errorf("the wait has no method, and nothing says how to get it:\n%s", r.Stderr)
		}
		if r = record(t, "--off-cpu "+cure, j.java("Reads")); !slices.ContainsFunc(r.samples, waited) {
			t.Errorf("%s does not show the method:\n%s", cure, r.Stderr)
		}
	})
}

func TestVirtualThreads(t *testing.T) {
	eachJDK(t, func(t *testing.T, j jdk) {
		if j.version == "17" {
			return
		}
		var before, after int
		for _, s := range record(t, "", j.java("Virtual")).samples {
			carried := has(s, "java.util.concurrent.ForkJoinWorkerThread.run")
			switch {
			case has(s, "Virtual.before") && carried && !s.Cut:
				before++
			case has(s, "Virtual.after"):
				after++
				if !s.Cut && strings.Count(describe(s), "Virtual.nest") != 11 {
					t.Fatalf("frames are missing, and nothing says so: %s", describe(s))
				}
			}
		}
		if before == 0 || after == 0 {
			t.Errorf("%d whole stacks before the wait, and %d stacks after it", before, after)
		}
	})
}

// otherJVM has no tables for debuggers, and spins in generated code that keeps a frame pointer.
const otherJVM = `
#include <string.h>
#include <sys/mman.h>
void interpret(void) {
	// push rbp; mov rbp, rsp; mov ecx, 0x10000000; dec ecx; jnz back; pop rbp; ret
	static const char code[] = "\x55\x48\x89\xe5\xb9\0\0\0\x10\xff\xc9\x75\xfc\x5d\xc3";
	void *page = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	((void (*)(void))memcpy(page, code, sizeof code))();
}`

func TestAnotherJVMGetsTheCure(t *testing.T) {
	findJDKs(t)
	built := testenv.Compile(t, "libjvm.c", otherJVM, "-shared", "-fPIC")
	library := filepath.Join(filepath.Dir(built), "libjvm.so")
	must(t, os.Rename(built, library))
	const source = "#include <unistd.h>\nvoid interpret(void); int main(void) { interpret(); return sleep(1); }"
	r := record(t, "", []string{testenv.Compile(t, "java.c", source, library)})
	for _, want := range []string{"not HotSpot", "-XX:+PreserveFramePointer", "Compiler.perfmap"} {
		if !strings.Contains(r.Stderr, want) {
			t.Errorf("no %s in:\n%s", want, r.Stderr)
		}
	}
	if !slices.ContainsFunc(r.samples, func(s profile.Sample) bool { return isGenerated(s.Frames[0]) && has(s, "main") }) {
		t.Error("frame pointers did not lead from the generated code to main")
	}
}

func TestPerfReadsTheNativeFrames(t *testing.T) {
	perf := testenv.Tool(t, "perf")
	eachJDK(t, func(t *testing.T, j jdk) {
		if j.version != "17" {
			return
		}
		r := record(t, "", j.java("Shares", "100"))
		out := testenv.Run(t, perf, "script", "-i", r.path, "-F", "ip,dso").Stdout
		if !strings.Contains(out, "libzip.so") || !strings.Contains(out, "libjli.so") {
			t.Errorf("perf shows:\n%.2000s", out)
		}
	})
}

func TestCompareNamesMethods(t *testing.T) {
	eachJDK(t, func(t *testing.T, j jdk) {
		if j.version != "17" {
			return
		}
		line := strings.Join(j.java("Shares", "100"), " ")
		got := testenv.Run(t, testenv.Sideband(t), "compare", "--profile", "--json", "--warmup", "0", "-r", "2", line, line)
		if !strings.Contains(got.Stdout, "Shares.fibonacci") || strings.Contains(got.Stderr, ".map") {
			t.Errorf("%s%s", got.Stderr, got.Stdout)
		}
	})
}
