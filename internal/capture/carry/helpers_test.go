package carry_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perfdata"
)

// burner spends its time in LEAF, called by outer, and in the kernel.
const burner = `
#include <time.h>
#include <unistd.h>
volatile long sink;
__attribute__((noinline)) static void LEAF(void) { for (int i = 0; i < 200000; i++) sink += i; }
__attribute__((noinline)) static void outer(void) { LEAF(); for (int i = 0; i < 200; i++) getppid(); }
int main(int n, char **v) { while (n > 1 || clock() < CLOCKS_PER_SEC / 8) outer(); return 0; }`

func compile(t *testing.T, leaf string, flags ...string) string {
	t.Helper()
	return testenv.Compile(t, "app.c", burner, append([]string{"-O0", "-DLEAF=" + leaf}, flags...)...)
}

var built struct {
	sync.Once
	path string
}

// A desk is a folder in which commands run, and their home.
type desk struct {
	*testing.T
	dir string
	env []string
}

func newDesk(t *testing.T) *desk {
	built.Do(func() { built.path = testenv.Sideband(t) })
	dir := t.TempDir()
	return &desk{t, dir, []string{"HOME=" + dir, "PERF_CONFIG=/dev/null", "DEBUGINFOD_URLS=", "XDG_CACHE_HOME="}}
}

func (d *desk) path(name string) string { return filepath.Join(d.dir, name) }

func (d *desk) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d *desk) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = d.dir, append(os.Environ(), d.env...)
	return cmd
}

func (d *desk) run(program string, args ...string) testenv.Result {
	d.Helper()
	result := testenv.Try(d.T, d.command(program, args...))
	if result.Status != 0 {
		d.Fatalf("%s %q: status %d\n%s", program, args, result.Status, result.Stderr)
	}
	return result
}

func recordArgs(args ...string) []string {
	return append([]string{"record", "-e", "cpu-clock", "--no-bpf-event", "-o", "perf.data"}, args...)
}

func (d *desk) record(args ...string) testenv.Result {
	d.Helper()
	return d.run(built.path, recordArgs(args...)...)
}

func (d *desk) report(args ...string) testenv.Result {
	d.Helper()
	return d.run(built.path, append([]string{"report", "-i", "perf.data"}, args...)...)
}

// elsewhere reports with no file of this machine's.
func (d *desk) elsewhere(args ...string) testenv.Result {
	d.Helper()
	return d.report(append(args, "--symfs", d.TempDir())...)
}

// carried returns the names that the recording carries so far.
func (d *desk) carried() map[string]perfdata.SymbolSource {
	names := map[string]perfdata.SymbolSource{}
	if r, err := perfdata.Open(d.path("perf.data")); err == nil {
		defer r.Close()
		notes, _ := r.AllSymbols()
		for _, note := range notes {
			for _, s := range note.List {
				names[s.Name] = note.Source
			}
		}
	}
	return names
}

// expect checks that text has each part, or lacks it if it starts with "!".
func (d *desk) expect(text string, parts ...string) {
	d.Helper()
	for _, part := range parts {
		if bare, absent := strings.CutPrefix(part, "!"); strings.Contains(text, bare) == absent {
			d.Errorf("want %q in:\n%.3000s", part, text)
		}
	}
}

// contained returns a command line that runs a script with process ids and a /tmp of its
// own, into which the file has been copied as app.
func contained(t *testing.T, file, script string) []string {
	testenv.NeedRoot(t)
	testenv.NeedHost(t)
	return []string{testenv.Tool(t, "unshare"), "--mount", "--pid", "--fork", "sh", "-ec",
		`exec 3<"$0"; mount -t tmpfs none /tmp; cd /tmp; cat <&3 >app; chmod +x app; ` + script, file}
}
