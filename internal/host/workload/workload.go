// Package workload runs the command that is being measured.
package workload

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/perf"
)

// Workload is a command that is held before its exec, running, or ended.
type Workload struct {
	cmd      *exec.Cmd
	held     held
	released bool
	done     chan struct{}
	exit     Exit // set before done is closed
}

// held is a command that waits before its exec: a [perf.Held], or a [clone].
type held interface {
	PID() int
	Release() error
	Overhead() (user, system time.Duration)
	Abort() error
}

// Exit says how a command ended.
type Exit struct {
	Status       int            // as a shell gives it: 128 plus the signal, if one killed it
	Signal       syscall.Signal // 0 if it exited by itself
	User, System time.Duration  // of the command, and the children that it waited for
	MaxRSS       uint64         // peak resident bytes; the kernel starts it at this process's own peak
	At           time.Time
}

// StartError reports a command that could not be run.
type StartError struct {
	Name   string
	Err    error
	Signal syscall.Signal // the interrupt that came before its exec, or 0
}

func (e *StartError) Error() string { return fmt.Sprintf("cannot run %s: %v", e.Name, e.Err) }

func (e *StartError) Unwrap() error { return e.Err }

// Status returns a shell's exit status for the failure: that of the interrupt, 127 if there is
// no such command, or else 126.
func (e *StartError) Status() int {
	if e.Signal != 0 {
		return 128 + int(e.Signal)
	}
	if errors.Is(e.Err, exec.ErrNotFound) || errors.Is(e.Err, fs.ErrNotExist) {
		return 127
	}
	return 126
}

func startError(name string, err error) error {
	for errors.Unwrap(err) != nil { // the wrappers only repeat the name
		err = errors.Unwrap(err)
	}
	return &StartError{Name: name, Err: err}
}

// interruptedStart returns the error for a held command that an interrupt has ended, or else nil.
func interruptedStart(cmd *exec.Cmd) error {
	if cmd.ProcessState == nil {
		return nil
	}
	status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus)
	switch signal := status.Signal(); signal {
	case unix.SIGINT, unix.SIGTERM, unix.SIGHUP:
		return &StartError{Name: cmd.Args[0], Err: errors.New("interrupted before it started"), Signal: signal}
	}
	return nil
}

// Interrupted returns the [*StartError] of a held command that an interrupt has ended, or else nil.
// Call it when events could not be opened on the command, which it drops.
func (w *Workload) Interrupted() error {
	if w == nil || w.released {
		return nil
	}
	w.Close()
	return interruptedStart(w.cmd)
}

// Command is a command to run. What it leaves nil or empty is as in this process.
type Command struct {
	Args                  []string // the program, which is looked up in this process's PATH, and its arguments
	Stdin, Stdout, Stderr *os.File
	Env                   []string
}

// Hold is [Command.Hold] for a command that differs from this process only in its standard output.
func Hold(argv []string, stdout *os.File) (*Workload, error) {
	return Command{Args: argv, Stdout: stdout}.Hold()
}

// Hold gives the command its pid, and stops it short of its exec. Call Close when done with it.
func (c Command) Hold() (*Workload, error) {
	argv := c.Args
	if len(argv) == 0 {
		return nil, errors.New("no command to run")
	}
	path, err := exec.LookPath(argv[0])
	if err != nil && !errors.Is(err, exec.ErrDot) { // a shell honours "." in PATH
		return nil, startError(argv[0], err)
	}
	stdio := [...]*os.File{cmp.Or(c.Stdin, os.Stdin), cmp.Or(c.Stdout, os.Stdout), cmp.Or(c.Stderr, os.Stderr)}
	cmd := &exec.Cmd{Path: path, Args: argv, Env: c.Env, Stdin: stdio[0], Stdout: stdio[1], Stderr: stdio[2]}
	if isBareScript(path) {
		cmd.Path = "/bin/sh"
		cmd.Args = append([]string{"sh", path}, argv[1:]...)
	}
	if signals, known := inheritedSignals(); known {
		if held := holdClone(cmd, stdio, signals); held != nil {
			return &Workload{cmd: cmd, held: held, done: make(chan struct{})}, nil
		}
		cmd.Env = append(cmd.Environ(), signals.Variable())
	}
	held, err := perf.Hold(cmd)
	if err != nil {
		return nil, cmp.Or(interruptedStart(cmd), err)
	}
	return &Workload{cmd: cmd, held: held, done: make(chan struct{})}, nil
}

// isBareScript reports whether a file is text without "#!", which execvp hands to the shell.
func isBareScript(path string) bool {
	start := head(path)
	return start != nil && !bytes.HasPrefix(start, []byte("#!")) && !bytes.Contains(start, []byte{0})
}

// head returns the first bytes of a file, or nil if it cannot be read.
func head(path string) []byte {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, 128))
	if err != nil {
		return nil
	}
	return start
}

// PID returns the command's process id.
func (w *Workload) PID() int { return w.held.PID() }

// Target returns the command as a target, to be opened with OnExec before Release.
func (w *Workload) Target() perf.Target { return perf.Target{Threads: perf.NewThreads(w.PID())} }

// Release executes the command. If it cannot be run, the error is a [*StartError].
func (w *Workload) Release() error {
	if err := w.held.Release(); err != nil {
		return cmp.Or(interruptedStart(w.cmd), startError(w.cmd.Args[0], err))
	}
	w.released = true
	go w.wait()
	return nil
}

func (w *Workload) wait() {
	defer close(w.done)
	sleepUntilExit(w.PID())
	_ = w.cmd.Wait() // the state tells how it ended
	w.exit = Exit{Status: 1, At: time.Now()}
	state := w.cmd.ProcessState
	if state == nil {
		return
	}
	user, system := w.held.Overhead()
	w.exit.User = max(0, state.UserTime()-user)
	w.exit.System = max(0, state.SystemTime()-system)
	if usage, ok := state.SysUsage().(*syscall.Rusage); ok {
		w.exit.MaxRSS = uint64(usage.Maxrss) << 10
	}
	w.exit.Status = state.ExitCode()
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		w.exit.Signal = status.Signal()
		w.exit.Status = 128 + int(status.Signal())
	}
}

// sleepUntilExit waits for a child in Go's poller, or not at all if it cannot. A wait in a
// system call would keep the runtime's monitor waking every 20 microseconds, and on a busy
// machine each wake is a context switch of the command.
func sleepUntilExit(pid int) {
	fd, err := unix.PidfdOpen(pid, unix.PIDFD_NONBLOCK)
	if err != nil {
		return
	}
	process := os.NewFile(uintptr(fd), "pidfd")
	defer process.Close()
	if raw, err := process.SyscallConn(); err == nil {
		_ = raw.Read(func(uintptr) bool { // on any failure the caller's own wait does the job
			ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			return ready > 0 || err != nil
		})
	}
}

// Done returns a channel that is closed when the command has ended. For a nil Workload it never is.
func (w *Workload) Done() <-chan struct{} {
	if w == nil {
		return nil
	}
	return w.done
}

// Exit reports how the command ended, or false if it has not.
func (w *Workload) Exit() (Exit, bool) {
	select {
	case <-w.Done():
		return w.exit, true
	default:
		return Exit{}, false
	}
}

// Signal sends the command a signal, unless it has ended.
func (w *Workload) Signal(signal os.Signal) {
	_ = w.cmd.Process.Signal(signal) // it has ended, or has become another user's
}

// Close drops a command that is still held, and sends SIGTERM to one that still runs,
// without waiting for it. It does nothing to a nil Workload.
func (w *Workload) Close() {
	switch {
	case w == nil:
	case w.released:
		w.Signal(unix.SIGTERM)
	default:
		_ = w.held.Abort() // fails only to close a socket
	}
}
