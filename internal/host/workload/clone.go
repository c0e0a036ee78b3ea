package workload

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/gate"
	"github.com/sideband-perf/sideband/internal/gate/raw"
	"github.com/sideband-perf/sideband/internal/sys"
)

// A clone is a held command that shares this process's memory until its exec, as after vfork. It runs only a list
// of system calls, which spares it the start of a second runtime. It has the methods of [perf.Held].
type clone struct {
	cmd    *exec.Cmd
	socket *os.File // nil once released or aborted

	// The child uses what follows, until it has closed its end of the socket.
	calls      []*raw.Call
	exec       *raw.Call
	path       *byte
	args, env  []*byte
	actions    [2][4]uintptr // SIG_DFL and SIG_IGN, as struct sigaction
	blocked    uint64
	all, saved uint64 // the masks of the thread that clones
	files      [2]uint64
	order      byte
	used       unix.Rusage
}

// maxDescriptors bounds those that a clone closes one by one.
const maxDescriptors = 256

// holdClone returns nil if the command has to be held by a gate instead, which also explains any failure.
func holdClone(cmd *exec.Cmd, stdio [3]*os.File, signals gate.Signals) *clone {
	if os.Geteuid() != os.Getuid() || os.Getegid() != os.Getgid() || raw.Files[1] == 0 {
		return nil
	}
	c := &clone{cmd: cmd}
	if c.encode() != nil {
		return nil
	}
	// What another start opens between our list of descriptors and our clone would stay open in the child, and stall that start.
	syscall.ForkLock.Lock()
	defer syscall.ForkLock.Unlock()
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(ends[1])
	// Waiting in Go's poller lets the runtime sleep, and so not disturb the command's start.
	_ = unix.SetNonblock(ends[0], true) // a blocking socket works too
	c.socket = os.NewFile(uintptr(ends[0]), "gate")
	if !c.planFiles(stdio, ends[1]) {
		_ = c.socket.Close()
		return nil
	}
	c.planSignals(signals)
	c.planLimit()
	c.planExec(ends[1])
	pid := c.start()
	if pid < 0 {
		_ = c.socket.Close()
		return nil
	}
	cmd.Process, _ = os.FindProcess(pid) // On Unix it always succeeds.
	return c
}

func (c *clone) encode() error {
	var errs [3]error
	c.path, errs[0] = syscall.BytePtrFromString(c.cmd.Path)
	c.args, errs[1] = syscall.SlicePtrFromStrings(c.cmd.Args)
	_, errs[2] = syscall.SlicePtrFromStrings(c.cmd.Env) // Environ would drop an entry with a NUL.
	c.env, _ = syscall.SlicePtrFromStrings(c.cmd.Environ())
	return errors.Join(errs[:]...)
}

// plan adds a call to the child's list.
func (c *clone) plan(number uintptr, args ...uintptr) *raw.Call {
	call := &raw.Call{Number: number}
	copy(call.Args[:], args)
	if n := len(c.calls); n > 0 {
		c.calls[n-1].Next = call
	}
	c.calls = append(c.calls, call)
	return call
}

// planFiles gives the child its standard streams. It closes what the exec would, so that holding the command holds nothing else.
func (c *clone) planFiles(stdio [3]*os.File, socket int) bool {
	for to, file := range stdio {
		from := int(file.Fd())
		// Only a stream that stays in place is safe to copy from.
		if from < 0 || socket < len(stdio) || from < to && int(stdio[from].Fd()) != from {
			return false
		}
		if from == to {
			c.plan(unix.SYS_FCNTL, uintptr(to), unix.F_SETFD, 0)
		} else {
			c.plan(unix.SYS_DUP3, uintptr(from), uintptr(to), 0)
		}
	}
	names, err := sys.Kernel{}.ReadNames("/proc/self/fd")
	if err != nil || len(names) > maxDescriptors {
		return false
	}
	for _, name := range names {
		fd, _ := strconv.Atoi(name)
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		if err == nil && flags&unix.FD_CLOEXEC != 0 && fd >= len(stdio) && fd != socket {
			c.plan(unix.SYS_CLOSE, uintptr(fd))
		}
	}
	return true
}

const signalSetBytes = 8

// planSignals replaces all of Go's handlers before any signal is let through.
func (c *clone) planSignals(signals gate.Signals) {
	c.actions[1][0] = 1
	for bit := range uintptr(signalCount - 1) {
		c.plan(unix.SYS_RT_SIGACTION, bit+1, uintptr(unsafe.Pointer(&c.actions[signals.Ignored>>bit&1])), 0, signalSetBytes)
	}
	c.blocked = signals.Blocked
	c.plan(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&c.blocked)), 0, signalSetBytes)
}

// planLimit undoes Go's raising of the limit on descriptors, unless something else has changed that since.
func (c *clone) planLimit() {
	c.files = raw.Files
	var now unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &now) == nil && now.Max == c.files[1] && now.Cur == now.Max-1 {
		c.plan(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, uintptr(unsafe.Pointer(&c.files)))
	}
}

// planExec has the child wait for a byte, and exit if this process gives up or dies instead.
func (c *clone) planExec(socket int) {
	const failed = 127
	wait := c.plan(unix.SYS_READ, uintptr(socket), uintptr(unsafe.Pointer(&c.order)), 1)
	c.plan(unix.SYS_GETRUSAGE, unix.RUSAGE_SELF, uintptr(unsafe.Pointer(&c.used)))
	c.exec = c.plan(unix.SYS_EXECVE,
		uintptr(unsafe.Pointer(c.path)), uintptr(unsafe.Pointer(&c.args[0])), uintptr(unsafe.Pointer(&c.env[0])))
	exit := c.plan(unix.SYS_EXIT_GROUP, failed)
	exit.Next = exit // The child has no stack to return on.
	wait.IfZero, wait.IfFailed = exit, exit
}

// start returns the child's pid, or minus an errno.
func (c *clone) start() int {
	c.all = ^uint64(0)
	mask := func(set, old *uint64, next *raw.Call) *raw.Call {
		args := [5]uintptr{unix.SIG_SETMASK, uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(old)), signalSetBytes}
		return &raw.Call{Number: unix.SYS_RT_SIGPROCMASK, Args: args, Next: next}
	}
	fork := &raw.Call{Number: unix.SYS_CLONE, IfZero: c.calls[0], Next: mask(&c.saved, nil, nil)}
	fork.Args[0] = unix.CLONE_VM | uintptr(unix.SIGCHLD)
	c.calls = append(c.calls, fork) // The child begins by reading it, so it cannot be on our stack.
	keepAlive(c)
	raw.Run(mask(&c.all, &c.saved, fork))
	if fork.Result < 0 {
		letGo(c)
	}
	return int(fork.Result)
}

// inUse keeps the collector from what a child may still read, even if its caller has lost the workload.
var inUse struct {
	sync.Mutex
	clones []*clone
}

func keepAlive(c *clone) {
	inUse.Lock()
	defer inUse.Unlock()
	inUse.clones = append(inUse.clones, c)
}

func letGo(c *clone) {
	inUse.Lock()
	defer inUse.Unlock()
	inUse.clones = slices.DeleteFunc(inUse.clones, func(other *clone) bool { return other == c })
}

func (c *clone) PID() int { return c.cmd.Process.Pid }

func (c *clone) Release() error {
	if c.socket == nil {
		return errors.New("the command is not held")
	}
	const release = 1
	_, err := c.socket.Write([]byte{release})
	if err == nil {
		_, err = io.Copy(io.Discard, c.socket) // The exec closes the other end, as does an exit.
	}
	switch {
	case err != nil || c.order != release:
		err = errors.New("its process ended before the exec")
	case c.exec.Result < 0:
		err = &fs.PathError{Op: "exec", Path: c.cmd.Path, Err: unix.Errno(-c.exec.Result)}
	default:
		return c.close()
	}
	_ = c.Abort() // It fails only to close a socket.
	return err
}

func (c *clone) Overhead() (user, system time.Duration) {
	return time.Duration(c.used.Utime.Nano()), time.Duration(c.used.Stime.Nano())
}

func (c *clone) Abort() error {
	if c.socket == nil {
		return nil
	}
	// Each fails only if the process has already ended, or to say that it was killed.
	_ = c.cmd.Process.Kill()
	_ = c.cmd.Wait()
	return c.close()
}

func (c *clone) close() error {
	err := c.socket.Close()
	c.socket = nil
	letGo(c)
	return err
}
