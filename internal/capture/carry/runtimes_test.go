package carry_test

import (
	"bufio"
	"cmp"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// shop spends three times as long in heavy as in light, and prints its id and its options.
const shop = `function heavy(n) { let s = 0; for (let i = 0; i < n; i++) s = (s * 31 + i) % 1000003; return s; }
function light(n) { let s = 0; for (let i = 0; i < n; i++) s = (s * 37 + i) % 1000003; return s; }
console.log(process.pid, process.env.NODE_OPTIONS);
while (process.argv[2] || process.cpuUsage().user < 500000) { heavy(300000); light(100000); }
`

func shopDesk(t *testing.T) (*desk, string) {
	d, node := nodeDesk(t)
	d.must(os.WriteFile(d.path("shop.js"), []byte(shop), 0o600))
	return d, node
}

func flameArgs(args ...string) []string {
	return append([]string{"flame", "-e", "cpu-clock", "--no-bpf-event", "--annotate=0", "--save", "perf.data"}, args...)
}

// shares returns the first figure of each row of a report that has some text.
func shares(report, text string) (found []float64) {
	for line := range strings.Lines(report) {
		if words := strings.Fields(line); strings.Contains(line, text) && strings.HasSuffix(words[0], "%") {
			share, _ := strconv.ParseFloat(strings.TrimSuffix(words[0], "%"), 64)
			found = append(found, share)
		}
	}
	return found
}

// wantThreeToOne checks that each of two functions has one row, and their shares.
func (d *desk) wantThreeToOne(report, heavy, light string) {
	d.Helper()
	h, l := shares(report, heavy), shares(report, light)
	if len(h) != 1 || len(l) != 1 || math.Abs(h[0]/(h[0]+l[0])-0.75) > 0.06 {
		d.Errorf("%s has %v and %s has %v in:\n%.3000s", heavy, h, light, l, report)
	}
}

// litter returns the files that a process of a runtime has left.
func (d *desk) litter(output string) []string {
	pid := strings.Fields(output)[0]
	files, _ := filepath.Glob("/tmp/perf-" + pid + ".map")
	logs, _ := filepath.Glob(d.path("isolate-*"))
	deeper, _ := filepath.Glob(d.path("*/isolate-*"))
	return append(append(files, logs...), deeper...)
}

func TestFlameNamesJavaScript(t *testing.T) {
	d, node := shopDesk(t)
	d.env = append(d.env, "NODE_OPTIONS=--no-warnings")
	result := d.run(built.path, flameArgs("sh", "-c", "mkdir sub; cd sub; "+node+" ../shop.js")...)
	d.expect(result.Stdout, "--perf-basic-prof", "--no-warnings")
	d.expect(result.Stderr, "NODE_OPTIONS", "!.NET", "!Python", "!no symbols")
	if files := d.litter(result.Stdout); len(files) > 0 {
		t.Errorf("left behind: %q", files)
	}
	report := d.elsewhere("--no-children", "-g", "none", "-s", "sym").Stdout
	d.wantThreeToOne(report, "] heavy "+d.path("shop.js:1:"), "] light "+d.path("shop.js:2:"))
	if tiers := shares(d.elsewhere("--no-children", "-g", "none", "--no-demangle").Stdout, "heavy "); len(tiers) < 2 {
		t.Errorf("without demangling, heavy has the rows %v", tiers)
	}
}

// A command such as npm pack would take V8's log for one of its own files.
func TestNodeSoonHasNoLogInItsFolder(t *testing.T) {
	d, node := nodeDesk(t)
	const waiter = `const seen = () => fs.readdirSync(".").some(name => name.startsWith("isolate-"));
for (let i = 0; i < 3000 && seen(); i++) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
seen() ? "there" : "gone"`
	d.expect(d.run(built.path, flameArgs(node, "-p", waiter, "--", "--loglevel=info")...).Stdout, "gone")
	d.expect(d.run(built.path, flameArgs(node, "--prof", "-p", `fs.readdirSync(".").join()`)...).Stdout, "isolate-")
	if logs, _ := filepath.Glob(d.path("isolate-*")); len(logs) != 1 {
		t.Errorf("of the user's own log, %q is left", logs)
	}
}

func TestInterruptLeavesNoFilesOfNode(t *testing.T) {
	d, node := shopDesk(t)
	cmd := d.command(built.path, flameArgs(node, "shop.js", "forever")...)
	started := d.start(cmd)
	testenv.Eventually(t, "heavy is compiled", func() bool {
		text, _ := os.ReadFile("/tmp/perf-" + strings.Fields(started)[0] + ".map")
		return strings.Contains(string(text), "*heavy") || strings.Contains(string(text), "*'heavy")
	})
	d.must(cmd.Process.Signal(syscall.SIGINT))
	_ = cmd.Wait() // Its status is that of the interrupted command.
	if files := d.litter(started); len(files) > 0 {
		t.Errorf("left behind: %q", files)
	}
	d.expect(d.elsewhere("-g", "none").Stdout, "heavy "+d.path("shop.js"))
}

// start returns the first line that a command prints.
func (d *desk) start(cmd *exec.Cmd) string {
	out, err := cmd.StdoutPipe()
	d.must(err)
	d.must(cmd.Start())
	d.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // It may have ended.
		_ = cmd.Wait()
	})
	line, err := bufio.NewReader(out).ReadString('\n')
	d.must(err)
	return line
}

func TestEnvironmentIsSetOnlyWhenWanted(t *testing.T) {
	d, node := nodeDesk(t)
	show := []string{node, "-p", "process.pid + ' ' + process.env.NODE_OPTIONS"}
	result := d.record(show...)
	d.expect(result.Stdout, "undefined")
	d.expect(result.Stderr, "add --runtime-env")
	d.expect(d.run(built.path, flameArgs(append([]string{"--no-runtime-env"}, show...)...)...).Stdout, "undefined")
	result = d.record(append([]string{"--runtime-env"}, show...)...)
	d.expect(result.Stdout, "--perf-basic-prof")
	if files := d.litter(result.Stdout); len(files) > 0 {
		t.Errorf("left behind: %q", files)
	}

	d.env = append(d.env, "NODE_OPTIONS=--perf-basic-prof-only-functions")
	result = d.run(built.path, flameArgs(show...)...)
	d.expect(result.Stdout, " --perf-basic-prof-only-functions\n", "!interpreted")
	d.expect(result.Stderr, "!NODE_OPTIONS")
	d.must(os.Remove("/tmp/perf-" + strings.Fields(result.Stdout)[0] + ".map")) // The user's own map stays.
}

func TestRunningNodeIsToldHowToRestart(t *testing.T) {
	d, node := nodeDesk(t)
	d.env = append(d.env, "NODE_OPTIONS=--no-warnings")
	const idle = "console.log(process.pid); setInterval(() => {}, 1000)"
	pid := strings.TrimSpace(d.start(d.command(node, "-e", idle)))
	d.expect(d.record("-p", pid, "true").Stderr,
		"  NODE_OPTIONS='--perf-basic-prof --interpreted-frames-native-stack --no-warnings' "+node+" -e '"+idle+"'\n")
}

const pythonShop = `import os, time
def heavy(n):
    for i in range(n): n = n * 31 % 1000003
def light(n):
    for i in range(n): n = n * 37 % 1000003
def main():
    while time.process_time() < 0.6:
        heavy(30000)
        light(10000)
print(os.getpid())
main()
`

func TestStacksPassThroughPythonsTrampolines(t *testing.T) {
	folder := cmp.Or(os.Getenv("SIDEBAND_TEST_PYTHONS"), "/var/tmp/sideband-pythons-"+strconv.Itoa(os.Geteuid()))
	for _, version := range []string{"3.11", "3.12", "3.13", "3.14"} {
		t.Run(version, func(t *testing.T) {
			python, d := testenv.Tool(t, filepath.Join(folder, version, "bin/python3")), newDesk(t)
			cmd := testenv.AsUser(t, exec.Command(built.path, flameArgs(python, "-c", pythonShop)...))
			result := testenv.Try(t, cmd)
			if version == "3.11" {
				d.expect(result.Stderr, "as root", "3.12 or later", "!PYTHONPERFSUPPORT")
				return
			}
			d.expect(result.Stderr, "set PYTHONPERFSUPPORT")
			if files := d.litter(result.Stdout); len(files) > 0 {
				t.Errorf("left behind: %q", files)
			}
			data := filepath.Join(cmd.Dir, "perf.data")
			d.wantThreeToOne(d.elsewhere("-f", "-i", data, "-g", "none").Stdout, "py::heavy", "py::light")
			d.wantWhole(data, "py::heavy", "py::main", " _start")
		})
	}
}

// wantWhole checks that 99% of the stacks with a function have its callers.
func (d *desk) wantWhole(data, function string, callers ...string) {
	d.Helper()
	var all, whole int
	text := d.run(built.path, "script", "-f", "-i", data, "-F", "ip,sym", "--symfs", d.TempDir()).Stdout
	for sample := range strings.SplitSeq(text, "\n\n") {
		_, above, found := strings.Cut(sample, function)
		if !found {
			continue
		}
		all++
		for _, caller := range callers {
			found = found && strings.Contains(above, caller)
		}
		if found {
			whole++
		}
	}
	if all < 50 || whole < all*99/100 {
		d.Errorf("%d of %d stacks of %s have %q", whole, all, function, callers)
	}
}

// describer runs a function that has no frame pointer, and whose jitdump says how to unwind it.
const describer = `
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
// sub $40,%rsp; dec %rdi; jnz; add $40,%rsp; ret
static const unsigned char loop[16] = {0x48, 0x83, 0xec, 40, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x48, 0x83, 0xc4, 40, 0xc3};
static const unsigned char frames[48] = {
	20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1, 0, 0,
	20, 0, 0, 0, 28, 0, 0, 0, -48, -1, -1, -1, 16, 0, 0, 0, 0, 0x44, 0x0e, 48, 0x49, 0x0e, 8, 0};
__attribute__((noinline)) void caller(char *code) {
	while (clock() < CLOCKS_PER_SEC / 4) ((void (*)(long))code)(1000000);
}
int main(void) {
	char path[32];
	sprintf(path, "jit-%d.dump", getpid());
	FILE *dump = fopen(path, "w+");
	uint32_t header[10] = {0x4a695444, 1, 40};
	fwrite(header, sizeof header, 1, dump);
	mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
	char *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(code, loop, sizeof loop);
	struct { uint32_t kind, size; uint64_t time, length, header, mapped; char frames[56]; } info = {4, sizeof info, 0, 56, 8};
	memcpy(info.frames, frames, sizeof frames);
	fwrite(&info, sizeof info, 1, dump);
	struct { uint32_t kind, size; uint64_t time, task, vma, addr, length, index; char name[8], code[16]; } load =
		{0, sizeof load, 0, 0, (uintptr_t)code, (uintptr_t)code, 16, 0, "minted_"};
	memcpy(load.code, loop, sizeof loop);
	fwrite(&load, sizeof load, 1, dump);
	fflush(dump);
	caller(code);
	return 0;
}`

func TestJITDumpGivesUnwindingAndCode(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the code is amd64's")
	}
	app := testenv.Compile(t, "describer.c", describer, "-O1", "-fomit-frame-pointer")
	for _, method := range []string{"unwind", "dwarf"} {
		d := newDesk(t)
		d.record("--call-graph", method, app)
		dumps, _ := filepath.Glob(d.path("jit-*.dump"))
		d.must(os.Remove(dumps[0]))
		d.wantWhole("perf.data", "minted_", " caller", " main", " _start")
		d.expect(d.run(built.path, "annotate", "-i", "perf.data", "--stdio", "minted_").Stdout, "sub    $0x28,%rsp", "dec    %rdi")
	}
}

// resumer makes the frames of a method that .NET has optimized within a loop.
const resumer = `
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
static const unsigned char both[32] = {
	0x55, 0x48, 0x89, 0xe5, 0x48, 0x83, 0xec, 32, 0xe8, 3, 0, 0, 0, 0xc9, 0xc3, 0x90, // a frame; call; leave; ret
	0xff, 0x75, 0, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, // push (%rbp); mov %rsp,%rbp; loop; pop %rbp
	0x48, 0x83, 0xc4, 40};
__attribute__((noinline)) void caller(char *code) {
	while (clock() < CLOCKS_PER_SEC / 4) ((void (*)(long))code)(1000000);
}
int main(void) {
	char path[32];
	sprintf(path, "jit-%d.dump", getpid());
	FILE *dump = fopen(path, "w+");
	uint32_t header[10] = {0x4a695444, 1, 40};
	fwrite(header, sizeof header, 1, dump);
	mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
	char *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(code, both, sizeof both);
	memcpy(code + 32, "\x58\xc3", 2); // pop %rax; ret
	struct { uint32_t kind, size; uint64_t time, task, vma, addr, length, index; char name[26], code[22]; } load =
		{0, sizeof load, 0, 0, (uintptr_t)code + 16, (uintptr_t)code + 16, 22, 0, "A::B()[OptimizedTier1OSR]"};
	fwrite(&load, sizeof load, 1, dump);
	fflush(dump);
	caller(code);
	return 0;
}`

func TestResumedMethodKeepsItsCaller(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the code is amd64's")
	}
	d := newDesk(t)
	d.record("--call-graph", "unwind", testenv.Compile(t, "resumer.c", resumer, "-O1", "-fno-omit-frame-pointer"))
	d.wantWhole("perf.data", "A::B()", " caller", " main", " _start")
}

// collector puts a second function at the address of the first, once the recording has named that.
const collector = `
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#ifdef __x86_64__
static const unsigned char loop[8] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3}; // dec %rdi; jnz; ret
#else
static const uint32_t loop[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0}; // subs x0, x0, 1; b.ne; ret
#endif
int main(void) {
	char path[32];
	sprintf(path, "/tmp/perf-%d.map", getpid());
	puts(path);
	FILE *map = fopen(path, "w");
	char *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(code, loop, sizeof loop);
	__builtin___clear_cache(code, code + sizeof loop);
	for (int i = 1; i <= 2; i++) {
		fprintf(map, "%p 10 JS:*turn%d a.js:1:1\n", code, i);
		fflush(map);
		while (clock() < i * CLOCKS_PER_SEC / 10) ((void (*)(long))code)(1000000);
		if (i == 1 && system("timeout 60 sh -c 'until grep -q \"turn[1] a\" perf.data; do sleep 0.1; done'")) return 1;
	}
	return 0;
}`

func TestReusedAddressOfNodeIsNamedByTime(t *testing.T) {
	app, d := testenv.Compile(t, "collector.c", collector), newDesk(t)
	d.must(os.Remove(strings.TrimSpace(d.record("-k", "mono", app).Stdout)))
	result := d.report()
	d.expect(result.Stdout, "turn1", "turn2")
	d.expect(result.Stderr, "!wrong name")
	d.must(os.Remove(strings.TrimSpace(d.record(app).Stdout)))
	d.expect(d.report().Stderr, "wrong name", "-k mono")
}
