package python

import (
	"io"
	"os/exec"
	"path/filepath"

	"github.com/sideband-perf/sideband/internal/host/runtimeenv"
	"github.com/sideband-perf/sideband/internal/symbol/mapped"
)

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
		if mayBeInterpreter(name) || runtimeenv.IsLauncher(name) {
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
