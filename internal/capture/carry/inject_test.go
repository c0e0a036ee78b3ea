package carry_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/test/testenv"
)

const spinner = `#include <time.h>
volatile long sink;
__attribute__((noinline)) void spinning(void) { for (int i = 0; i < 1000000; i++) sink++; }
__attribute__((noinline)) void waiting(void) { while (clock() < CLOCKS_PER_SEC / 6) spinning(); }
int main(void) { waiting(); return 0; }`

// perfDesk has no cache of binaries, and a program that leaves no copy in one.
func perfDesk(t *testing.T, flags ...string) (d *desk, perf, app string) {
	perf, d = testenv.Tool(t, "perf"), newDesk(t)
	d.env = append(d.env, "HOME="+d.dir, "PERF_BUILDID_DIR=")
	app = testenv.Compile(t, "spinner.c", spinner, append([]string{"-O1", "-g", "-Wl,--build-id"}, flags...)...)
	return d, perf, app
}

func idOf(t *testing.T, path string) string {
	id, err := object.BuildID(path)
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("%x", id)
}

func TestInjectedRecordingReadsAnywhere(t *testing.T) {
	testenv.NeedRoot(t)
	d, perf, app := perfDesk(t)
	id := idOf(t, app)
	d.run(perf, "record", "-N", "-B", "-F", "999", "-e", "cpu-clock", "--call-graph", "dwarf", "-o", "bare.data", app)
	want := d.report("-i", "bare.data", "--no-inline").Stdout
	d.expect(want, "spinning", "waiting", "_start")
	for _, flag := range []string{"-b", "--buildid-all", "-B", "--mmap2-buildid-all"} {
		d.expect(d.run(built.path, "inject", flag, "-i", "bare.data", "-o", "perf.data").Stderr, "!"+app)
		if got := d.elsewhere("--no-inline").Stdout; got != want {
			t.Errorf("after inject %s:\n%.2000s\nbefore:\n%.2000s", flag, got, want)
		}
		d.expect(d.run(perf, "buildid-list", "-i", "perf.data").Stdout, id+" "+app)
		mappings := d.run(perf, "script", "-i", "perf.data", "--show-mmap-events", "-G").Stdout
		if inMapping := strings.Contains(mappings, "<"+id+">"); inMapping != (flag == "-B" || strings.Contains(flag, "mmap2")) {
			t.Errorf("after inject %s, a mapping has the id: %v", flag, inMapping)
		}
	}
	d.run(built.path, "inject", "-i", "bare.data", "-o", "perf.data")
	d.expect(d.elsewhere().Stdout, "!spinning")

	// Another program at the path gives no names.
	d.must(os.Rename(testenv.Compile(t, "other.c", spinner, "-O0"), app))
	d.expect(d.run(built.path, "inject", "-b", "-i", "bare.data", "-o", "perf.data").Stderr, "no symbols to save", app)
	d.expect(d.elsewhere().Stdout, "!spinning")
}

func TestInjectInAPipe(t *testing.T) {
	d, perf, app := perfDesk(t, "-Wl,--build-id=none")
	const line = `"$1" record -e cpu-clock -o - "$2" | "$0" inject -b | tee stream | "$0" report -i - --symfs /none`
	d.expect(firstRow(d.run("sh", "-c", line, built.path, perf, app).Stdout), "spinning")
	d.expect(firstRow(d.run("sh", "-c", `"$0" report -i - --stdio <stream`, perf).Stdout), "spinning")
	d.must(os.WriteFile(d.path("kept"), []byte("kept"), 0o600))
	result := testenv.Try(t, d.command("sh", "-c", `echo nonsense | "$0" inject -b -o kept`, built.path))
	if text, _ := os.ReadFile(d.path("kept")); result.Status != 1 || string(text) != "kept" {
		t.Errorf("bad input gives %+v, and leaves %q", result, text)
	}
	d.must(os.Rename(d.path("stream"), d.path("kept.old")))
	d.expect(testenv.Try(t, d.command(built.path, "inject", "-i", "kept.old", "-o", "kept")).Stderr, "which is the input")
}

func TestInjectJIT(t *testing.T) {
	d, node := nodeDesk(t)
	perf := testenv.Tool(t, "perf")
	d.run(perf, "record", "-N", "-k", "mono", "-e", "cpu-clock:u", "-o", "bare.data", node, "--perf-prof", "hot.js")
	want := d.report("-i", "bare.data").Stdout
	d.run(built.path, "inject", "-j", "-i", "bare.data", "-o", "perf.data")
	d.expect(firstRow(d.run(perf, "report", "--stdio").Stdout), "jitted-", "hotLoop")
	files, _ := filepath.Glob(d.path("jit*"))
	for _, file := range files {
		d.must(os.Remove(file))
	}
	if got := d.elsewhere().Stdout; got != want {
		t.Errorf("after inject:\n%.2000s\nbefore:\n%.2000s", got, want)
	}
}

func TestArchiveGivesCodeElsewhere(t *testing.T) {
	d, perf, app := perfDesk(t)
	d.run(perf, "record", "-N", "-e", "cpu-clock:u", "-o", "perf.data", app)
	d.run(built.path, "archive")
	d.must(os.Remove(app))
	d.expect(d.report().Stdout, "!spinning")
	d.run("sh", "-c", "mkdir .debug && tar xf perf.data.tar.* -C .debug")
	d.expect(firstRow(d.run(perf, "report", "--stdio").Stdout), "spinning")
	d.must(os.Rename(d.path(".debug"), d.path("cache")))
	d.expect(d.run(built.path, "--buildid-dir", "cache", "annotate", "--stdio", "spinning").Stdout, "sink++")
}

func TestBuildIDCache(t *testing.T) {
	d, perf, app := perfDesk(t)
	row := idOf(t, app) + " " + app + "\n"
	cache := func(args ...string) string {
		return d.run(built.path, append([]string{"--buildid-dir=cache", "buildid-cache"}, args...)...).Stdout
	}
	d.record(app)
	d.expect(cache("-M", "perf.data"), row)
	for _, removal := range [][]string{{"-r", app}, {"-p", app}, {"-P"}} {
		cache("-a", app)
		d.expect(cache("-M", "perf.data"), "!"+row)
		if ours, perfs := cache("-l"), d.run(perf, "--buildid-dir", "cache", "buildid-cache", "-l").Stdout; ours != row || perfs != row {
			t.Errorf("we list %q, and perf %q", ours, perfs)
		}
		cache(removal...)
		d.expect(cache("-l"), "!"+row)
	}
	d.run(perf, "--buildid-dir", d.path("cache"), "buildid-cache", "-a", app)
	d.expect(cache("-l"), row)
	cache("-P")
	d.run(built.path, append([]string{"--buildid-dir", "cache"}, recordArgs(app)...)...)
	d.expect(cache("-l"), row)
	d.expect(testenv.Try(t, d.command(built.path, "buildid-cache", "-a", "perf.data")).Stderr, "cannot add perf.data")
}
