package offcpu

import (
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/perf"
)

// A cgroupFinder finds the cgroup of a blocked thread, which may have no sample to name it.
type cgroupFinder struct {
	root    string // where the hierarchy is mounted
	checked bool   // the paths in /proc start there, as they may not in a cgroup namespace
}

// of returns the id that a sample of the thread would have, or 0 if it is unknown.
func (f *cgroupFinder) of(id threadID) uint64 {
	if f.root == "" {
		f.root, _ = perf.CgroupPath("/")
	}
	text, _ := id.read("cgroup")
	path := perfCgroup(string(text))
	folder := filepath.Join(f.root, path)
	var stat unix.Stat_t
	if f.root == "" || path == "" || unix.Stat(folder, &stat) != nil {
		return 0
	}
	if !f.checked {
		members := appendIDs(appendIDs(nil, folder+"/cgroup.threads"), folder+"/tasks")
		if !slices.Contains(members, int(id.tid)) {
			return 0
		}
		f.checked = true
	}
	return stat.Ino
}

// perfCgroup returns, of a thread's list of cgroups, the one that has the controller perf_event.
func perfCgroup(list string) (unified string) {
	for line := range strings.SplitSeq(list, "\n") {
		_, rest, _ := strings.Cut(line, ":")
		controllers, path, found := strings.Cut(rest, ":")
		if slices.Contains(strings.Split(controllers, ","), "perf_event") {
			return path
		}
		if found && controllers == "" {
			unified = path
		}
	}
	return unified
}
