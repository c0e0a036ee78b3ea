package bpfcmd

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start runs cmd until the test ends, and returns its lines.
func start(t *testing.T, cmd *exec.Cmd) *bufio.Scanner {
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	lines := bufio.NewScanner(out)
	lines.Buffer(nil, 1<<26)
	return lines
}

// loadProgram returns the id of a program named subject, and a function that runs it.
func loadProgram(t *testing.T) (id string, run func(int)) {
	testenv.NeedRoot(t)
	cmd := exec.Command(testenv.Program(t, "internal/test/prog/bpfrun"), "-name", "subject")
	in, err := cmd.StdinPipe()
	check(t, err)
	lines := start(t, cmd)
	lines.Scan()
	return lines.Text(), func(n int) {
		_, err := fmt.Fprintln(in, n)
		check(t, err)
		lines.Scan()
	}
}

func TestListAndPipedTop(t *testing.T) {
	id, _ := loadProgram(t)
	for args, pattern := range map[string]string{
		"list":              `(?m)^ *` + id + `  raw_tracepoint +[0-9a-f]{16}  .* yes .* subject +.*bpfrun\(\d+\).* unknown$`,
		"list --json":       `"id":` + id + `,"name":"subject","type":"raw_tracepoint"`,
		"top -i 20ms -n 2":  `(?ms)(^ *ID +CPU%.*^ *` + id + ` +0.00 +0.0 +- [^\n]* subject +raw_tracepoint [^\n]*bpfrun\(.*){2}`,
		"top -i .02 -n1 -j": `"id":` + id + `,"name":"subject","type":"raw_tracepoint","new":false,"gone":false,"runs":0,`,
	} {
		out := testenv.Run(t, testenv.Sideband(t), strings.Fields("bpf "+args)...).Stdout
		if !regexp.MustCompile(pattern).MatchString(out) || strings.Contains(out, "\x1b") {
			t.Errorf("%s: no %s in\n%s", args, pattern, out)
		}
	}
}

func TestTopCountsEveryRun(t *testing.T) {
	id, run := loadProgram(t)
	lines := start(t, exec.Command(testenv.Sideband(t), "bpf", "top", "--json", "--interval", "50ms"))
	lines.Scan()
	run(5000)
	for total := 0; total != 5000; {
		var interval struct{ Programs []struct{ ID, Runs int } }
		if !lines.Scan() || total > 5000 {
			t.Fatalf("got %d runs, want 5000", total)
		}
		check(t, json.Unmarshal(lines.Bytes(), &interval))
		for _, p := range interval.Programs {
			if fmt.Sprint(p.ID) == id {
				total += p.Runs
			}
		}
	}
}

func openTerminal(t *testing.T) (outer, inner *os.File) {
	outer, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skipf("needs a terminal: %v", err)
	}
	check(t, unix.IoctlSetPointerInt(int(outer.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(outer.Fd()), unix.TIOCGPTN)
	check(t, err)
	inner, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	t.Cleanup(func() { _, _ = outer.Close(), inner.Close() })
	return outer, inner
}

// leaveScreen is what an xterm is sent to leave the alternate screen.
const leaveScreen = "\x1b[?1049l"

func TestTopRestoresTheTerminal(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.NeedHost(t)
	for _, ending := range []string{"q", "\x03", "\x1c", "SIGTERM"} {
		outer, inner := openTerminal(t)
		before, err := unix.IoctlGetTermios(int(inner.Fd()), unix.TCGETS)
		check(t, err)
		cmd := exec.Command(testenv.Sideband(t), "bpf", "top", "-i", "50ms")
		cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = inner, inner, inner, []string{"TERM=xterm"}
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
		check(t, cmd.Start())
		await := func(text string) {
			for seen, chunk := "", make([]byte, 4096); !strings.Contains(seen, text); {
				n, err := outer.Read(chunk)
				check(t, err)
				seen += string(chunk[:n])
			}
		}
		await("RUNS/s")
		_, err = outer.WriteString("m\f") // Ctrl-L draws everything again, not only the cells that change.
		check(t, err)
		await("by misses")
		if ending == "SIGTERM" {
			err = cmd.Process.Signal(syscall.SIGTERM)
		} else {
			_, err = outer.WriteString(ending)
		}
		check(t, err)
		await(leaveScreen)
		check(t, cmd.Wait())
		if after, err := unix.IoctlGetTermios(int(inner.Fd()), unix.TCGETS); err != nil || *after != *before {
			t.Errorf("after %q the modes are %+v, %v; want %+v", ending, after, err, before)
		}
	}
}

func TestRefusals(t *testing.T) {
	for args, want := range map[string]string{
		"top -i 0": "--interval takes", "top -i nan": "--interval takes", "top -n -1": "negative",
		"top -s size": "cannot sort by", "list all": "unexpected argument", "show": "expected list or top",
	} {
		r := testenv.Try(t, exec.Command(testenv.Sideband(t), strings.Fields("bpf "+args)...))
		if r.Status != 129 || !strings.Contains(r.Stderr, want) {
			t.Errorf("%s: got %+v, want %q", args, r, want)
		}
	}
}

func TestOrdinaryUser(t *testing.T) {
	for _, command := range []string{"list", "top"} {
		r := testenv.Try(t, testenv.AsUser(t, exec.Command(testenv.Sideband(t), "bpf", command)))
		if r.Status != 1 || r.Stdout != "" || !strings.Contains(r.Stderr, "run as root") {
			t.Errorf("%s: got %+v", command, r)
		}
	}
}
