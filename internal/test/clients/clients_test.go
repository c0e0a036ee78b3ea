package clients

import (
	"bufio"
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// The workload says that it is there, and waits for a line if it has an argument. Then it works for 100 ms.
const source = `
#include <stdio.h>
#include <time.h>
volatile long sink;
__attribute__((noipa)) void inner(void) { for (int i = 0; i < 1000000; i++) sink++; }
__attribute__((noipa)) void outer(void) { while (clock() < CLOCKS_PER_SEC / 10) inner(); }
int main(int argc, char **argv) {
	puts("ready");
	fflush(stdout);
	if (argc > 1) getchar();
	outer();
	puts("done");
	fflush(stdout);
	if (argc > 1) getchar();
}`

// A desk is a folder with the link and the workload.
type desk struct {
	*testing.T
	dir string
}

func newDesk(t *testing.T) desk {
	testenv.NeedHost(t)
	d := desk{t, t.TempDir()}
	app := testenv.Compile(t, "app.c", source, "-g", "-O0", "-fno-omit-frame-pointer")
	d.must(os.Rename(app, filepath.Join(d.dir, "my app")))
	d.must(os.Symlink("my app", filepath.Join(d.dir, "app")))
	d.must(os.Symlink(testenv.Sideband(t), filepath.Join(d.dir, "perf")))
	return d
}

func (d desk) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d desk) command(line string) *exec.Cmd {
	cmd := exec.Command("sh", "-c", "exec "+line)
	cmd.Dir = d.dir
	cmd.Env = append(os.Environ(), "PATH="+d.dir+":"+os.Getenv("PATH"), "HOME="+d.dir, "PERF_CONFIG=/dev/null")
	return cmd
}

// run returns the standard output of a line that must succeed.
func (d desk) run(line string) string {
	d.Helper()
	r := testenv.Try(d.T, d.command(line))
	if r.Status != 0 {
		d.Fatalf("%s: status %d\n%s", line, r.Status, r.Stderr)
	}
	return r.Stdout
}

// Stack collapsers want a heading, then frames from the innermost out, then an empty line.
var (
	heading = regexp.MustCompile(`^\s*(\S.*?) +\d+(?:/\d+)? +(?:\[\d+\] +)?\d+\.\d+: +(?:\d+ +)?\S+: ?`)
	frame   = regexp.MustCompile(`^\t *[0-9a-f]+ (.+?)(?:\+0x[0-9a-f]+)? \(.*\)$`)
)

// expectStacks runs a script command, and checks that every line is understood and that the workload's stack is there.
func (d desk) expectStacks(line, command string) {
	d.Helper()
	var stack []string
	found := false
	for text := range strings.Lines(d.run(line)) {
		text = strings.TrimSuffix(text, "\n")
		switch {
		case strings.HasPrefix(text, "#"):
		case text == "":
			folded := strings.Join(stack, ";")
			found = found || strings.HasPrefix(folded, command+";") && strings.HasSuffix(folded, ";main;outer;inner")
			stack = nil
		case stack == nil && heading.MatchString(text):
			stack = heading.FindStringSubmatch(text)[1:]
		case stack != nil && frame.MatchString(text):
			stack = slices.Insert(stack, 1, frame.FindStringSubmatch(text)[1])
		default:
			d.Fatalf("%s: a collapser would not understand %q", line, text)
		}
	}
	if !found {
		d.Errorf("%s: no stack of %s ends in main;outer;inner", line, command)
	}
}

// startApp starts the workload, and returns its pid and a function that has it do its work.
func (d desk) startApp() (pid string, work func()) {
	app := d.command("app wait")
	in, err := app.StdinPipe()
	d.must(err)
	out, err := app.StdoutPipe()
	d.must(err)
	d.must(app.Start())
	d.Cleanup(func() {
		_ = app.Process.Kill()
		_ = app.Wait()
	})
	lines := bufio.NewScanner(out)
	lines.Scan()
	return strconv.Itoa(app.Process.Pid), func() {
		_, err := in.Write([]byte("\n"))
		d.must(err)
		lines.Scan()
	}
}

// startPerf starts a line, and returns its process and a function that waits for its end.
func (d desk) startPerf(line string) (*os.Process, func() syscall.WaitStatus) {
	var stderr bytes.Buffer
	perf := d.command(line)
	perf.Stderr = &stderr
	d.must(perf.Start())
	d.Cleanup(func() { _ = perf.Process.Kill() })
	return perf.Process, func() syscall.WaitStatus {
		_ = perf.Wait() // The caller looks at the status.
		d.Log(&stderr)
		return perf.ProcessState.Sys().(syscall.WaitStatus)
	}
}

func TestFlameGraph(t *testing.T) {
	d := newDesk(t)
	said := d.run(`perf record -F 999 -g -- "my app" 2>&1 >/dev/null`)
	closing := regexp.MustCompile(`(?m)^\[ perf record: Woken up [1-9]\d* times to write data \]\n` +
		`\[ perf record: Captured and wrote [\d.]+ MB perf\.data \(\d+ samples\) \]`)
	if !closing.MatchString(said) {
		t.Errorf("perf's closing lines are not in:\n%s", said)
	}
	for _, line := range []string{
		"perf script </dev/null",
		"perf script --header -i perf.data",
		"perf script -F comm,pid,tid,time,event,ip,sym,dso,trace -i perf.data",
		"perf script -F +pid -i perf.data",
	} {
		d.expectStacks(line, "my app")
	}
}

func TestCargoFlamegraph(t *testing.T) {
	d := newDesk(t)
	d.run("perf --help")
	d.run("perf record -F 997 --call-graph dwarf,64000 -g -o perf.data app")
	d.expectStacks("perf script --force -i perf.data", "app")
	d.expectStacks("perf script --force --no-inline -i perf.data", "app")

	// With --pid, a signal ends the recording. It accepts an end by SIGINT or SIGTERM, but no status such as 130.
	pid, work := d.startApp()
	perf, wait := d.startPerf("perf record -F 997 --call-graph dwarf,64000 -g -o pid.data -p " + pid)
	testenv.Eventually(t, "the recording", func() bool {
		_, err := os.Stat(filepath.Join(d.dir, "pid.data"))
		return err == nil
	})
	work()
	d.must(perf.Signal(syscall.SIGTERM))
	if status := wait(); status.Signal() != syscall.SIGTERM {
		t.Errorf("the status is %#x", status)
	}
	d.expectStacks("perf script --force -i pid.data", "app")
}

func TestHotspot(t *testing.T) {
	testenv.NeedRoot(t)
	d := newDesk(t)
	features := d.run("perf version --build-options") + d.run("perf record --help")
	for _, feature := range []string{"zstd: [ on  ]", "libtraceevent: [ on  ]", "--sample-cpu", "--switch-events"} {
		if !strings.Contains(features, feature) {
			t.Errorf("hotspot would not find %q", feature)
		}
	}
	d.run("perf record -o a.data --call-graph dwarf,8192 --event cycles --switch-events --event sched:sched_switch " +
		"--aio -z --sample-cpu --mmap-pages 16M app")
	d.expectStacks("perf script -i a.data", "app")

	// To record as root, it starts the program stopped, and steers perf through FIFOs.
	var fifos []*os.File
	for _, name := range []string{"control", "ack"} {
		d.must(syscall.Mkfifo(filepath.Join(d.dir, name), 0o600))
		fifo, err := os.OpenFile(filepath.Join(d.dir, name), os.O_RDWR, 0)
		d.must(err)
		defer fifo.Close()
		fifos = append(fifos, fifo)
	}
	pid, work := d.startApp()
	_, wait := d.startPerf("perf record -o b.data --call-graph dwarf --compression-level=3 -D -1 --pid " + pid +
		" --control fifo:control,ack")
	_, err := fifos[0].WriteString("enable\n")
	d.must(err)
	_, err = fifos[1].Read(make([]byte, 16))
	d.must(err)
	work()
	_, err = fifos[0].WriteString("stop\n")
	d.must(err)
	if status := wait(); status != 0 {
		t.Errorf("the status is %#x", status)
	}
	d.expectStacks("perf script -i b.data", "app")
}
