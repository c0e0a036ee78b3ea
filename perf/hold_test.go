package perf

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func TestHeldCommandSeesWhatAPlainOneDoes(t *testing.T) {
	const script = `echo "$0" "$#" "$1" "${#2}"; pwd; env | sort; ulimit -n; ls /proc/$$/fd; grep '^Sig[BI]' /proc/self/status; echo extra >&3; exit 3`
	sh, dir := testenv.Tool(t, "sh"), t.TempDir()
	output := func(start func(*exec.Cmd) error) string {
		cmd := exec.Command(sh, "-c", script, "zero", "a b\n", strings.Repeat("x", 100_000), "")
		r, w, err := os.Pipe()
		ok(t, err)
		defer r.Close()
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "GODEBUG=inittrace=1", "EMPTY="}
		cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = w, w, []*os.File{w}
		ok(t, start(cmd))
		w.Close()
		text := must(io.ReadAll(r))
		if cmd.Wait() == nil || cmd.ProcessState.ExitCode() != 3 || cmd.Path != sh || len(cmd.ExtraFiles) != 1 {
			t.Errorf("%s: %v", cmd.Path, cmd.ProcessState)
		}
		return string(text)
	}
	want := output((*exec.Cmd).Start)
	if got := output(func(cmd *exec.Cmd) error { return must(Hold(cmd)).Release() }); got != want {
		t.Errorf("held:\n%s\nplain:\n%s", got, want)
	}
}

func TestReleaseKeepsThePid(t *testing.T) {
	var out strings.Builder
	cmd := exec.Command(testenv.Tool(t, "sh"), "-c", "echo $$")
	cmd.Stdout = &out
	held := must(Hold(cmd))
	ok(t, held.Release())
	ok(t, held.Abort())
	ok(t, cmd.Wait())
	if want := strconv.Itoa(held.PID()) + "\n"; out.String() != want {
		t.Errorf("pid %q, want %q", out.String(), want)
	}
	if user, system := held.Overhead(); user+system <= 0 || user > cmd.ProcessState.UserTime() || system > cmd.ProcessState.SystemTime() {
		t.Errorf("overhead %v and %v of %+v", user, system, cmd.ProcessState.SysUsage())
	}
	wantError(t, held.Release(), "not held")
}

func openDescriptors() []string {
	var names []string
	for _, entry := range must(os.ReadDir("/proc/self/fd")) {
		if name, _ := os.Readlink("/proc/self/fd/" + entry.Name()); strings.Contains(name, "socket") || strings.Contains(name, "perf_event") {
			names = append(names, entry.Name())
		}
	}
	return names
}

func TestFailedStartsLeaveNothing(t *testing.T) {
	before, dir := openDescriptors(), t.TempDir()
	marker, plain := filepath.Join(dir, "ran"), filepath.Join(dir, "plain")
	ok(t, os.WriteFile(plain, nil, 0o600))
	creator := func() *exec.Cmd { return exec.Command(testenv.Tool(t, "sh"), "-c", ": > "+marker) }
	start := func(cmd *exec.Cmd) error {
		_, err := Start(cmd, specs(faults()), Options{})
		return err
	}
	elsewhere := creator()
	elsewhere.Dir = filepath.Join(dir, "nonesuch")
	for name, c := range map[string]struct {
		cmd  *exec.Cmd
		do   func(*exec.Cmd) error
		want error
	}{
		"missing":        {exec.Command(marker + "x"), start, fs.ErrNotExist},
		"not on PATH":    {exec.Command("sideband-nonesuch"), start, exec.ErrNotFound},
		"not executable": {exec.Command(plain), start, fs.ErrPermission},
		"NUL":            {exec.Command(plain, "a\x00b"), start, unix.EINVAL},
		"no directory":   {elsewhere, start, fs.ErrNotExist},
		"aborted":        {creator(), func(cmd *exec.Cmd) error { return must(Hold(cmd)).Abort() }, nil},
		"bad event": {creator(), func(cmd *exec.Cmd) error {
			_, err := Start(cmd, specs(software("nonesuch", 9999)), Options{})
			return err
		}, errors.ErrUnsupported},
		"killed while held": {creator(), func(cmd *exec.Cmd) error {
			held := must(Hold(cmd))
			ok(t, cmd.Process.Kill())
			wantError(t, held.Release(), "ended before the exec")
			return nil
		}, nil},
	} {
		if err := c.do(c.cmd); !errors.Is(err, c.want) {
			t.Errorf("%s: error %v, want %v", name, err, c.want)
		}
		if c.cmd.Process != nil && c.cmd.ProcessState == nil {
			t.Errorf("%s: the process was not reaped", name)
		}
	}
	if _, err := os.Stat(marker); err == nil {
		t.Error("a command ran")
	}
	if after := openDescriptors(); !slices.Equal(after, before) {
		t.Errorf("descriptors %v, were %v", after, before)
	}
}

func BenchmarkStart(b *testing.B) {
	path := testenv.Tool(b, "true")
	for name, start := range map[string]func(*exec.Cmd) error{
		"plain": (*exec.Cmd).Start,
		"held":  func(cmd *exec.Cmd) error { return must(Hold(cmd)).Release() },
	} {
		b.Run(name, func(b *testing.B) {
			var spent float64
			for b.Loop() {
				cmd := exec.Command(path)
				ok(b, start(cmd))
				ok(b, cmd.Wait())
				spent += float64(cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime())
			}
			b.ReportMetric(spent/float64(b.N), "child-cpu-ns/op")
		})
	}
}

func TestHeldCommandInheritsDescriptors(t *testing.T) {
	const variable = "SIDEBAND_TEST_INHERITED"
	if os.Getenv(variable) != "" {
		cmd := exec.Command("sh", "-c", "echo three >&3; echo four >&4")
		ok(t, must(Hold(cmd)).Release())
		ok(t, cmd.Wait())
		return
	}
	out := must(os.Create(filepath.Join(t.TempDir(), "out")))
	defer out.Close()
	cmd := exec.Command(must(os.Executable()), "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.ExtraFiles = append(os.Environ(), variable+"=1"), []*os.File{out, out}
	result := testenv.Try(t, cmd)
	if got := string(must(os.ReadFile(out.Name()))); got != "three\nfour\n" {
		t.Errorf("the command wrote %q: %+v", got, result)
	}
}
