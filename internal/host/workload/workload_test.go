package workload

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func start(t *testing.T, argv ...string) (*Workload, error) {
	t.Helper()
	w, err := Hold(argv, os.Stdout)
	if err != nil {
		return nil, err
	}
	t.Cleanup(w.Close)
	return w, w.Release()
}

func run(t *testing.T, argv ...string) Exit {
	t.Helper()
	w, err := start(t, argv...)
	if err != nil {
		t.Fatal(err)
	}
	<-w.Done()
	exit, _ := w.Exit()
	return exit
}

func script(t *testing.T, text string, mode os.FileMode) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "script")
	if err := os.WriteFile(path, []byte(text), mode); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestExit(t *testing.T) {
	if exit := run(t, "sh", "-c", "exit 3"); exit.Status != 3 || exit.Signal != 0 {
		t.Errorf("exit 3: %+v", exit)
	}
	if exit := run(t, "sh", "-c", "kill -KILL $$"); exit.Status != 137 || exit.Signal != syscall.SIGKILL {
		t.Errorf("killed: %+v", exit)
	}
	if exit := run(t, script(t, "exit $1\n", 0o700), "5"); exit.Status != 5 {
		t.Errorf("a script without #!: %+v", exit)
	}
}

func TestCannotRun(t *testing.T) {
	for name, want := range map[string]int{
		"no-such-command":                      127,
		script(t, "#!/no/such/shell\n", 0o700): 127,
		script(t, "#!/bin/sh\n", 0o600):        126,
		script(t, "\x00\x01", 0o700):           126,
	} {
		var failure *StartError
		if _, err := start(t, name); !errors.As(err, &failure) || failure.Status() != want {
			t.Errorf("%s: got %v, want status %d", name, err, want)
		}
	}
}

func TestClose(t *testing.T) {
	trace := filepath.Join(t.TempDir(), "ran")
	held, err := Hold([]string{"touch", trace}, os.Stdout)
	if err != nil {
		t.Fatal(err)
	}
	held.Close()
	if _, err := os.Stat(trace); err == nil || unix.Kill(held.PID(), 0) == nil {
		t.Error("a command that was never released ran, or is still there")
	}

	running, err := start(t, "sleep", "1000")
	if err != nil {
		t.Fatal(err)
	}
	if exit, ended := running.Exit(); ended {
		t.Fatalf("ended early: %+v", exit)
	}
	running.Close()
	<-running.Done()
	if exit, _ := running.Exit(); exit.Signal != syscall.SIGTERM {
		t.Errorf("got %+v, want SIGTERM", exit)
	}
}

func TestInheritsDescriptors(t *testing.T) {
	fd, err := unix.Open(script(t, "text", 0o600), unix.O_RDONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(fd)
	if exit := run(t, "grep", "-q", "text", fmt.Sprint("/proc/self/fd/", fd)); exit.Status != 0 {
		t.Errorf("descriptor %d did not reach the command", fd)
	}
}

func TestWaitLetsTheRuntimeSleep(t *testing.T) {
	w, err := start(t, "sleep", "1000")
	if err != nil {
		t.Fatal(err)
	}
	stacks := make([]byte, 1<<20)
	testenv.Eventually(t, "the wait to be parked in the poller", func() bool {
		goroutines := strings.Split(string(stacks[:runtime.Stack(stacks, true)]), "\n\n")
		return slices.ContainsFunc(goroutines, func(g string) bool {
			return strings.Contains(g, "[IO wait") && strings.Contains(g, "(*Workload).wait")
		})
	})
	w.Signal(unix.SIGKILL)
	<-w.Done()
}
