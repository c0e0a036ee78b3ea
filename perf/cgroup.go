package perf

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/sys"
)

// CgroupPath returns the directory of a cgroup, which need not exist. The name is
// relative to the hierarchy that has the perf_event controller, in version 1 or 2, or
// is already a path within it. "/" names the root.
func CgroupPath(name string) (string, error) { return cgroupPath(sys.Kernel{}, name) }

func cgroupPath(calls sys.Calls, name string) (string, error) {
	mounts, err := calls.ReadFile("/proc/self/mounts")
	if err != nil {
		return "", fmt.Errorf("cannot find the cgroup file system: %w", err)
	}
	roots := cgroupRoots(string(mounts))
	if len(roots) == 0 {
		return "", errors.New("no cgroup file system with the perf_event controller is mounted.\nTo mount one: sudo mount -t cgroup2 none /sys/fs/cgroup")
	}
	for _, root := range roots {
		if strings.HasPrefix(path.Clean(name)+"/", root+"/") {
			return path.Clean(name), nil
		}
	}
	return path.Join(roots[0], path.Clean("/"+name)), nil
}

// cgroupRoots returns the mount points of the controller's hierarchy. It belongs to
// version 2 unless a version 1 mount claims it.
func cgroupRoots(mounts string) []string {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	var legacy, unified []string
	for line := range strings.Lines(mounts) {
		switch fields := strings.Fields(line); {
		case len(fields) < 4:
		case fields[2] == "cgroup" && slices.Contains(strings.Split(fields[3], ","), "perf_event"):
			legacy = append(legacy, unescape.Replace(fields[1]))
		case fields[2] == "cgroup2":
			unified = append(unified, unescape.Replace(fields[1]))
		}
	}
	if legacy != nil {
		return legacy
	}
	return unified
}
