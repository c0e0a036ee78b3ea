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
	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// watch runs top --stdio until it has printed a line that matches, and then interrupts it.
func watch(t *testing.T, pattern string, args ...string) string {
	t.Helper()
	out, _ := watchAfter(t, func(*os.Process) {}, pattern, args...)
	return out
}

// watchAfter is watch, and calls started once top has printed its first line.
func watchAfter(t *testing.T, started func(top *os.Process), pattern string, args ...string) (tables, notices string) {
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
	_ = cmd.Wait()
	if !found {
		t.Fatalf("top %q printed no %q:\n%s%s", args, pattern, &printed, &stderr)
	}
	return printed.String(), stderr.String()
}

func spin(t *testing.T) string {
	t.Helper()
	return start(t, "sh", "-c", "while :; do : </dev/null; done")
}

// start runs a program for the length of the test, and returns its pid.
func start(t *testing.T, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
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
	load := testenv.Program(t, "internal/test/prog/bpfload")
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

const calls = `volatile long sum;
__attribute__((noinline)) void callee(void) { for (;;) sum++; }
__attribute__((noinline)) void caller(void) { callee(); }
int main(void) { caller(); }
`

func TestStacksWithoutFramePointers(t *testing.T) {
	pid := start(t, testenv.Compile(t, "calls.c", calls, "-O1", "-fomit-frame-pointer"))
	watch(t, `\[\.\] caller$`, "-p", pid, "--call-graph", "unwind")
	if _, notices := watchAfter(t, func(*os.Process) {}, `\[\.\] callee$`, "-p", pid, "-g"); !strings.Contains(notices, "stacks are cut short") {
		t.Errorf("with frame pointers, top said %q", notices)
	}
}

// contained runs a copy of a program as app, in a /tmp of its own, and returns its pid.
func contained(t *testing.T, file string) string {
	t.Helper()
	testenv.NeedRoot(t)
	pid := start(t, testenv.Tool(t, "unshare"), "--mount", "sh", "-ec",
		`exec 3<"$0"; mount -t tmpfs none /tmp; cd /tmp; cat <&3 >app; chmod +x app; exec ./app`, file)
	testenv.Eventually(t, "its exec", func() bool {
		comm, _ := os.ReadFile("/proc/" + pid + "/comm")
		return string(comm) == "app\n"
	})
	return pid
}

func TestBinaryInAContainer(t *testing.T) {
	for _, id := range []string{"sha1", "none"} {
		program := testenv.Compile(t, "calls.c", calls, "-O1", "-Wl,--build-id="+id)
		watch(t, `app +\[\.\] callee$`, "-p", contained(t, program))
	}
}

func TestJITOfAnotherUserInAContainer(t *testing.T) {
	const jit = `#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
int main(void) {
	char path[64], *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
#ifdef __aarch64__
	memcpy(code, "\0\0\0\x14", 4);
#else
	memcpy(code, "\xeb\xfe", 2);
#endif
	sprintf(path, "/tmp/perf-%d.map", getpid());
	FILE *map = setuid(65534) ? 0 : fopen(path, "w");
	fprintf(map, "%lx 4 endless\n", (long)code), fclose(map);
	((void (*)(void))code)();
}
`
	watch(t, `\[\.\] endless$`, "-p", contained(t, testenv.Compile(t, "jit.c", jit)))
}

func TestFiltersAndHierarchy(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	pid := spin(t)
	out := watch(t, `^ {7,}[\d.]+% +[1-9]\d* +\[k\]`, "-p", pid, "-H", "-n", "--no-merge", "--comms", "sh", "--dsos", "[kernel.kallsyms]")
	if !strings.Contains(out, "Shared Object / Symbol") || !strings.Contains(out, "counts decay") || strings.Contains(out, "[.]") {
		t.Errorf("got:\n%s", out)
	}
	for _, filter := range []string{"--comms", "--symbols"} {
		if out := watch(t, `, ([4-9]\d|\d{3,}) in all`, "-p", pid, filter, "no-such-name"); strings.Contains(out, "%  ") {
			t.Errorf("%s keeps rows:\n%s", filter, out)
		}
	}
}
