package syscalls

import (
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Effect is what a call does to its process's descriptors.
type Effect uint8

// The effects. Those from opens to creates return a descriptor.
const (
	NoEffect Effect = iota
	opens
	duplicates
	accepts
	creates
	createsPair
	connects
	controls
	closes
	closesRange
	Executes
)

func (e Effect) returnsDescriptor() bool { return opens <= e && e <= creates }

func effectOf(call string) Effect {
	switch call {
	case "open", "openat", "openat2", "creat":
		return opens
	case "dup", "dup2", "dup3":
		return duplicates
	case "accept", "accept4":
		return accepts
	case "socket", "eventfd", "eventfd2", "epoll_create", "epoll_create1", "inotify_init", "inotify_init1",
		"timerfd_create", "memfd_create", "pidfd_open", "perf_event_open", "io_uring_setup":
		return creates
	case "pipe", "pipe2", "socketpair":
		return createsPair
	case "connect", "bind":
		return connects
	case "fcntl":
		return controls
	case "close":
		return closes
	case "close_range":
		return closesRange
	case "execve", "execveat":
		return Executes
	}
	return NoEffect
}

// Files follows what each process's descriptors are, from its calls. The zero value knows none.
type Files struct {
	processes map[int32]descriptors
	losses    uint32
}

type descriptors map[int32]file

// place is what a descriptor and its duplicates share.
type place struct {
	name   string
	direct int // how many of the name's last parts are known to be no symbolic links
}

type file struct {
	place
	since    uint64 // A call that began earlier meant another file.
	survives bool   // an exec, for certain
}

// Fork gives a new process the descriptors of its parent.
func (f *Files) Fork(parent, child int32) {
	delete(f.processes, child)
	if open := f.processes[parent]; open != nil {
		f.processes[child] = maps.Clone(open)
	}
}

// Exit forgets a process.
func (f *Files) Exit(pid int32) { delete(f.processes, pid) }

// Follow sets the Files of a process's call, and then applies its effect.
func (f *Files) Follow(pid int32, c *Call) {
	if c.Partial || !c.Copied {
		return
	}
	if f.processes == nil || int32(c.Losses-f.losses) > 0 { // A lost call may have changed any descriptor.
		f.processes = map[int32]descriptors{}
		f.losses = c.Losses
	}
	open := f.processes[pid]
	if open == nil {
		open = descriptors{}
		f.processes[pid] = open
	}
	switch c.State {
	case Inherited:
		open[int32(c.Value)] = file{place{name: string(c.Copy(0).Data)}, c.Start, c.Values[1]&unix.O_CLOEXEC == 0}
	case Continued: // Its arguments are unknown.
		if c.Effect.returnsDescriptor() {
			delete(open, int32(c.Value))
		}
	default:
		open.name(c)
		if c.State == Finished && c.Effect != NoEffect {
			open.apply(c)
		}
	}
}

func (open descriptors) name(c *Call) {
	if c.Errno() == unix.EBADF {
		return
	}
	for i := range c.Args {
		if c.Args[i].Kind != Descriptor {
			continue
		}
		if found := open[int32(c.Values[i])]; found.since <= c.Start {
			c.Files[i] = found.name
		}
	}
}

func (open descriptors) apply(c *Call) {
	fd := int32(c.Values[0])
	switch {
	case c.Effect == closes: // It closes even if it fails.
		open.close(fd, c)
	case c.Value < 0 && c.Errno() != unix.EINPROGRESS:
	case c.Effect == opens:
		open.set(int32(c.Value), open.opened(c), c)
	case c.Effect == duplicates:
		open.set(int32(c.Value), open.first(c), c)
	case c.Effect == accepts:
		open.set(int32(c.Value), socketName(c.Copy(1)), c)
	case c.Effect == creates:
		open.set(int32(c.Value), place{name: strings.TrimRight(strings.Split(c.Name, "_")[0], "12")}, c)
	case c.Effect == createsPair:
		open.setPair(c)
	case c.Effect == connects:
		open[fd] = file{socketName(c.Copy(1)), open[fd].since, open[fd].survives}
	case c.Effect == controls:
		open.control(fd, c)
	case c.Effect == closesRange:
		open.closeRange(c)
	case c.Effect == Executes:
		maps.DeleteFunc(open, func(_ int32, f file) bool { return !f.survives })
	}
}

func (open descriptors) set(fd int32, p place, c *Call) {
	open[fd] = file{p, c.Start, c.survivesExec()}
}

// close spares a file that another thread has opened meanwhile, whose call returned first.
func (open descriptors) close(fd int32, c *Call) {
	if open[fd].since <= c.Start {
		delete(open, fd)
	}
}

func (open descriptors) closeRange(c *Call) {
	for fd, f := range open {
		switch {
		case uint32(fd) < uint32(c.Values[0]) || uint32(fd) > uint32(c.Values[1]):
		case c.Values[2]&unix.CLOSE_RANGE_CLOEXEC != 0:
			open[fd] = file{place: f.place, since: f.since}
		default:
			open.close(fd, c)
		}
	}
}

func (open descriptors) setPair(c *Call) {
	name, pair := "pipe", c.Copy(0)
	if c.Name == "socketpair" {
		name, pair = "socket", c.Copy(3)
	}
	for data := pair.Data; len(data) >= 4; data = data[4:] {
		open.set(int32(binary.LittleEndian.Uint32(data)), place{name: name}, c)
	}
}

func (open descriptors) control(fd int32, c *Call) {
	switch command := uint32(c.Values[1]); command {
	case unix.F_DUPFD, unix.F_DUPFD_CLOEXEC:
		open[int32(c.Value)] = file{open.first(c), c.Start, command == unix.F_DUPFD}
	case unix.F_SETFD:
		open[fd] = file{open[fd].place, open[fd].since, c.Values[2]&unix.FD_CLOEXEC == 0}
	}
}

func socketName(address Copy) place {
	if text := SocketAddress(address.Data); text != "" {
		return place{name: "socket:" + text}
	}
	return place{name: "socket"}
}

// survivesExec reports whether the descriptor that a call makes is known to lack FD_CLOEXEC.
func (c *Call) survivesExec() bool {
	switch c.Name {
	case "dup", "dup2", "pipe", "creat", "accept":
		return true
	case "open", "pipe2", "socket", "socketpair":
		return c.Values[1]&unix.O_CLOEXEC == 0
	case "openat", "dup3":
		return c.Values[2]&unix.O_CLOEXEC == 0
	}
	return false
}

// first returns what a call's first argument was, if that is known.
func (open descriptors) first(c *Call) place {
	if c.Files[0] == "" {
		return place{}
	}
	return open[int32(c.Values[0])].place
}

// opened returns what a call has opened, if that is known.
func (open descriptors) opened(c *Call) place {
	arg := slices.IndexFunc(c.Args, func(a Arg) bool { return a.Kind == Text })
	given := c.Copy(arg)
	path := string(given.Data)
	folder := open.first(c)
	switch {
	case given.Quality != Whole:
		return place{}
	case arg == 0 || strings.HasPrefix(path, "/") || int32(c.Values[0]) == unix.AT_FDCWD:
		return place{name: path}
	case folder.name == "" || len(folder.name)+len(path) >= unix.PathMax:
		return place{}
	case path == ".":
		return folder
	case path == ".." && folder.direct > 0: // Without this, the names in a walk of a tree only ever grow.
		return place{folder.name[:max(1, strings.LastIndexByte(folder.name, '/'))], folder.direct - 1}
	}
	child := place{name: strings.TrimSuffix(folder.name, "/") + "/" + path}
	if c.Name == "openat" && c.Values[2]&c.noFollow != 0 && path != ".." && !strings.Contains(path, "/") {
		child.direct = folder.direct + 1
	}
	return child
}
