package trace_test

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// line is a line of --json.
type line struct {
	Type, Name, Comm, Error string
	Result                  *int64
	Duration                int64 `json:"duration_ns"`
	Args                    map[string]json.RawMessage
	Calls, Events, Errors   int
	P50                     int64 `json:"p50_ns"`
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func caller(t *testing.T) string { return testenv.Program(t, "internal/test/prog/caller") }

// trace returns what the command has written to its file.
func trace(t *testing.T, args ...string) string {
	t.Helper()
	testenv.NeedRoot(t)
	path := filepath.Join(t.TempDir(), "calls")
	got := testenv.Run(t, testenv.Sideband(t), append([]string{"trace", "-o", path}, args...)...)
	if strings.Contains(got.Stderr, "Using tracepoints") {
		t.Fatal(got.Stderr)
	}
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

func traceJSON(t *testing.T, args ...string) (lines []line) {
	t.Helper()
	for text := range strings.Lines(trace(t, append([]string{"--json"}, args...)...)) {
		var l line
		check(t, json.Unmarshal([]byte(text), &l))
		lines = append(lines, l)
	}
	return lines
}

// expect looks for patterns in which # is a number, and * any text within a line.
func expect(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		quoted := strings.NewReplacer("#", `\d+`, `\*`, ".*", " = ", " += ").Replace(regexp.QuoteMeta(pattern))
		if !regexp.MustCompile(quoted).MatchString(text) {
			t.Errorf("no line has %s", pattern)
		}
	}
	if t.Failed() {
		t.Log(text)
	}
}

func TestArgumentsLiveAndReplayed(t *testing.T) {
	testenv.NeedRoot(t)
	data := filepath.Join(t.TempDir(), "calls.data")
	live, recorded := t.TempDir(), t.TempDir()
	testenv.Run(t, testenv.Sideband(t), "trace", "record", "-o", data, caller(t), "known", recorded)
	for dir, text := range map[string]string{live: trace(t, caller(t), "known", live), recorded: trace(t, "-i", data)} {
		expect(t, text,
			`openat(dfd: CWD, filename: "`+dir+`", flags: RDONLY|*DIRECTORY) = #`,
			`openat(dfd: #<`+dir+`>, filename: "a\x1b[2J\n\xff", flags: WRONLY|CREAT|*CLOEXEC, mode: 0640) = #`,
			`write(fd: 40<`+dir+`/a\x1b[2J\n\xff>, buf: 0x*, count: 5) = 5`,
			`pathname: "absent", flag: REMOVEDIR) = -1 ENOENT (No such file or directory)`,
			`chdir(filename: <unreadable>) = -1 EFAULT`,
			`chdir(filename: "/untouched") = -1 ENOENT`,
			`nanosleep(rqtp: {"sec": 0, "nsec": 30000000})`,
			`socket(family: LOCAL, type: STREAM|CLOEXEC) = #`,
			`listen(fd: #<socket:`+dir+`/socket>, backlog: 7) = 0`,
			`caller/# execve(filename: "`+caller(t)+`", argv: ["*", "flood", "3", "two words"], envp: 0x*) = 0`,
			`(         ): caller/# exit_group() = ?`)
		if strings.Count(text, "getppid()") != 3 || strings.Contains(text, "\x1b") || !utf8.ValidString(text) {
			t.Error("the child's three calls are not there, or a control character is")
		}
	}
}

func TestPrintedPlusLostIsTheTrueNumber(t *testing.T) {
	calls := 200_000
	if testenv.InGuest() {
		calls = 5000
	}
	for mode, perCall := range map[string]int{"--bpf": 1, "--no-bpf": 2} {
		var printed, lost int
		for _, l := range traceJSON(t, mode, "-m", "1", "-e", "getppid", caller(t), "flood", strconv.Itoa(calls)) {
			lost += l.Calls + l.Events
			if l.Type == "call" {
				printed++
			}
		}
		// Without BPF, a call of which one half is lost may be printed in part, or not at all.
		exact := printed+lost == calls || perCall == 2 && printed <= calls && 2*printed+2*lost >= 2*calls
		if !exact || lost == 0 && !testenv.InGuest() {
			t.Errorf("%s: %d printed and %d lost, of %d", mode, printed, lost, calls)
		}
	}
}

func TestSummaries(t *testing.T) {
	cases := [][]string{{"-s"}, {"-S"}, {"-s", "--no-bpf"}}
	if testenv.InGuest() { // The kernel has a part only in the first.
		cases = cases[:1]
	}
	for _, flags := range cases {
		var got []string
		for _, l := range traceJSON(t, append(flags, "-e", "getppid,ch*ir", caller(t), "known", t.TempDir())...) {
			if l.Type == "summary" && l.P50 > 0 {
				got = append(got, fmt.Sprint(l.Comm, " ", l.Name, " ", l.Calls, " ", l.Errors))
			}
		}
		if want := "[caller chdir 2 2 caller getppid 3 0]"; fmt.Sprint(got) != want {
			t.Errorf("%v: got %v, want %v", flags, got, want)
		}
	}
}

func TestFilters(t *testing.T) {
	testenv.NeedHost(t)
	for _, mode := range []string{"--bpf", "--no-bpf"} {
		for flag, c := range map[string]struct {
			keeps func(line) bool
			has   string
		}{
			"--failure":           {func(l line) bool { return l.Error != "" }, "unlinkat"},
			"--duration=25":       {func(l line) bool { return l.Duration >= 25e6 }, "nanosleep"},
			"--event=!open*,dup3": {func(l line) bool { return l.Name != "openat" && l.Name != "dup3" }, "listen"},
		} {
			found := false
			for _, l := range traceJSON(t, mode, flag, caller(t), "known", t.TempDir()) {
				found = found || l.Name == c.has
				if !c.keeps(l) && l.Result != nil {
					t.Errorf("%s %s keeps %+v", mode, flag, l)
				}
			}
			if !found {
				t.Errorf("%s %s lacks %s", mode, flag, c.has)
			}
		}
	}
	expect(t, trace(t, "-e", "write", caller(t), "known", t.TempDir()), `write(fd: 40</*>`)
	if text := trace(t, "--no-inherit", "-e", "getppid", caller(t), "known", t.TempDir()); text != "" {
		t.Errorf("--no-inherit shows the child:\n%s", text)
	}
}

// server is a running process that makes a call whenever it is asked to.
type server struct {
	*exec.Cmd
	in  io.WriteCloser
	out io.Reader
}

func serve(t *testing.T, cmd *exec.Cmd) server {
	in, err := cmd.StdinPipe()
	check(t, err)
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() { _, _ = in.Close(), cmd.Wait() })
	_, err = out.Read([]byte{0})
	check(t, err)
	return server{cmd, in, out}
}

func (s server) ask(t *testing.T) {
	_, err := s.in.Write([]byte{0})
	check(t, err)
	_, err = s.out.Read([]byte{0})
	check(t, err)
}

// attach traces a server until it has shown a call, while another process makes calls too.
// It then calls end, and returns the whole trace.
func attach(t *testing.T, s server, end func(tracer *os.Process), args ...string) (text string) {
	stranger := serve(t, exec.Command(caller(t), "serve"))
	path := filepath.Join(t.TempDir(), "calls")
	cmd := exec.Command(testenv.Sideband(t), append([]string{"trace", "-o", path, "-e", "read,fchdir,getppid"}, args...)...)
	cmd.Stderr = os.Stderr
	check(t, cmd.Start())
	defer func() { _ = cmd.Process.Kill() }()
	read := func() string {
		written, _ := os.ReadFile(path)
		return string(written)
	}
	testenv.Eventually(t, "a traced call", func() bool {
		s.ask(t)
		stranger.ask(t)
		return strings.Contains(read(), "fchdir(") && strings.Contains(read(), "getppid()")
	})
	testenv.Eventually(t, "the server to wait", func() bool {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.Process.Pid))
		return strings.Contains(string(status), ") S ")
	})
	end(cmd.Process)
	check(t, cmd.Wait())
	if strings.Contains(read(), fmt.Sprintf("/%d ", stranger.Process.Pid)) != (args[0] == "-a") {
		t.Errorf("%v is wrong about another process:\n%s", args, read())
	}
	return read()
}

func interrupt(tracer *os.Process) { _ = tracer.Signal(os.Interrupt) }

func TestRunningProcess(t *testing.T) {
	testenv.NeedRoot(t)
	s := serve(t, exec.Command(caller(t), "serve"))
	pid := strconv.Itoa(s.Process.Pid)
	expect(t, attach(t, s, interrupt, "-p", pid),
		"caller/"+pid+" fchdir(fd: #</dev>) = 0", "read(fd: 0<pipe:[#]>, buf: 0x*, count: 1) = ?")
	expect(t, attach(t, s, func(*os.Process) { _ = s.in.Close() }, "-p", pid), "count: 1) = 0")
}

func TestOneThreadHasNoNamesOfFiles(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	s := serve(t, exec.Command(caller(t), "serve"))
	expect(t, attach(t, s, interrupt, "-t", strconv.Itoa(s.Process.Pid)), "fchdir(fd: #) = 0")
}

func TestCgroup(t *testing.T) {
	cgroup := testenv.NewCgroup(t)
	s := serve(t, cgroup.Enter(t, exec.Command(caller(t), "serve")))
	expect(t, attach(t, s, interrupt, "-G", cgroup.Path), fmt.Sprintf("caller/%d getppid()", s.Process.Pid))
}

func TestWholeMachine(t *testing.T) {
	testenv.NeedGuest(t)
	if text := attach(t, serve(t, exec.Command(caller(t), "serve")), interrupt, "-a"); strings.Contains(text, "sideband/") {
		t.Errorf("trace shows its own calls:\n%s", text)
	}
}

func TestStacks(t *testing.T) {
	testenv.NeedHost(t)
	for _, flags := range [][]string{{"--call-graph=fp"}, {"--call-graph=dwarf"}, {"--call-graph=fp", "--no-bpf"}} {
		expect(t, trace(t, append(flags, "-e", "listen", caller(t), "known", t.TempDir())...), "  main.known ("+caller(t)+")")
	}
}

func TestWithoutBPFItSaysSo(t *testing.T) {
	testenv.NeedHost(t)
	got := testenv.Try(t, testenv.AsUser(t, exec.Command(testenv.Sideband(t), "trace", "true")))
	expect(t, got.Stderr, "Using tracepoints, which show strings only as addresses")
	expect(t, trace(t, "--no-bpf", caller(t), "known", t.TempDir()), "chdir(filename: 0x8) = -1 EFAULT", "write(fd: 40, ")
}

func Test32BitCallsGetNoWrongNames(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	if runtime.GOARCH != "amd64" {
		t.Skip("the program is for x86")
	}
	app := testenv.Compile(t, "app.c", "int getpid(void); int main(void) { return !getpid(); }", "-m32")
	for _, mode := range []string{"--bpf", "--no-bpf"} {
		expect(t, trace(t, mode, "env", app), "ms): */# execve(*) = 0", "syscall32_20() = #", "syscall32_252() = ?")
	}
	got := testenv.Run(t, testenv.Sideband(t), "trace", "--no-bpf", "--call-graph=unwind", app)
	expect(t, got.Stderr, "do not tell 32-bit programs apart")
}

func TestTheCommandsStatusIsPassedOn(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	for program, want := range map[string]int{"false": 1, "/absent": 127} {
		if got := testenv.Try(t, exec.Command(testenv.Sideband(t), "trace", "-s", program)); got.Status != want {
			t.Errorf("%s: status %d: %s", program, got.Status, got.Stderr)
		}
	}
}

func TestWrongCommandLines(t *testing.T) {
	testenv.NeedHost(t)
	for args, want := range map[string]string{
		"":                   "say what to trace",
		"-e opne true":       `no system call is named "opne"`,
		"-e , true":          "names no system call",
		"--duration -1 true": "--duration takes",
		"-i x true":          "not both",
		"-i x -p 1":          "no effect with -i",
		"--sched true":       "--sched",
	} {
		got := testenv.Try(t, exec.Command(testenv.Sideband(t), strings.Fields("trace "+args)...))
		if got.Status == 0 || !strings.Contains(got.Stderr, want) {
			t.Errorf("%s: status %d: %s", args, got.Status, got.Stderr)
		}
	}
}

func TestAFailedWriteSaysThatTheCommandWasEnded(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.NeedHost(t)
	out, err := exec.Command(testenv.Sideband(t), "trace", "-o", "/dev/full", "sleep", "600").CombinedOutput()
	if err == nil || !strings.Contains(string(out), "no space left on device. sleep was sent SIGTERM") {
		t.Errorf("%v: %s", err, out)
	}
}
