package python

import (
	"io"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/sideband-perf/sideband/internal/symbol/mapped"
)

// launchers are compiled programs whose job is to start others.
var launchers = []string{
	"sh", "bash", "dash", "zsh", "fish", "busybox", "make", "gmake", "ninja", "just", "xargs",
	"env", "nice", "nohup", "setsid", "stdbuf", "time", "timeout", "taskset", "numactl", "chrt", "ionice",
	"chroot", "unshare", "nsenter", "setpriv", "runuser", "bwrap", "tini", "dumb-init", "mpirun", "mpiexec",
	"uv", "uvx", "pixi", "rye", "mamba", "micromamba", "uwsgi",
}

// MayStart reports whether a program is a Python, a script or a launcher, and so calls for [Setup.Expected].
//
// Other targets are spared the programs: while an event has one, the kernel drops
// the samples that it takes in other tracing programs and in calls on BPF maps.
func MayStart(program string) bool {
	path, err := exec.LookPath(program)
	if err != nil {
		return false
	}
	target, _ := filepath.EvalSymlinks(path)
	for _, name := range []string{filepath.Base(path), filepath.Base(target)} {
		if mayBeInterpreter(name) || slices.Contains(launchers, name) {
			return true
		}
	}
	file, err := mapped.OpenRegular(path)
	if err != nil {
		return false
	}
	defer file.Close()
	var start [2]byte
	_, err = io.ReadFull(file, start[:])
	return err == nil && string(start[:]) == "#!"
}
