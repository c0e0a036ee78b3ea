package machine

import (
	"path"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/record"
)

// IsJITDump reports whether a path is that of a jitdump, which a JIT maps to announce it.
func IsJITDump(file string) bool {
	return strings.HasSuffix(file, ".dump") && strings.HasPrefix(path.Base(file), "jit-")
}

// IsAnonymous reports whether a mapping's name stands for memory with no file behind it.
func IsAnonymous(path string) bool {
	for _, prefix := range [...]string{"//anon", "/dev/zero", "/anon_hugepage", "/SYSV", "[heap]", "[stack", "[anon"} {
		if strings.HasPrefix(path, prefix) {
			return true
		}
	}
	return false
}

// IsScratch reports whether a path is that of a file which only serves as memory.
func IsScratch(path string) bool {
	return strings.HasPrefix(path, "/memfd:") || strings.HasPrefix(path, "/dev/shm/") ||
		strings.HasSuffix(path, " (deleted)")
}

// IsJITMemory reports whether a mapping is where a JIT may put code: anonymous memory, or a
// scratch file that it also maps for writing. That takes a shared mapping, and a loader's are private.
func IsJITMemory(r *record.Mmap) bool {
	const shared = 1 // MAP_SHARED
	if IsAnonymous(r.Path) {
		return true
	}
	return !r.Data && r.Flags&shared != 0 && len(r.BuildID) == 0 && IsScratch(r.Path)
}

// repeatsDump reports whether a mapping is one that inject -j has added for perf's sake. It
// is of a function in the process's jitdump, which knows more of it. Perf's own inject drops the jitdump.
func (m *Machine) repeatsDump(process *Thread, file string) bool {
	if !strings.HasSuffix(file, ".so") || !strings.HasPrefix(path.Base(file), "jitted-") {
		return false
	}
	code := m.objects[objectKey{path: perfMap(process.PID)}]
	return code != nil && code.Dump() != nil
}

func perfMap(pid int32) string { return "/tmp/perf-" + strconv.Itoa(int(pid)) + ".map" }

// anonymous returns the object for all that a process generates.
func (m *Machine) anonymous(process *Thread) *Object {
	pid := process.PID
	return m.intern(&Object{
		Kind: Anonymous, Path: perfMap(pid), Name: "[JIT] tid " + strconv.Itoa(int(pid)),
		PID: pid, Life: process.Life(),
	})
}

// Life returns a process's [Object.Life]. It never changes, so any goroutine may call it.
func (t *Thread) Life() uint64 { return max(t.born, 1) }

// retireJIT ends the generated code of a process whose id another has taken.
func (m *Machine) retireJIT(pid int32) {
	key := objectKey{path: perfMap(pid)}
	if o := m.objects[key]; o != nil {
		o.replaced.Store(true)
		delete(m.objects, key)
	}
}
