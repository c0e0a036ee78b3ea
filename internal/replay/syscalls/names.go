package syscalls

import (
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Names are the words for an argument's values. As in perf, they lack their prefix.
type Names struct {
	mask    uint64 // the bits that hold one of the choices
	choices []name
	flags   []name // one that includes another comes first
	wide    bool   // the argument has more than 32 bits
}

type name struct {
	value uint64
	text  string
}

const allBits = 1<<32 - 1

// Append appends a value as its names, joined by |. It appends nothing for 0, unless that has a name.
func (n *Names) Append(dst []byte, value uint64) []byte {
	if !n.wide {
		value &= allBits
	}
	start := len(dst)
	rest := value
	for _, choice := range n.choices {
		if value&n.mask == choice.value {
			dst = append(dst, choice.text...)
			rest &^= n.mask
			break
		}
	}
	for _, flag := range n.flags {
		if rest&flag.value == flag.value {
			dst = append(appendBar(dst, start), flag.text...)
			rest &^= flag.value
		}
	}
	if rest != 0 {
		dst = strconv.AppendUint(append(appendBar(dst, start), "0x"...), rest, 16)
	}
	return dst
}

func appendBar(dst []byte, start int) []byte {
	if len(dst) > start {
		return append(dst, '|')
	}
	return dst
}

func flags(names ...name) *Names   { return &Names{flags: names} }
func choices(names ...name) *Names { return &Names{mask: allBits, choices: names} }

// counted returns choices whose values count from 0.
func counted(words string) *Names {
	n := choices()
	for i, word := range strings.Fields(words) {
		n.choices = append(n.choices, name{uint64(i), word})
	}
	return n
}

func namesOf(call, arg string, arm bool) *Names {
	switch arg {
	case "sig":
		return &Names{mask: allBits, choices: signals()}
	case "prot":
		return &Names{mask: 7, choices: []name{{unix.PROT_NONE, "NONE"}}, flags: []name{
			{unix.PROT_READ, "READ"}, {unix.PROT_WRITE, "WRITE"}, {unix.PROT_EXEC, "EXEC"},
		}}
	case "whence":
		return counted("SET CUR END DATA HOLE")
	case "which_clock":
		return counted("REALTIME MONOTONIC PROCESS_CPUTIME_ID THREAD_CPUTIME_ID MONOTONIC_RAW " +
			"REALTIME_COARSE MONOTONIC_COARSE BOOTTIME")
	case "family":
		return families()
	case "resource":
		return counted("CPU FSIZE DATA STACK CORE RSS NPROC NOFILE MEMLOCK AS LOCKS SIGPENDING MSGQUEUE NICE RTPRIO RTTIME")
	case "flags", "flag":
		return flagsOf(call, arm)
	case "clone_flags":
		return cloneFlags()
	}
	switch call + "." + arg {
	case "access.mode", "faccessat.mode", "faccessat2.mode":
		return &Names{mask: 7, choices: []name{{unix.F_OK, "F"}}, flags: []name{
			{unix.R_OK, "R"}, {unix.W_OK, "W"}, {unix.X_OK, "X"},
		}}
	case "socket.type", "socketpair.type":
		return socketTypes()
	case "fcntl.cmd":
		n := counted("DUPFD GETFD SETFD GETFL SETFL GETLK SETLK SETLKW SETOWN GETOWN")
		n.choices = append(n.choices, name{unix.F_DUPFD_CLOEXEC, "DUPFD_CLOEXEC"})
		return n
	case "futex.op":
		n := counted("WAIT WAKE FD REQUEUE CMP_REQUEUE WAKE_OP LOCK_PI UNLOCK_PI TRYLOCK_PI WAIT_BITSET WAKE_BITSET")
		n.mask = 127
		n.flags = []name{{128, "PRIVATE_FLAG"}, {256, "CLOCK_REALTIME"}}
		return n
	case "rt_sigprocmask.how":
		return counted("BLOCK UNBLOCK SETMASK")
	case "epoll_ctl.op":
		return choices(name{unix.EPOLL_CTL_ADD, "ADD"}, name{unix.EPOLL_CTL_DEL, "DEL"}, name{unix.EPOLL_CTL_MOD, "MOD"})
	case "madvise.behavior":
		return choices(name{unix.MADV_NORMAL, "NORMAL"}, name{unix.MADV_WILLNEED, "WILLNEED"},
			name{unix.MADV_DONTNEED, "DONTNEED"}, name{unix.MADV_FREE, "FREE"},
			name{unix.MADV_HUGEPAGE, "HUGEPAGE"}, name{unix.MADV_NOHUGEPAGE, "NOHUGEPAGE"})
	case "wait4.options", "waitid.options":
		return flags(name{unix.WNOHANG, "NOHANG"}, name{unix.WUNTRACED, "UNTRACED"}, name{unix.WEXITED, "EXITED"},
			name{unix.WCONTINUED, "CONTINUED"}, name{unix.WNOWAIT, "NOWAIT"}, name{unix.WALL, "ALL"})
	case "ioctl.cmd":
		return choices(name{unix.TCGETS, "TCGETS"}, name{unix.TCSETS, "TCSETS"}, name{unix.TIOCGWINSZ, "TIOCGWINSZ"},
			name{unix.TIOCGPGRP, "TIOCGPGRP"}, name{unix.TIOCINQ, "FIONREAD"}, name{unix.FICLONE, "FICLONE"})
	}
	return nil
}

func flagsOf(call string, arm bool) *Names {
	switch call {
	case "open", "openat", "open_by_handle_at":
		return openFlags(arm)
	case "pipe2", "dup3", "accept4", "eventfd2", "epoll_create1", "inotify_init1", "timerfd_create", "signalfd4":
		return flags(name{unix.O_NONBLOCK, "NONBLOCK"}, name{unix.O_CLOEXEC, "CLOEXEC"})
	case "mmap":
		return mapFlags()
	case "unlinkat":
		return flags(name{unix.AT_REMOVEDIR, "REMOVEDIR"})
	case "faccessat2":
		return flags(name{unix.AT_SYMLINK_NOFOLLOW, "SYMLINK_NOFOLLOW"}, name{unix.AT_EACCESS, "EACCESS"})
	case "newfstatat", "statx", "fchownat", "linkat", "utimensat", "execveat", "fchmodat2":
		return flags(name{unix.AT_SYMLINK_NOFOLLOW, "SYMLINK_NOFOLLOW"}, name{unix.AT_SYMLINK_FOLLOW, "SYMLINK_FOLLOW"},
			name{unix.AT_NO_AUTOMOUNT, "NO_AUTOMOUNT"}, name{unix.AT_EMPTY_PATH, "EMPTY_PATH"})
	case "sendto", "recvfrom", "sendmsg", "recvmsg", "sendmmsg", "recvmmsg":
		return flags(name{unix.MSG_OOB, "OOB"}, name{unix.MSG_PEEK, "PEEK"}, name{unix.MSG_TRUNC, "TRUNC"},
			name{unix.MSG_DONTWAIT, "DONTWAIT"}, name{unix.MSG_WAITALL, "WAITALL"}, name{unix.MSG_MORE, "MORE"},
			name{unix.MSG_NOSIGNAL, "NOSIGNAL"}, name{unix.MSG_CMSG_CLOEXEC, "CMSG_CLOEXEC"})
	case "renameat2":
		return flags(name{unix.RENAME_NOREPLACE, "NOREPLACE"}, name{unix.RENAME_EXCHANGE, "EXCHANGE"})
	case "getrandom":
		return flags(name{unix.GRND_NONBLOCK, "NONBLOCK"}, name{unix.GRND_RANDOM, "RANDOM"})
	}
	return nil
}

// openBits are the flags of open that differ between architectures. x/sys has only this
// machine's, and a recording may come from the other kind.
type openBits struct{ direct, largeFile, directory, noFollow uint64 }

func openBitsOf(arm bool) openBits {
	if arm {
		return openBits{directory: 0x4000, noFollow: 0x8000, direct: 0x10000, largeFile: 0x20000}
	}
	return openBits{direct: 0x4000, largeFile: 0x8000, directory: 0x10000, noFollow: 0x20000}
}

func openFlags(arm bool) *Names {
	b := openBitsOf(arm)
	n := counted("RDONLY WRONLY RDWR")
	n.mask = unix.O_ACCMODE
	n.flags = []name{
		{unix.O_CREAT, "CREAT"}, {unix.O_EXCL, "EXCL"}, {unix.O_NOCTTY, "NOCTTY"}, {unix.O_TRUNC, "TRUNC"},
		{unix.O_APPEND, "APPEND"}, {unix.O_NONBLOCK, "NONBLOCK"}, {unix.O_SYNC, "SYNC"}, {unix.O_DSYNC, "DSYNC"},
		{b.direct, "DIRECT"}, {b.largeFile, "LARGEFILE"}, {tmpFile | b.directory, "TMPFILE"}, {b.directory, "DIRECTORY"},
		{b.noFollow, "NOFOLLOW"}, {unix.O_NOATIME, "NOATIME"}, {unix.O_CLOEXEC, "CLOEXEC"}, {unix.O_PATH, "PATH"},
	}
	return n
}

const tmpFile = unix.O_TMPFILE &^ unix.O_DIRECTORY

func mapFlags() *Names {
	return flags(name{unix.MAP_SHARED_VALIDATE, "SHARED_VALIDATE"}, name{unix.MAP_SHARED, "SHARED"},
		name{unix.MAP_PRIVATE, "PRIVATE"}, name{unix.MAP_FIXED, "FIXED"}, name{unix.MAP_ANONYMOUS, "ANONYMOUS"},
		name{unix.MAP_GROWSDOWN, "GROWSDOWN"}, name{unix.MAP_DENYWRITE, "DENYWRITE"}, name{unix.MAP_LOCKED, "LOCKED"},
		name{unix.MAP_NORESERVE, "NORESERVE"}, name{unix.MAP_POPULATE, "POPULATE"}, name{unix.MAP_STACK, "STACK"},
		name{unix.MAP_HUGETLB, "HUGETLB"}, name{unix.MAP_FIXED_NOREPLACE, "FIXED_NOREPLACE"})
}

func cloneFlags() *Names {
	return &Names{wide: true, mask: unix.CSIGNAL, choices: []name{{uint64(unix.SIGCHLD), "SIGCHLD"}}, flags: []name{
		{unix.CLONE_VM, "VM"}, {unix.CLONE_FS, "FS"}, {unix.CLONE_FILES, "FILES"}, {unix.CLONE_SIGHAND, "SIGHAND"},
		{unix.CLONE_PIDFD, "PIDFD"}, {unix.CLONE_VFORK, "VFORK"}, {unix.CLONE_THREAD, "THREAD"},
		{unix.CLONE_NEWNS, "NEWNS"}, {unix.CLONE_SYSVSEM, "SYSVSEM"}, {unix.CLONE_SETTLS, "SETTLS"},
		{unix.CLONE_PARENT_SETTID, "PARENT_SETTID"}, {unix.CLONE_CHILD_CLEARTID, "CHILD_CLEARTID"},
		{unix.CLONE_CHILD_SETTID, "CHILD_SETTID"}, {unix.CLONE_NEWUSER, "NEWUSER"}, {unix.CLONE_NEWPID, "NEWPID"},
		{unix.CLONE_NEWNET, "NEWNET"},
	}}
}

func families() *Names {
	return choices(name{unix.AF_UNSPEC, "UNSPEC"}, name{unix.AF_LOCAL, "LOCAL"}, name{unix.AF_INET, "INET"},
		name{unix.AF_INET6, "INET6"}, name{unix.AF_NETLINK, "NETLINK"}, name{unix.AF_PACKET, "PACKET"},
		name{unix.AF_VSOCK, "VSOCK"})
}

func socketTypes() *Names {
	return &Names{
		mask: 15,
		choices: []name{
			{unix.SOCK_STREAM, "STREAM"}, {unix.SOCK_DGRAM, "DGRAM"}, {unix.SOCK_RAW, "RAW"},
			{unix.SOCK_SEQPACKET, "SEQPACKET"},
		},
		flags: []name{{unix.SOCK_NONBLOCK, "NONBLOCK"}, {unix.SOCK_CLOEXEC, "CLOEXEC"}},
	}
}

func signals() (names []name) {
	const lastStandard = 31
	for signal := syscall.Signal(1); signal <= lastStandard; signal++ {
		names = append(names, name{uint64(signal), strings.TrimPrefix(unix.SignalName(signal), "SIG")})
	}
	return names
}

// ErrorName returns the name of an error number, and what it means.
func ErrorName(errno syscall.Errno) (name, meaning string) {
	const restarts = "Interrupted by a signal, and may be restarted"
	switch errno { // A program never sees these, but the tracepoint does.
	case 512:
		return "ERESTARTSYS", restarts
	case 513:
		return "ERESTARTNOINTR", restarts
	case 514:
		return "ERESTARTNOHAND", restarts
	case 516:
		return "ERESTART_RESTARTBLOCK", restarts
	case unix.EOPNOTSUPP: // x/sys has the C library's other name for it.
		return "EOPNOTSUPP", "Operation not supported"
	}
	name = unix.ErrnoName(errno)
	if name == "" {
		return "E" + strconv.Itoa(int(errno)), "Unknown error"
	}
	meaning = errno.Error()
	return name, strings.ToUpper(meaning[:1]) + meaning[1:]
}
