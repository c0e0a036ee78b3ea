package naming

import (
	"bufio"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/profile"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// stacksOf returns each sample's functions, the outermost first, joined by semicolons.
func stacksOf(t *testing.T, path string) (stacks []string) {
	t.Helper()
	p := must(profile.Open(path, profile.Options{NoInline: true, NoLines: true}))
	defer p.Close()
	for sample, err := range p.Samples() {
		if err != nil {
			t.Fatal(err)
		}
		var names []string
		for _, frame := range slices.Backward(sample.Frames) {
			names = append(names, frame.Function)
		}
		stacks = append(stacks, strings.Join(names, ";"))
	}
	return stacks
}

// wantMost records with some arguments, and checks that a share of the stacks contains a text.
func wantMost(t *testing.T, percent int, text string, args ...string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "perf.data")
	testenv.Run(t, testenv.Sideband(t), append([]string{"record", "--no-bpf-event", "-e", "cpu-clock:u", "-o", path}, args...)...)
	stacks := stacksOf(t, path)
	others := slices.DeleteFunc(slices.Clone(stacks), func(s string) bool { return strings.Contains(s, text) })
	if len(stacks) < 20 || 100*len(others) > (100-percent)*len(stacks) {
		t.Errorf("%d of %d stacks lack %s, such as %q", len(others), len(stacks), text, others[:min(len(others), 3)])
	}
}

func needAMD64(t *testing.T) {
	t.Helper()
	testenv.NeedHost(t)
	if runtime.GOARCH != "amd64" {
		t.Skip("needs amd64")
	}
}

const prelude = `#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#define APART __attribute__((noipa))
#define SPIN for (long i = 0; i < 2000000; i++) sink += i
volatile unsigned long sink;
`

func Test32BitStacks(t *testing.T) {
	needAMD64(t)
	app := testenv.Compile(t, "app.c", prelude+`
		APART void leaf(void) { SPIN; }
		APART void mid(void) { leaf(); sink++; }
		int main(void) { while (clock() < 200000) mid(); }`, "-m32", "-O2", "-fomit-frame-pointer")
	for _, method := range []string{"dwarf", "unwind"} {
		wantMost(t, 90, "main;mid;leaf", "--call-graph", method, app)
	}
}

func TestDeepFramesWithUnusedPages(t *testing.T) {
	testenv.NeedHost(t)
	app := testenv.Compile(t, "app.c", prelude+`
		APART void leaf(char *p) { SPIN; }
		APART void large(void) { char unused[20000]; while (clock() < 1500000) leaf(unused); }
		APART void mid(void) { large(); sink++; }
		void *start(void *p) { mid(); return p; }
		#include <pthread.h>
		int main(void) { pthread_t t; pthread_create(&t, 0, start, 0); pthread_join(t, 0); }`,
		"-O2", "-fomit-frame-pointer", "-fno-stack-clash-protection", "-pthread")
	// Without help none is whole. How soon that comes depends on the load.
	wantMost(t, 40, "start;mid;large;leaf", "-F", "500", "--call-graph", "unwind", app)
}

func TestTextOnOtherPages(t *testing.T) {
	needAMD64(t)
	app := testenv.Compile(t, "app.c", prelude+`
		APART __attribute__((section("hot"), aligned(4096))) void moved(void) { SPIN; }
		APART __attribute__((section("hot"), aligned(4096))) void after(void) {}
		int main(int n, char **v) {
			char copy[4096];
			memcpy(copy, moved, 4096);
			memcpy(mmap(moved, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0), copy, 4096);
			puts("ready"), fflush(stdout);
			while (clock() < atol(v[1]) * 1000) moved();
		}`, "-O1", "-w", "-fno-toplevel-reorder")
	wantMost(t, 90, "moved", app, "200")

	running := exec.CommandContext(t.Context(), app, "60000")
	out := must(running.StdoutPipe())
	if err := running.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = running.Wait() }) // The context has killed it.
	must(bufio.NewReader(out).ReadString('\n'))
	wantMost(t, 90, "moved", "-p", strconv.Itoa(running.Process.Pid), "sleep", "1")
}

func TestJITInAMemfd(t *testing.T) {
	needAMD64(t)
	app := testenv.Compile(t, "app.c", prelude+`
		int main(void) {
			int fd = memfd_create("code", 0);
			write(fd, "\x48\xff\xcf\x75\xfb\xc3", 6); // dec rdi; jnz; ret
			void (*code)(long) = mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_SHARED, fd, 0);
			char path[64];
			sprintf(path, "/tmp/perf-%d.map", getpid());
			symlink(path, getenv("MAP_LINK"));
			FILE *map = fopen(path, "w");
			fprintf(map, "%p 6 managed\n", code), fclose(map);
			while (clock() < 200000) code(3000000);
		}`, "-w")
	link := filepath.Join(t.TempDir(), "map")
	t.Setenv("MAP_LINK", link)
	defer func() { _ = os.Remove(must(os.Readlink(link))) }()
	wantMost(t, 90, "managed", app)
}

func TestOverwrittenProgramNeverGetsTheNewNames(t *testing.T) {
	testenv.NeedHost(t)
	for _, id := range []string{"sha1", "none"} {
		flag := "-Wl,--build-id=" + id
		app := testenv.Compile(t, "app.c", prelude+"int main(void) { while (clock() < 100000) SPIN; }", flag)
		next := testenv.Compile(t, "next.c", `void never_ran(void) { asm(".skip 4096"); } int main(void) {}`, flag)
		path := filepath.Join(t.TempDir(), "perf.data")
		// The pause lets the recorder open the file, which is the only way to know one without an id.
		script := fmt.Sprintf("%s; sleep 0.3; cp %s %[1]s", app, next)
		testenv.Run(t, testenv.Sideband(t), "record", "--no-bpf-event", "-e", "cpu-clock:u", "-o", path, "sh", "-c", script)
		if stacks := stacksOf(t, path); len(stacks) < 20 || slices.Contains(stacks, "never_ran") {
			t.Errorf("build id %s: the stacks are %q", id, slices.Compact(stacks))
		}
	}
}

func TestForeignProcIsRefused(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	cmd := exec.Command(testenv.Tool(t, "unshare"), "--pid", "--fork", testenv.Sideband(t), "record", "-p", "1", "true")
	cmd.Dir = t.TempDir()
	if r := testenv.Try(t, cmd); r.Status == 0 || !strings.Contains(r.Stderr, "another PID namespace") {
		t.Errorf("status %d: %s", r.Status, r.Stderr)
	}
}

func TestPreciseSamplesGetStacksThatExisted(t *testing.T) {
	testenv.NeedHost(t)
	app := testenv.Compile(t, "app.c", `
		void leaf(void) {}
		void sibling(void) {}
		void hidden(void) {}
		void (*pointer)(void) = hidden;
		void mid(void) { leaf(); sibling(); pointer(); }
		int main(void) { mid(); }`)
	file := must(elf.Open(app))
	defer file.Close()
	const base = 0x10000000
	text := file.Section(".text")
	end := map[string]uint64{}
	for _, s := range must(file.Symbols()) {
		end[s.Name] = base + s.Value + s.Size - 1 - text.Addr + text.Offset
	}
	recording := synthetic.New(t).Add(synthetic.Map(1, 1, base, app))
	var want []string
	for _, c := range []struct{ sampled, chain, want string }{
		{"mid", "mid main", "main;mid"},
		{"mid", "leaf mid main", "main;mid"},           // across a call
		{"leaf", "mid main", "main;mid;leaf"},          // across a return
		{"leaf", "sibling mid main", "main;mid;leaf"},  // across both
		{"hidden", "sibling mid main", "main;;hidden"}, // with no sign of its caller
	} {
		var chain []uint64
		for name := range strings.FieldsSeq(c.chain) {
			chain = append(chain, end[name])
		}
		s := synthetic.Sample(1, uint64(2+len(want)), chain...)
		s.IP = end[c.sampled] - 1
		recording.Add(s)
		want = append(want, c.want)
	}
	if diff := cmp.Diff(want, stacksOf(t, recording.Write())); diff != "" {
		t.Error(diff)
	}
}
