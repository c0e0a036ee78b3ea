package workload

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Unfollowed returns why the kernel will detach the command's events at its exec, or "".
// It does so, even for root, whenever an exec makes a process undumpable.
func (w *Workload) Unfollowed() string {
	kind := guardedKind(w.cmd.Path)
	if kind == "" {
		return ""
	}
	if dumpable, _ := os.ReadFile("/proc/sys/fs/suid_dumpable"); bytes.HasPrefix(dumpable, []byte("1")) {
		return ""
	}
	return "the kernel detaches events at the exec of " + w.cmd.Args[0] + ", which " + kind
}

// UnfollowedAdvice goes with what Unfollowed returns.
const UnfollowedAdvice = "To measure it, attach with -p once it runs, or measure a plain copy of the file"

func guardedKind(path string) string {
	var file unix.Stat_t
	if unix.Stat(path, &file) != nil {
		return ""
	}
	const setGroup = unix.S_ISGID | unix.S_IXGRP
	var kind string
	switch user := os.Geteuid(); {
	case file.Mode&unix.S_ISUID != 0 && int(file.Uid) != user:
		kind = "is set-user-id"
	case file.Mode&setGroup == setGroup && int(file.Gid) != os.Getegid():
		kind = "is set-group-id"
	case user != 0 && unix.Access(path, unix.R_OK) != nil && unix.Access(path, unix.X_OK) == nil:
		return "you may not read"
	default:
		return ""
	}
	var mount unix.Statfs_t
	barred, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
	if barred == 1 || unix.Statfs(path, &mount) == nil && mount.Flags&unix.ST_NOSUID != 0 || isScript(path) {
		return ""
	}
	return kind
}

// isScript reports whether a file starts with "#!". The kernel ignores a script's set-id bits.
func isScript(path string) bool { return bytes.HasPrefix(head(path), []byte("#!")) }

// Escaped returns a warning if the events of a command that has ended, which were to follow it and its
// children from start to end, did so for far less than their CPU time. Otherwise it returns "".
func (e Exit) Escaped(followed time.Duration) string {
	const slack = 50 * time.Millisecond // The two clocks start and stop at slightly different points.
	used := e.User + e.System
	if used <= 2*followed+slack {
		return ""
	}
	return fmt.Sprintf("the events followed only %v of the command's %v of CPU time. %s",
		followed.Round(time.Millisecond), used.Round(time.Millisecond), Detachment)
}

// Detachment explains why events can end before their process does.
const Detachment = "The kernel detaches them from a program that is set-user-id, or gains privileges otherwise"

// Alive reports whether the command is known not to have begun its exit.
func (w *Workload) Alive() bool {
	const (
		parentField = 1 // Fields count from the one after the name.
		flagsField  = 6
		exiting     = 0x4
	)
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(w.PID()) + "/stat")
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= flagsField || fields[parentField] != strconv.Itoa(os.Getpid()) {
		return false
	}
	flags, err := strconv.ParseUint(fields[flagsField], 10, 64)
	return err == nil && flags&exiting == 0
}
