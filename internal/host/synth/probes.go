package synth

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/replay/machine"
)

// Probes returns those of this machine. Cgroups is where their hierarchy is mounted, or empty.
func Probes(cgroups string) machine.Probes {
	return machine.Probes{Now: time.Now, ThreadExists: threadExists, CgroupExists: cgroupProbe(cgroups)}
}

func threadExists(pid, tid int32) bool {
	return !errors.Is(unix.Tgkill(int(pid), int(tid), 0), unix.ESRCH) // Signal 0 only asks.
}

// cgroupProbe returns nil unless the mount shows the whole hierarchy, from whose root the
// kernel's records count their paths. A container's shows only a part.
func cgroupProbe(mount string) func(path string) bool {
	const rootID = 1
	var stat unix.Stat_t
	if mount == "" || unix.Stat(mount, &stat) != nil || stat.Ino != rootID {
		return nil
	}
	return func(path string) bool {
		_, err := os.Stat(mount + path)
		return !errors.Is(err, fs.ErrNotExist)
	}
}
