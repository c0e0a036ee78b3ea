package carry

import (
	"fmt"
	"os"
	"strconv"
)

// Running finds the files of the processes that run now, for a view that makes no recording.
type Running struct{}

// Roots returns a path to the root of each container, and of each process that has mounts of its own.
func (Running) Roots() (roots []string) {
	entries, _ := os.ReadDir("/proc") // what cannot be read gives no root
	seen := map[[2]string]bool{}
	for _, entry := range entries {
		pid, err := strconv.ParseInt(entry.Name(), 10, 32)
		if err != nil {
			continue
		}
		mounts, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", pid))
		root, err := os.Readlink(rootOf(int32(pid)))
		if view := [2]string{mounts, root}; err == nil && !seen[view] {
			seen[view], roots = true, append(roots, rootOf(int32(pid)))
		}
	}
	return roots
}

// PerfMap opens the map that a process has written, in its own /tmp.
func (Running) PerfMap(pid int32) (*os.File, error) {
	home, tmp := findHome(pid)
	var err error
	if home.tmp, err = os.OpenRoot(tmp); err != nil {
		return nil, err
	}
	defer home.tmp.Close()
	if file := home.open(); file != nil {
		return file, nil
	}
	return nil, fmt.Errorf("it has written no %s", home.path)
}
