package workload

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/gate"
)

// cloned holds a command, and returns a function that reads all of its output.
func cloned(t *testing.T, signals gate.Signals, path string, args ...string) (*clone, func() string) {
	t.Helper()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	cmd := &exec.Cmd{Path: path, Args: append([]string{path}, args...), Env: append(os.Environ(), "WORD=given")}
	c := holdClone(cmd, [...]*os.File{os.Stdin, w, os.Stderr}, signals)
	if c == nil {
		t.Fatal("the command was left to a gate")
	}
	t.Cleanup(func() { _, _, _ = c.Abort(), cmd.Wait(), r.Close() })
	return c, func() string {
		out, _ := io.ReadAll(r)
		return string(out)
	}
}

func TestACloneStartsWithItsSignals(t *testing.T) {
	signals := gate.Signals{Ignored: 1 << (unix.SIGPIPE - 1), Blocked: 1 << (unix.SIGUSR1 - 1)}
	c, output := cloned(t, signals, "/bin/cat", "/proc/self/status")
	if err := c.Release(); err != nil {
		t.Fatal(err)
	}
	want := fmt.Sprintf("SigBlk:\t%016x\nSigIgn:\t%016x\nSigCgt:\t%016x\n", signals.Blocked, signals.Ignored, 0)
	if got := output(); !strings.Contains(got, want) {
		t.Errorf("want\n%sin\n%s", want, got)
	}
}

func TestACloneStartsAsAnyCommandDoes(t *testing.T) {
	const script = "echo $WORD; ulimit -Sn; ls /proc/self/fd"
	if os.Getenv("LOW_LIMIT") == "" { // Only then does Go raise the limit.
		again := exec.Command("sh", "-c", `ulimit -Sn 99; LOW_LIMIT=1 exec "$0" -test.run="$1"`, os.Args[0], t.Name())
		if out, err := again.CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, out)
		}
		return
	}
	want, err := exec.Command("sh", "-c", "WORD=given;"+script).Output()
	c, output := cloned(t, gate.Signals{}, "/bin/sh", "-c", script)
	if err := errors.Join(err, c.Release()); err != nil {
		t.Fatal(err)
	}
	if got := output(); got != string(want) || !strings.HasPrefix(got, "given\n99\n") {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAHeldCloneKeepsNoPipeOpen(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	cloned(t, gate.Signals{}, "/bin/true")
	w.Close()
	if _, err := r.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("got %v, want the end", err)
	}
}

func TestACloneThatIsNotReleasedRunsNothing(t *testing.T) {
	for name, end := range map[string]func(*clone) error{
		"aborted":         (*clone).Abort,
		"its parent gone": func(c *clone) error { return c.socket.Close() },
		"interrupted":     func(c *clone) error { return c.cmd.Process.Signal(unix.SIGINT) },
	} {
		c, output := cloned(t, gate.Signals{}, "/bin/echo", "ran")
		if err := end(c); err != nil {
			t.Fatal(err)
		}
		if got := output(); got != "" || c.Release() == nil {
			t.Errorf("%s: it printed %q, or could still be released", name, got)
		}
		if name == "interrupted" && interruptedStart(c.cmd) == nil {
			t.Errorf("it ended with %v", c.cmd.ProcessState)
		}
	}
}

func TestACloneReportsAFailedExec(t *testing.T) {
	c, _ := cloned(t, gate.Signals{}, t.TempDir()+"/missing")
	if err := c.Release(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
	if err := syscall.Kill(c.PID(), 0); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("the process is left: %v", err)
	}
}

// A clone that kept another's socket would stall that one's Release until its own.
func TestClonesHeldAtOnceKeepOnlyTheirOwnSockets(t *testing.T) {
	sockets := func(pid int) (n int) {
		for fd := range maxDescriptors {
			if link, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", pid, fd)); strings.HasPrefix(link, "socket:") {
				n++
			}
		}
		return n
	}
	inherited := sockets(os.Getpid())
	for range 40 {
		var clones [8]*clone
		var group sync.WaitGroup
		for i := range clones {
			group.Go(func() {
				cmd := &exec.Cmd{Path: "/bin/true", Args: []string{"true"}}
				clones[i] = holdClone(cmd, [...]*os.File{os.Stdin, os.Stdout, os.Stderr}, gate.Signals{})
			})
		}
		group.Wait()
		for _, c := range clones {
			// A child closes its descriptors in its own time.
			for limit := time.Now().Add(10 * time.Second); !t.Failed() && sockets(c.PID()) > inherited+1; time.Sleep(time.Millisecond) {
				if time.Now().After(limit) {
					t.Errorf("a clone has %d sockets, want %d", sockets(c.PID()), inherited+1)
				}
			}
		}
		for _, c := range clones {
			_ = c.Abort()
		}
	}
}
