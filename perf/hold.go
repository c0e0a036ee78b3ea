package perf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/gate"
	"github.com/sideband-perf/sideband/record"
)

// Start starts a command, as cmd.Start does, with events that count from its exec.
// The caller waits for the command, reads the list and closes it. If any event samples,
// the rings are mapped before the command runs.
//
// It is [Hold], [Open] and [Held.Release]. On failure no process is left.
func Start(cmd *exec.Cmd, specs []record.Spec, options Options) (*List, error) {
	held, err := Hold(cmd)
	if err != nil {
		return nil, err
	}
	options.OnExec = true
	if options.RingPages == 0 && slices.ContainsFunc(specs, func(s record.Spec) bool { return writesRecords(s.Attr) }) {
		options.RingPages = defaultRingBytes / os.Getpagesize()
	}
	list, err := Open(Target{Threads: NewThreads(held.PID())}, specs, options)
	if err != nil {
		return nil, also(err, held.Abort())
	}
	if err := held.Release(); err != nil {
		return nil, also(err, list.Close())
	}
	return list, nil
}

// Held is a command that has its pid, and has not been executed yet.
type Held struct {
	cmd *exec.Cmd

	mu           sync.Mutex
	socket       *os.File // nil once released or aborted
	request      []byte
	user, system time.Duration
}

// Hold starts a command as cmd.Start does, but stops short of the exec, so that events can
// be opened first: use NewThreads(held.PID()), with [Options.OnExec]. Call Release or Abort.
//
// Go cannot pause between fork and exec, so the child is this program, run again through
// /proc/self/exe and stopped before main. Hence the program must be a Go executable that is
// not set-user-id, and that the command's user may run.
func Hold(cmd *exec.Cmd) (*Held, error) {
	if cmd == nil {
		return nil, errors.New("no command to start")
	}
	if cmd.Err != nil {
		return nil, cmd.Err
	}
	args, env := cmd.Args, cmd.Environ()
	if len(args) == 0 {
		args = []string{cmd.Path}
	}
	hasNUL := func(s string) bool { return strings.Contains(s, "\x00") }
	if hasNUL(cmd.Path) || slices.ContainsFunc(args, hasNUL) || slices.ContainsFunc(cmd.Env, hasNUL) {
		return nil, &fs.PathError{Op: "exec", Path: cmd.Path, Err: unix.EINVAL}
	}
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot start %s: %w", cmd.Path, err)
	}
	// Waiting in Go's poller lets the runtime sleep, and so not disturb the command's start.
	_ = unix.SetNonblock(fds[0], true) // a blocking socket works too
	h := &Held{cmd: cmd, socket: os.NewFile(uintptr(fds[0]), "gate"), request: gate.Request(cmd.Path, args, env)}
	if err := startGate(cmd, os.NewFile(uintptr(fds[1]), "gate")); err != nil {
		return nil, also(fmt.Errorf("cannot start %s: %w", cmd.Path, err), h.socket.Close())
	}
	if _, err := h.socket.Read(make([]byte, 1)); err != nil {
		return nil, also(h.gone(), h.Abort())
	}
	return h, nil
}

// startGate starts the gate in the command's place, and closes our copy of its socket.
func startGate(cmd *exec.Cmd, socket *os.File) error {
	defer socket.Close()
	path, args, env, files := cmd.Path, cmd.Args, cmd.Env, cmd.ExtraFiles
	defer func() { cmd.Path, cmd.Args, cmd.Env, cmd.ExtraFiles = path, args, env, files }()
	// The socket takes the next number, which must not be that of a descriptor that the
	// command would inherit, such as make's job server. So those are passed on by name.
	for cmd.ExtraFiles = slices.Clip(files); isInherited(3 + len(cmd.ExtraFiles)); {
		fd, err := unix.FcntlInt(uintptr(3+len(cmd.ExtraFiles)), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return err
		}
		copied := os.NewFile(uintptr(fd), "inherited")
		defer copied.Close()
		cmd.ExtraFiles = append(cmd.ExtraFiles, copied)
	}
	cmd.Path, cmd.Args = "/proc/self/exe", []string{"sideband-gate"}
	cmd.Env, cmd.ExtraFiles = gate.Environment(strconv.Itoa(3+len(cmd.ExtraFiles))), append(cmd.ExtraFiles, socket)
	return cmd.Start()
}

func isInherited(fd int) bool {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	return err == nil && flags&unix.FD_CLOEXEC == 0
}

func (h *Held) gone() error {
	return fmt.Errorf("cannot start %s: its process ended before the exec", h.cmd.Path)
}

// PID returns the command's process id.
func (h *Held) PID() int {
	if h == nil || h.cmd == nil {
		return 0
	}
	return h.cmd.Process.Pid
}

// Release executes the command, and returns once that is done. The caller then waits for
// it. If the exec fails, Release reaps the process and returns an [fs.PathError].
func (h *Held) Release() error {
	if h == nil {
		return errNotHeld
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.socket == nil {
		return errNotHeld
	}
	var reply []byte
	_, err := h.socket.Write(h.request)
	if err == nil {
		reply, err = io.ReadAll(h.socket)
	}
	const times, errno = 16, 8
	switch {
	case err == nil && len(reply) == times:
		h.user, h.system = time.Duration(binary.LittleEndian.Uint64(reply)), time.Duration(binary.LittleEndian.Uint64(reply[8:]))
		err, h.socket = h.socket.Close(), nil
		return err
	case len(reply) == times+errno:
		err = &fs.PathError{Op: "exec", Path: h.cmd.Path, Err: unix.Errno(binary.LittleEndian.Uint64(reply[times:]))}
	default:
		err = h.gone()
	}
	return also(err, h.abort())
}

var errNotHeld = errors.New("the command is not held")

// Overhead returns the CPU time that the process had used when it was released.
// Subtract it from the times in cmd.ProcessState. Events that count from the exec do not include it.
func (h *Held) Overhead() (user, system time.Duration) {
	if h == nil {
		return 0, 0
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.user, h.system
}

// Abort ends and reaps the process without running the command. After Release it does
// nothing, so it can be deferred.
func (h *Held) Abort() error {
	if h == nil {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.socket == nil {
		return nil
	}
	return h.abort()
}

func (h *Held) abort() error {
	err := h.socket.Close()
	h.socket = nil
	// Each fails only if the process has already ended, or to say that it was killed.
	_ = h.cmd.Process.Kill()
	_ = h.cmd.Wait()
	return err
}
