package synth

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/record"
)

// AllProcesses describes every process and thread. A process that exits meanwhile
// is left out. One whose mappings may not be read yields an error, and the rest follow.
func (s *System) AllProcesses() iter.Seq2[record.Record, error] {
	return func(yield func(record.Record, error) bool) {
		if !s.checkProc(yield) {
			return
		}
		for _, pid := range numbered(s.path("proc"), "") {
			if !s.process(pid, numbered(s.procPath(pid, "task"), ""), yield) {
				return
			}
		}
	}
}

// Threads is AllProcesses for some threads, and the processes that they belong to.
func (s *System) Threads(tids []int) iter.Seq2[record.Record, error] {
	return func(yield func(record.Record, error) bool) {
		if !s.checkProc(yield) {
			return
		}
		var pids []int
		members := make(map[int][]int)
		for _, tid := range tids {
			pid, err := strconv.Atoi(field(text(s.procPath(tid, "status")), "Tgid"))
			if err != nil {
				continue
			}
			if members[pid] == nil {
				pids = append(pids, pid)
			}
			members[pid] = append(members[pid], tid)
		}
		for _, pid := range pids {
			if !s.process(pid, members[pid], yield) {
				return
			}
		}
	}
}

// checkProc reports whether /proc describes the processes that samples name, and yields the reason if not.
func (s *System) checkProc(yield func(record.Record, error) bool) bool {
	if err := sys.CheckProc(); err != nil && s.options.Root == "" {
		yield(nil, err)
		return false
	}
	return true
}

func (s *System) process(pid int, tids []int, yield func(record.Record, error) bool) bool {
	parent, err := strconv.Atoi(field(text(s.procPath(pid, "status")), "PPid"))
	if err != nil {
		return true
	}
	// Readers hang a process's mappings on its main thread, so that comes first.
	tids = append([]int{pid}, slices.DeleteFunc(tids, func(tid int) bool { return tid == pid })...)
	for _, tid := range tids {
		for _, r := range s.thread(pid, tid, parent) {
			if !yield(r, nil) {
				return false
			}
		}
		parent = pid
	}
	if s.options.NoMappings {
		return true
	}
	// A main thread that has exited shows no mappings, though the others live.
	for _, tid := range tids {
		maps, err := os.ReadFile(s.procPath(pid, "task", strconv.Itoa(tid), "maps"))
		if errors.Is(err, fs.ErrPermission) {
			return yield(nil, fmt.Errorf("cannot read the mappings of process %d: %w", pid, fs.ErrPermission))
		}
		if len(maps) > 0 {
			return s.mappings(pid, tid, string(maps), yield)
		}
	}
	return true
}

func (s *System) thread(pid, tid, parent int) []record.Record {
	name, err := os.ReadFile(s.procPath(pid, "task", strconv.Itoa(tid), "comm"))
	if err != nil {
		return nil
	}
	// The kernel's records, and perf's readers, hold 15 bytes; /proc shows more for kernel threads.
	comm := strings.TrimSuffix(string(name), "\n")
	records := []record.Record{
		&record.Fork{
			PID: int32(pid), TID: int32(tid),
			ParentPID: int32(parent), ParentTID: int32(parent),
			Existing: true,
		},
		&record.Comm{PID: int32(pid), TID: int32(tid), Name: comm[:min(len(comm), 15)]},
	}
	if s.options.Namespaces {
		records = append(records, s.Namespaces(pid, tid))
	}
	return records
}

// Namespaces describes those of one thread. One that cannot be read is left zero.
func (s *System) Namespaces(pid, tid int) *record.Namespaces {
	kinds := [...]string{"net", "uts", "ipc", "pid", "user", "mnt", "cgroup"}
	links := make([]record.Namespace, len(kinds))
	for i, kind := range kinds {
		var stat syscall.Stat_t
		if syscall.Stat(s.procPath(tid, "ns", kind), &stat) == nil {
			links[i] = record.Namespace{Device: stat.Dev, Inode: stat.Ino}
		}
	}
	return &record.Namespaces{PID: int32(pid), TID: int32(tid), Links: links}
}

// Cgroups describes every cgroup of the hierarchy that is mounted at dir.
func Cgroups(dir string) iter.Seq[record.Record] {
	return func(yield func(record.Record) bool) {
		_ = fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
			var stat syscall.Stat_t
			if err != nil || !entry.IsDir() || syscall.Stat(dir+"/"+path, &stat) != nil {
				return nil //nolint:nilerr // a cgroup may go away while it is read
			}
			if path == "." {
				path = ""
			}
			if !yield(&record.Cgroup{CgroupID: stat.Ino, Path: "/" + path}) {
				return fs.SkipAll
			}
			return nil
		})
	}
}
