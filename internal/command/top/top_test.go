package top_test

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/testenv"
)

// watch runs top --stdio until it has printed a line that matches, and then interrupts it.
func watch(t *testing.T, pattern string, args ...string) string {
	t.Helper()
	return watchAfter(t, func(*os.Process) {}, pattern, args...)
}

// watchAfter is watch, and calls started once top has printed its first line.
func watchAfter(t *testing.T, started func(top *os.Process), pattern string, args ...string) string {
	t.Helper()
	cmd := exec.Command(testenv.Sideband(t), append([]string{"top", "--stdio", "-e", "cpu-clock", "-F", "200", "-d", "0.2"}, args...)...)
	var printed, stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	const enough = 2000 // lines
	wanted, lines, found := regexp.MustCompile(pattern), bufio.NewScanner(out), false
	for n := 0; !found && n < enough && lines.Scan(); n++ {
		printed.WriteString(lines.Text() + "\n")
		found = wanted.MatchString(lines.Text())
		if n == 0 {
			started(cmd.Process)
		}
	}
	_ = cmd.Process.Signal(syscall.SIGTERM) // it may have ended
	if _ = cmd.Wait(); !found {
		t.Fatalf("top %q printed no %q:\n%s%s", args, pattern, &printed, &stderr)
	}
	return printed.String()
}

func spin(t *testing.T) string {
	t.Helper()
	cmd := exec.Command("sh", "-c", "while :; do : </dev/null; done")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return strconv.Itoa(cmd.Process.Pid)
}

func TestWholeCPUs(t *testing.T) {
	testenv.NeedGuest(t)
	pid := spin(t)
	watch(t, `% +`+pid+`:sh`, "-s", "pid", "--no-bpf-event")
	if out := watch(t, `% +000`, "-C", "0", "-s", "cpu", "--no-bpf-event"); strings.Contains(out, "%  001") {
		t.Errorf("-C 0 shows another CPU:\n%s", out)
	}
}

func TestHiddenModes(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	pid := spin(t)
	if out := watch(t, `\[\.\]`, "-K", "-p", pid); strings.Contains(out, "[k]") {
		t.Errorf("-K shows the kernel:\n%s", out)
	}
	if out := watch(t, `\[k\]`, "-U", "-t", pid); strings.Contains(out, "[.]") {
		t.Errorf("-U shows user space:\n%s", out)
	}
}

func TestOwnLoss(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	// One such sample all but fills the ring.
	watch(t, `lost (at least )?[1-9].*raise -m`, "-p", spin(t), "-m", "1", "-F", "20000", "--call-graph", "dwarf,3072")
}

func TestMissedPrograms(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	load := testenv.Program(t, "internal/testprog/bpfload")
	watcher, err := bpf.Watch(bpf.WatchOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer watcher.Close()
	want := `; BPF programs missed: \d{3}`
	if watcher.Method() == bpf.MethodFentry {
		want = `; lost 0$` // the kernel copies them while top is stopped
	}
	watchAfter(t, func(top *os.Process) {
		stopped := top.Signal(syscall.SIGSTOP)
		r := testenv.Try(t, exec.Command(load, "-plain", "-n", "200"))
		if err := errors.Join(stopped, top.Signal(syscall.SIGCONT)); err != nil || r.Status != 0 {
			t.Error(err, r.Stderr)
		}
	}, want, "-p", spin(t))
}
