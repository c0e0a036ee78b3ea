// Package machines runs whole commands on simulated machines. The test binary runs itself as sideband.
package machines

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/command"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/internal/test/simulated"
	"github.com/sideband-perf/sideband/internal/test/testenv"
)

const machineVariable = "SIDEBAND_SIMULATED_MACHINE"

func TestMain(m *testing.M) {
	description := os.Getenv(machineVariable)
	if description == "" {
		os.Exit(m.Run())
	}
	var machine simulated.Machine
	if err := json.Unmarshal([]byte(description), &machine); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	sys.Machine = simulated.NewKernel(&machine)
	os.Exit(cli.Run(command.New("sideband"), os.Args[1:]))
}

// A bed is a simulated machine with no tables and no perf, until a test gives it some.
type bed struct {
	*simulated.Machine
	t     *testing.T
	dir   string
	env   []string
	sysfs string
}

func boot(t *testing.T, m *simulated.Machine) *bed {
	t.Helper()
	testenv.NeedHost(t) // the real kernel has no part in these tests
	b := &bed{Machine: m, t: t, dir: t.TempDir()}
	b.sysfs = filepath.Join(b.dir, "sys")
	must(t, m.WriteSysfs(b.sysfs))
	m.Log = filepath.Join(b.dir, "opened")
	b.env = []string{
		"SYSFS_PATH=" + b.sysfs, "PERF_CPUID=" + m.CPUID, "HOME=" + b.dir, "XDG_DATA_DIRS=" + b.dir,
		"PERF_CONFIG=/dev/null", "PATH=" + b.dir, "SIDEBAND_EVENT_TABLES=",
	}
	return b
}

// enter makes this process itself run on the machine, for tests of the library.
func (b *bed) enter() {
	for _, setting := range b.env {
		name, value, _ := strings.Cut(setting, "=")
		b.t.Setenv(name, value)
	}
	sys.Machine = simulated.NewKernel(b.Machine)
	b.t.Cleanup(func() { sys.Machine = sys.Kernel{} })
}

func (b *bed) useTables(path string) { b.env = append(b.env, "SIDEBAND_EVENT_TABLES="+path) }

func (b *bed) write(name, text string) string {
	path := filepath.Join(b.dir, name)
	must(b.t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(b.t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

// command takes the arguments as one text, in which spaces part them.
func (b *bed) command(line string) *exec.Cmd {
	self, err := os.Executable()
	must(b.t, err)
	description, err := json.Marshal(b.Machine)
	must(b.t, err)
	must(b.t, os.RemoveAll(b.Log))
	cmd := exec.Command(self, strings.Fields(line)...)
	cmd.Env = append(b.env[:len(b.env):len(b.env)], machineVariable+"="+string(description))
	cmd.Dir = b.dir
	cmd.SysProcAttr = &unix.SysProcAttr{Setsid: true}
	return cmd
}

// run runs a command that must succeed, and returns all that it printed, with each run of spaces as one.
func (b *bed) run(line string) string {
	b.t.Helper()
	result := testenv.Try(b.t, b.command(line))
	if result.Status != 0 {
		b.t.Fatalf("%s: status %d\n%s", line, result.Status, result.Stderr)
	}
	var out strings.Builder
	for text := range strings.Lines(result.Stdout + result.Stderr) {
		out.WriteString(strings.Join(strings.Fields(text), " ") + "\n")
	}
	return out.String()
}

// expect runs a command, whose output must have the texts in this order. One that starts with ! must be absent.
func (b *bed) expect(line string, texts ...string) {
	b.t.Helper()
	out := b.run(line)
	rest := out
	for _, text := range texts {
		var found bool
		if absent, ok := strings.CutPrefix(text, "!"); ok {
			found = !strings.Contains(out, absent)
		} else {
			_, rest, found = strings.Cut(rest, text)
		}
		if !found {
			b.t.Errorf("%s: want %q in\n%s", line, text, out)
			return
		}
	}
}

func (b *bed) refuses(line, text string) {
	b.t.Helper()
	if result := testenv.Try(b.t, b.command(line)); result.Status == 0 || !strings.Contains(result.Stderr, text) {
		b.t.Errorf("%s: status %d, want a failure with %q\n%s", line, result.Status, text, result.Stderr)
	}
}

// opened returns the descriptors that the last command opened.
func (b *bed) opened() (all []simulated.Opened) {
	text, err := os.ReadFile(b.Log)
	must(b.t, err)
	for line := range bytes.Lines(text) {
		var opened simulated.Opened
		must(b.t, json.Unmarshal(line, &opened))
		all = append(all, opened)
	}
	return all
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shares are the counts of Intel's top-down events on a unit: 10% retiring, 15% bad speculation, 20% front end and 55%
// back end, of which 40 points are memory.
func shares(unit string) map[string]uint64 {
	counts := map[string]uint64{unit + "/0x400": 10000}
	for i, count := range []uint64{1000, 1500, 2000, 5500, 300, 1400, 1200, 4000} {
		counts[fmt.Sprintf("%s/%#x", unit, 0x8000+i<<8)] = count
	}
	return counts
}
